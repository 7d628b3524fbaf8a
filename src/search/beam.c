#include "search/beam.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "search/ctc_prefix.h"

#define PRE_BEAM_RATIO 1.5
#define RETRY_STEP 0.1 /* by which the minimum's ratio falls */

/* The table in the header. */
typedef struct Switches {
    bool decoder_preselects;
    bool end_always_tried;
    bool ends_beside_beam;
    bool minimum_counts_marks; /* the start and end tokens */
    bool minimum_from_limit;
    bool by_means; /* all that is particular to HUGGING_FACE */
} Switches;

static const Switches STYLES[] = {
    [BEAM_V2] = {0},
    [BEAM_V2_BATCH] = {.end_always_tried = true},
    [BEAM_V1_TRANSFORMER] = {.decoder_preselects = true, .minimum_counts_marks = true},
    [BEAM_V1_RNN] = {.decoder_preselects = true,
                     .minimum_counts_marks = true,
                     .minimum_from_limit = true},
    [BEAM_V1_RNN_BATCH] = {.ends_beside_beam = true},
    [BEAM_HUGGING_FACE] = {.by_means = true},
};

/* A live hypothesis. Its score lacks the penalty, which is the same for all its rivals. */
typedef struct Path {
    BeamHypothesis so_far;
    int parent_row;
    CtcPrefix **prefixes; /* one for each head, and then NULL */
} Path;

typedef ARRAY(Path) Paths;

/* A path with one more token. */
typedef struct Extension {
    int path;
    int32_t token;
    double score;
    double decoder;
    double ctc;
    double language;
} Extension;

/* One utterance's search. */
typedef struct Beam {
    BeamUtterance utterance; /* without heads if CTC has no weight */
    CtcScorer *ctc;          /* for each of those */
    int limit;
    int minimum;
    Paths live; /* best first */
    int first_row;
    NBest *ended;
} Beam;

typedef struct Search {
    const BeamRules *rules;
    const BeamScorer *scorer;
    Switches switches;
    int tried; /* of a path's offers */
    BeamStep step;
    int length;      /* of the live paths */
    Extension *best; /* of one beam in this step, best first */
    int kept;
    int room; /* for so many */
} Search;

static void paths_free(Paths *paths)
{
    for (size_t i = 0; i < paths->count; i++) {
        tokens_free(&paths->items[i].so_far.tokens);
        for (CtcPrefix **prefix = paths->items[i].prefixes; *prefix; prefix++) {
            free(*prefix);
        }
        free(paths->items[i].prefixes);
    }
    free(paths->items);
    *paths = (Paths){0};
}

static Extension extend(const Search *search, Beam *beam, int index, Offer offer)
{
    const BeamRules *rules = search->rules;
    const Path *path = &beam->live.items[index];
    Extension next = {index, offer.token, .decoder = path->so_far.decoder + offer.decoder,
                      .language = path->so_far.language + offer.language};
    for (int i = 0; i < beam->utterance.head_count; i++) {
        next.ctc += beam->utterance.heads[i].weight *
                    (offer.token == search->scorer->end_token
                         ? ctc_prefix_whole(&beam->ctc[i], path->prefixes[i])
                         : ctc_prefix_score(&beam->ctc[i], path->prefixes[i], offer.token));
    }
    next.score = (1 - rules->ctc_weight) * next.decoder + rules->ctc_weight * next.ctc +
                 rules->language_weight * next.language;
    return next;
}

static Extension ending_of(const Search *search, Beam *beam, int index)
{
    return extend(search, beam, index, search->step.ends[beam->first_row + index]);
}

/* Among equals the earlier stays ahead. */
static void consider(Search *search, Extension next)
{
    int place = search->kept;
    while (place > 0 && next.score > search->best[place - 1].score) {
        place--;
    }
    if (place < search->room && isfinite(next.score)) {
        search->kept = MIN(search->kept + 1, search->room);
        memmove(search->best + place + 1, search->best + place,
                (search->kept - 1 - place) * sizeof next);
        search->best[place] = next;
    }
}

static void consider_offers(Search *search, Beam *beam, int index)
{
    const Switches *switches = &search->switches;
    const Offer *offers =
        search->step.offers + (size_t)(beam->first_row + index) * search->step.width;
    bool skips_blank = switches->ends_beside_beam && search->rules->ctc_weight > 0;
    bool tries_end = switches->end_always_tried;
    for (int i = 0, tried = 0; i < search->step.width && tried < search->tried; i++) {
        int32_t token = offers[i].token;
        tried += !(skips_blank && token == search->scorer->blank);
        if (token == search->scorer->end_token) {
            tries_end = !switches->ends_beside_beam;
        } else if (token >= 0) {
            consider(search, extend(search, beam, index, offers[i]));
        }
    }
    if (tries_end) {
        consider(search, ending_of(search, beam, index));
    }
}

