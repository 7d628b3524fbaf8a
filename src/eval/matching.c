#include "eval/matching.h"

#include "data/stored.h"

/* A family spells a row's first output, so it is shown a row that begins with this one. */
static char *reference_of(const Model *model, const Utterance *row, int voice)
{
    if (voice == 0) {
        return model_reference(model, row);
    }
    StoredRow outputs = *row->stored;
    outputs.outputs += voice;
    outputs.output_count -= voice;
    Utterance alone = *row;
    alone.stored = &outputs;
    alone.text = row_text(row, voice);
    return model_reference(model, &alone);
}

Voices voices_said(const Model *model, const Utterance *row)
{
    Voices voices = {0};
    for (int count = MIN(row_output_count(row), MAX_VOICES); voices.count < count; voices.count++) {
        voices.texts[voices.count] = reference_of(model, row, voices.count);
        if (!voices.texts[voices.count]) {
            voices_free(&voices);
            break;
        }
    }
    return voices;
}

Voices voices_heard(const Transcript *transcript)
{
    Voices voices = {0};
    for (; transcript && voices.count < MAX_VOICES; transcript = transcript->second) {
        voices.texts[voices.count++] = transcript_text(transcript);
    }
    return voices;
}

void voices_free(Voices *voices)
{
    for (int i = 0; i < voices->count; i++) {
        free(voices->texts[i]);
    }
    *voices = (Voices){0};
}

Matching matching_of(const Normalizer *normalizer, const Voices *said, const Voices *heard)
{
    Matching matching = {MAX(said->count, heard->count)};
    for (int i = 0; i < matching.count; i++) {
        matching.said[i] = string_copy(i < said->count ? said->texts[i] : "");
        matching.heard[i] = string_copy(heard->texts[i < heard->count ? i : 0]);
    }
    for (int i = 0; i < matching.count; i++) {
        AUTO_FREE char *reference = normalize(normalizer, matching.said[i]);
        for (int j = 0; j < matching.count; j++) {
            AUTO_FREE char *hypothesis = normalize(normalizer, matching.heard[j]);
            score_add(&matching.scores[i][j], reference, hypothesis);
        }
    }
    return matching;
}

void matching_free(Matching *matching)
{
    for (int i = 0; i < matching->count; i++) {
        free(matching->said[i]);
        free(matching->heard[i]);
    }
}

/* Two voices can be paired in two ways: reference i gets transcript i + shift. */
static Score score_under(const Matching *matching, int shift)
{
    Score score = {0};
    for (int i = 0; i < matching->count; i++) {
        score_join(&score, &matching->scores[i][(i + shift) % matching->count]);
    }
    return score;
}

/* The characters settle a tie. */
static int best_shift(const Matching *matching, Unit unit)
{
    Score kept = score_under(matching, 0);
    Score swapped = score_under(matching, 1);
    int64_t gain = edits_count(score_edits(&kept, unit)) - edits_count(score_edits(&swapped, unit));
    return gain != 0 ? gain > 0 : edits_count(&kept.characters) > edits_count(&swapped.characters);
}

int matching_partner(const Matching *matching, Unit unit, int reference)
{
    return (reference + best_shift(matching, unit)) % matching->count;
}

Score matching_score(const Matching *matching)
{
    Score score = score_under(matching, best_shift(matching, UNIT_WORDS));
    score.characters = score_under(matching, best_shift(matching, UNIT_CHARACTERS)).characters;
    score.mixed = score_under(matching, best_shift(matching, UNIT_MIXED)).mixed;
    score.utterances = 1;
    return score;
}

Edits matching_letters(const Normalizer *normalizer, const Matching *matching)
{
    Edits best = {0};
    for (int shift = 0; shift < matching->count; shift++) {
        Edits all = {0};
        for (int i = 0; i < matching->count; i++) {
            AUTO_FREE char *reference = normalize(normalizer, matching->said[i]);
            AUTO_FREE char *hypothesis =
                normalize(normalizer, matching->heard[(i + shift) % matching->count]);
            Edits letters = edits_without_spaces(reference, hypothesis);
            edits_join(&all, &letters);
        }
        best = shift == 0 || edits_count(&all) < edits_count(&best) ? all : best;
    }
    return best;
}

static Edits lower_rate(Edits first, Edits second)
{
    return error_rate(&second) < error_rate(&first) ? second : first;
}

void lone_scores_add(LoneScores *scores, const Normalizer *normalizer, const Voices *said,
                     const char *heard)
{
    AUTO(voices_free) Voices with_silence = {{string_copy(heard), string_copy("")}, MAX_VOICES};
    AUTO(matching_free) Matching matching = matching_of(normalizer, said, &with_silence);
    Score whole = matching_score(&matching);
    score_join(&scores->other_deleted, &whole);

    Score closer = matching.scores[0][0];
    for (int i = 1; i < said->count; i++) {
        const Score *other = &matching.scores[i][0];
        closer.words = lower_rate(closer.words, other->words);
        closer.characters = lower_rate(closer.characters, other->characters);
        closer.mixed = lower_rate(closer.mixed, other->mixed);
    }
    score_join(&scores->closer, &closer);
}
