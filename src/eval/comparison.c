#include "eval/comparison.h"

#include <math.h>

#include "base/random.h"
#include "data/stored.h"
#include "text/breaks.h"
#include "text/unicode.h"

enum { RESAMPLES = 1000, RESAMPLES_IN_A_TAIL = RESAMPLES / 40 };

void attempt_add(Attempt *attempt, const Transcript *transcript)
{
    for (; transcript; transcript = transcript->second) {
        array_push(&attempt->texts, transcript_text(transcript));
    }
}

void attempt_free(Attempt *attempt)
{
    strings_free(&attempt->texts);
    free(attempt->scores);
    *attempt = (Attempt){0};
}

void comparison_free(Comparison *comparison)
{
    attempt_free(&comparison->before);
    attempt_free(&comparison->after);
}

Matching comparison_match(const Comparison *comparison, const Attempt *attempt, size_t row)
{
    AUTO(voices_free) Voices said = voices_said(comparison->model, &comparison->rows[row]);
    AUTO(voices_free) Voices heard = {0};
    for (size_t each = attempt->texts.count / comparison->count; (size_t)heard.count < each;) {
        const char *text = attempt->texts.items[row * each + heard.count];
        heard.texts[heard.count++] = string_copy(text);
    }
    return matching_of(comparison->normalizer, &said, &heard);
}

void comparison_score(const Comparison *comparison, Attempt *attempt)
{
    attempt->scores = allocate(comparison->count, sizeof *attempt->scores);
    for (size_t i = 0; i < comparison->count; i++) {
        AUTO(matching_free) Matching matching = comparison_match(comparison, attempt, i);
        attempt->scores[i] = matching_score(&matching);
        score_join(&attempt->total, &attempt->scores[i]);
    }
}

size_t comparison_mixtures(const Comparison *comparison)
{
    size_t count = 0;
    for (size_t i = 0; i < comparison->count; i++) {
        count += row_output_count(&comparison->rows[i]) > 1;
    }
    return count;
}

const char *comparison_rule(const Comparison *comparison, bool parts_voices)
{
    size_t mixtures = comparison_mixtures(comparison);
    if (!parts_voices) {
        return mixtures == 0 ? NULL
                             : "writes one transcript, which is scored against each of a row's two "
                               "references";
    }
    return mixtures == comparison->count
               ? "writes two transcripts, which are paired with the references for the fewest "
                 "errors"
               : "writes two transcripts, which are paired with the references for the fewest "
                 "errors; where a row has one reference, the other transcript counts as inserted";
}

Unit comparison_unit(const Comparison *comparison)
{
    Score score = {0};
    int64_t unspaced = 0;
    for (size_t i = 0; i < comparison->count; i++) {
        AUTO_FREE char *reference = model_reference(comparison->model, &comparison->rows[i]);
        const char *text = reference ? reference : "";
        score_add(&score, text, "");
        while (*text) {
            unspaced += script_spaces_phrases(unicode_next(&text));
        }
    }
    return 2 * unspaced > score.characters.length ? UNIT_CHARACTERS
           : score_lacks_words(&score)            ? UNIT_MIXED
                                                  : UNIT_WORDS;
}

/* What a row adds to each rate, or to each change. */
typedef struct Contribution {
    int64_t errors[UNIT_COUNT];
    int64_t lengths[UNIT_COUNT];
} Contribution;

static Contribution contribution_of(const Comparison *comparison, size_t row)
{
    Contribution part;
    for (Unit unit = 0; unit < UNIT_COUNT; unit++) {
        const Edits *after = score_edits(&comparison->after.scores[row], unit);
        part.lengths[unit] = after->length;
        part.errors[unit] = edits_count(after);
        if (comparison->before.scores) {
            part.errors[unit] -= edits_count(score_edits(&comparison->before.scores[row], unit));
        }
    }
    return part;
}

static Contribution resample(const Contribution *parts, size_t count, Random *random)
{
    Contribution sum = {0};
    for (size_t i = 0; i < count; i++) {
        const Contribution *part = &parts[random_below(random, count)];
        for (Unit unit = 0; unit < UNIT_COUNT; unit++) {
            sum.errors[unit] += part->errors[unit];
            sum.lengths[unit] += part->lengths[unit];
        }
    }
    return sum;
}

static int ascending(const void *a, const void *b)
{
    double first = *(const double *)a;
    double second = *(const double *)b;
    return (first > second) - (first < second);
}

void comparison_intervals(const Comparison *comparison, Interval intervals[UNIT_COUNT])
{
    size_t count = comparison->count;
    AUTO_FREE Contribution *parts = allocate(count, sizeof *parts);
    for (size_t row = 0; row < count; row++) {
        parts[row] = contribution_of(comparison, row);
    }
    double rates[UNIT_COUNT][RESAMPLES];
    Random random = {0};
    for (int i = 0; i < RESAMPLES; i++) {
        Contribution sum = resample(parts, count, &random);
        for (Unit unit = 0; unit < UNIT_COUNT; unit++) {
            rates[unit][i] = (double)sum.errors[unit] / (double)MAX(sum.lengths[unit], 1);
        }
    }
    for (Unit unit = 0; unit < UNIT_COUNT; unit++) {
        double *sorted = rates[unit];
        qsort(sorted, RESAMPLES, sizeof *sorted, ascending);
        Interval middle = {sorted[RESAMPLES_IN_A_TAIL],
                           sorted[RESAMPLES - 1 - RESAMPLES_IN_A_TAIL]};
        intervals[unit] = count > 1 ? middle : (Interval){NAN, NAN};
    }
}