static BeamHypothesis spell_out(const Search *search, const Beam *beam, Extension next)
{
    BeamHypothesis whole = {.ended = next.token == search->scorer->end_token,
                            .score = next.score,
                            .decoder = next.decoder,
                            .ctc = next.ctc,
                            .language = next.language};
    const Tokens *before = &beam->live.items[next.path].so_far.tokens;
    tokens_append(&whole.tokens, before->items, before->count);
    if (!whole.ended) {
        array_push(&whole.tokens, next.token);
    }
    return whole;
}

static bool is_last_step(const Search *search, const Beam *beam)
{
    return search->length == beam->limit - 1;
}

/* Keeps an ending, unless it comes too soon. */
static void finish(const Search *search, Beam *beam, Extension last)
{
    /* At the limit ESPnet appends an end token even to an end token. */
    int marks = search->switches.minimum_counts_marks ? 1 + is_last_step(search, beam) : 0;
    if (search->length + marks >= beam->minimum && isfinite(last.score)) {
        last.score += (search->length + 1) * search->rules->penalty;
        last.score /= search->switches.by_means ? search->length + 1 : 1;
        array_push(beam->ended, spell_out(search, beam, last));
    }
}

/* A path ends if that scores above the worst that goes on. At the limit, ESPnet lets the ending of
 * the nth path take the place of the nth best extension, though the two are unrelated. */
static void finish_beside_beam(const Search *search, Beam *beam)
{
    int size = search->rules->size;
    double worst = search->kept == size ? search->best[size - 1].score : -INFINITY;
    for (int i = 0; i < size; i++) {
        Extension ending = {.score = -INFINITY};
        if ((size_t)i < beam->live.count) {
            ending = ending_of(search, beam, i);
        }
        if (ending.score > worst) {
            if (search->length < beam->utterance.frames) {
                finish(search, beam, ending);
            }
        } else if (is_last_step(search, beam) && i < search->kept) {
            finish(search, beam, search->best[i]);
        }
    }
}

static bool is_settled(const Search *search, Beam *beam)
{
    if (search->switches.by_means) {
        size_t size = search->rules->size;
        nbest_keep(beam->ended, size);
        return beam->ended->count == size && beam->live.count > 0 &&
               beam->live.items[0].so_far.score / (search->length + 1) <=
                   beam->ended->items[size - 1].score;
    }
    /* ESPnet's lengths count the start and end tokens, so it looks two steps back. */
    bool detects = search->rules->max_length_ratio == 0 || search->switches.ends_beside_beam;
    return detects && nbest_is_hopeless(beam->ended, search->length - 2);
}

/* Those of a path with one more token, or without a path those of no tokens. */
static CtcPrefix **prefixes_after(const Beam *beam, const Path *path, int32_t token)
{
    int count = beam->utterance.head_count;
    CtcPrefix **prefixes = allocate(count + 1, sizeof(CtcPrefix *));
    for (int i = 0; i < count; i++) {
        prefixes[i] = path ? ctc_prefix_extend(&beam->ctc[i], path->prefixes[i], token)
                           : ctc_prefix_empty(&beam->ctc[i]);
    }
    return prefixes;
}

static void advance(Search *search, Beam *beam)
{
    int size = search->rules->size;
    search->kept = 0;
    for (size_t i = 0; i < beam->live.count; i++) {
        consider_offers(search, beam, (int)i);
    }
    if (search->switches.ends_beside_beam) {
        finish_beside_beam(search, beam);
    }
    Paths longer = {0};
    for (int i = 0; i < search->kept && longer.count < (size_t)size; i++) {
        Extension next = search->best[i];
        if (next.token != search->scorer->end_token && !is_last_step(search, beam)) {
            const Path *path = &beam->live.items[next.path];
            array_push(&longer, (Path){spell_out(search, beam, next), beam->first_row + next.path,
                                       prefixes_after(beam, path, next.token)});
        } else if (!search->switches.ends_beside_beam && i < size) {
            finish(search, beam, next);
        }
    }
    bool stranded = longer.count == 0 && beam->ended->count == 0 && beam->minimum == 0;
    for (size_t i = 0; stranded && i < beam->live.count; i++) {
        finish(search, beam, ending_of(search, beam, (int)i));
    }
    paths_free(&beam->live);
    beam->live = longer;
    if (is_settled(search, beam)) {
        paths_free(&beam->live);
    }
}

static bool are_numbers(const Offer *offers, size_t count, Error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (isnan(offers[i].decoder) || isnan(offers[i].language)) {
            return FAIL(error, "the %s's scores are not numbers",
                        isnan(offers[i].decoder) ? "decoder" : "language model");
        }
    }
    return true;
}

static bool score_rows(const Search *search, Error *error)
{
    const BeamStep *step = &search->step;
    if (!step->needs_decoder && !step->needs_language) {
        for (int row = 0; row < step->count; row++) {
            beam_offer(search->scorer, step, row, NULL, NULL);
        }
        return true;
    }
    return search->scorer->score(search->scorer->context, step, error) &&
           are_numbers(step->offers, (size_t)step->count * step->width, error) &&
           are_numbers(step->ends, step->count, error);
}

/* Advances the beams together until none has a live path. */
static bool run(Search *search, Beam *beams, int count, Error *error)
{
    BeamStep *step = &search->step;
    size_t most = (size_t)count * search->rules->size;
    AUTO_FREE BeamRow *rows = allocate(most, sizeof *rows);
    AUTO_FREE Offer *offers = allocate(most, (step->width + 1) * sizeof *offers);
    step->rows = rows;
    step->ends = offers;
    step->offers = offers + most;
    for (search->length = 0;; search->length++) {
        step->count = 0;
        for (int i = 0; i < count; i++) {
            beams[i].first_row = step->count;
            for (size_t j = 0; j < beams[i].live.count; j++) {
                const Path *path = &beams[i].live.items[j];
                rows[step->count++] = (BeamRow){i, path->parent_row, &path->so_far.tokens};
            }
        }
        if (step->count == 0) {
            return true;
        }
        if (!score_rows(search, error)) {
            return false;
        }
        for (int i = 0; i < count; i++) {
            if (beams[i].live.count > 0) {
                advance(search, &beams[i]);
            }
        }
    }
}

static int length_from(double ratio, int whole)
{
    return (int)fmin(ratio < 0 ? -ratio : ratio * whole, INT_MAX - 2);
}

static int limit_for(const BeamRules *rules, int frames)
{
    double ratio = rules->max_length_ratio;
    return MAX(1, ratio == 0 ? frames : length_from(ratio, frames));
}

static void start(const Search *search, Beam *beam, double min_ratio)
{
    int frames = beam->utterance.frames;
    beam->limit = limit_for(search->rules, frames);
    beam->minimum =
        length_from(min_ratio, search->switches.minimum_from_limit ? beam->limit : frames);
    array_push(&beam->live, (Path){.parent_row = -1, .prefixes = prefixes_after(beam, NULL, 0)});
}

static Beam beam_new(const Search *search, BeamUtterance utterance, NBest *list)
{
    utterance.head_count = search->rules->ctc_weight > 0 ? utterance.head_count : 0;
    CtcScorer *ctc = allocate(utterance.head_count, sizeof *ctc);
    for (int i = 0; i < utterance.head_count; i++) {
        ctc[i] = (CtcScorer){utterance.heads[i].scores, utterance.heads[i].frames,
                             search->scorer->vocabulary, search->scorer->blank};
    }
    return (Beam){utterance, ctc, .ended = list};
}

static void beam_free(Beam *beam)
{
    paths_free(&beam->live);
    for (int i = 0; i < beam->utterance.head_count; i++) {
        ctc_scorer_free(&beam->ctc[i]);
    }
    free(beam->ctc);
}

static Search search_for(const BeamRules *rules, const BeamScorer *scorer)
{
    Search search = {rules, scorer, STYLES[rules->style]};
    bool joint = rules->ctc_weight > 0;
    BeamStep *step = &search.step;
    step->needs_decoder = rules->ctc_weight < 1;
    step->needs_language = rules->language_weight != 0;
    if (step->needs_decoder && !(joint && search.switches.decoder_preselects)) {
        step->language_share = rules->language_weight / (1 - rules->ctc_weight);
    }
    double wanted = !step->needs_decoder ? scorer->vocabulary
                    : joint              ? PRE_BEAM_RATIO * rules->size
                                         : rules->size;
    /* One more makes up for the blank, or without CTC for the end token. */
    bool spare = search.switches.ends_beside_beam || search.switches.by_means;
    step->width = (int)fmin(wanted + spare, scorer->vocabulary);
    search.room = (search.switches.by_means ? 2 : 1) * rules->size; /* each path may end */
    search.tried = joint ? (int)fmin(wanted, step->width) : step->width;
    return search;
}

static bool check_head(const BeamHead *head, int vocabulary, Error *error)
{
    for (size_t i = 0; i < (size_t)head->frames * vocabulary; i++) {
        if (isnan(head->scores[i])) {
            return FAIL(error, "the CTC head's scores are not numbers");
        }
    }
    return true;
}

static bool check(const BeamRules *rules, int vocabulary, const BeamUtterance *utterances,
                  int count, Error *error)
{
    if (rules->size < 1 || rules->nbest < 1) {
        return FAIL_USAGE(error, "--%s must be at least 1",
                          rules->size < 1 ? "beam-size" : "nbest");
    }
    if (!(rules->ctc_weight >= 0 && rules->ctc_weight <= 1)) {
        return FAIL_USAGE(error, "--ctc-weight must be from 0 to 1, not %g", rules->ctc_weight);
    }
    for (int i = 0; i < count && rules->ctc_weight > 0; i++) {
        if (utterances[i].head_count == 0) {
            return FAIL_USAGE(error, "the model has no CTC head, so --ctc-weight must be 0");
        }
        for (int j = 0; j < utterances[i].head_count; j++) {
            if (!check_head(&utterances[i].heads[j], vocabulary, error)) {
                return false;
            }
        }
    }
    return true;
}

bool beam_search(const BeamRules *rules, const BeamScorer *scorer, const BeamUtterance *utterances,
                 int count, NBest *lists, Error *error)
{
    if (!check(rules, scorer->vocabulary, utterances, count, error)) {
        return false;
    }
    Search search = search_for(rules, scorer);
    AUTO_FREE Extension *best = allocate(search.room, sizeof *best);
    AUTO_FREE Beam *beams = allocate(count, sizeof *beams);
    search.best = best;
    for (int i = 0; i < count; i++) {
        beams[i] = beam_new(&search, utterances[i], &lists[i]);
    }
    bool ok = true;
    bool again = true;
    double min_ratio = rules->min_length_ratio;
    while (ok && again) {
        int searched = 0;
        for (int i = 0; i < count; i++) {
            if (lists[i].count == 0) {
                start(&search, &beams[i], min_ratio);
                searched++;
            }
        }
        ok = run(&search, beams, count, error);
        again = searched > 0 && min_ratio != 0;
        min_ratio = fmax(0, min_ratio - RETRY_STEP);
    }
    for (int i = 0; i < count; i++) {
        beam_free(&beams[i]);
        for (size_t j = 0; rules->normalise && j < lists[i].count; j++) {
            lists[i].items[j].score /= (double)lists[i].items[j].tokens.count + 2;
        }
        nbest_keep(&lists[i], rules->nbest);
    }
    return ok;
}

bool beam_rehearse(const BeamRules *rules, const BeamScorer *scorer,
                   const BeamUtterance *utterances, int count, Error *error)
{
    BeamStep step = search_for(rules, scorer).step;
    size_t most = (size_t)count * rules->size;
    AUTO_FREE BeamRow *rows = allocate(most, sizeof *rows);
    AUTO_FREE Offer *offers = allocate(most, (step.width + 1) * sizeof *offers);
    AUTO_FREE int *first_rows = allocate(count, sizeof *first_rows);
    AUTO(tokens_free) Tokens tokens = {0};
    step.rows = rows;
    step.ends = offers;
    step.offers = offers + most;
    while (step.needs_decoder || step.needs_language) {
        int length = (int)tokens.count;
        step.count = 0;
        for (int i = 0; i < count; i++) {
            int before = first_rows[i];
            int live = length == 0                                       ? 1
                       : length < limit_for(rules, utterances[i].frames) ? rules->size
                                                                         : 0;
            first_rows[i] = step.count;
            for (int j = 0; j < live; j++) {
                int parent = length == 0 ? -1 : before + (length == 1 ? 0 : j);
                rows[step.count++] = (BeamRow){i, parent, &tokens};
            }
        }
        if (step.count == 0) {
            break;
        }
        if (!scorer->score(scorer->context, &step, error)) {
            return false;
        }
        array_push(&tokens, scorer->blank);
    }
    return true;
}
