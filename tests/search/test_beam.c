#include <math.h>
#include <string.h>

#include "base/random.h"
#include "search/beam.h"
#include "search/ctc_prefix.h"
#include "support/support.h"

/* The blank, two letters and the end token. */
enum { VOCABULARY = 4, END = 3, FRAMES = 4, PATHS = 256, MOST_ROWS = 256 };

typedef struct Toy {
    BeamScorer scorer;
    float ctc[FRAMES][VOCABULARY];
    float end_bias;
    int fail_at;              /* the call that fails, from 1 */
    uint64_t keys[MOST_ROWS]; /* a decoder's cache: each row's history, known by its parent */
    int calls;
    int first_steps;
} Toy;

static void draw_scores(uint64_t key, float end_bias, float *scores)
{
    Random random = {.key = key};
    double sum = 0;
    for (int token = 0; token < VOCABULARY; token++) {
        scores[token] = (float)(2 * random_normal(&random)) + (token == END ? end_bias : 0);
        sum += expf(scores[token]);
    }
    for (int token = 0; token < VOCABULARY; token++) {
        scores[token] -= (float)log(sum);
    }
}

static uint64_t after(uint64_t history, int32_t token)
{
    return random_key(history, RANDOM_STEP, token);
}

static bool score(void *context, const BeamStep *step, Error *error)
{
    Toy *toy = context;
    uint64_t keys[MOST_ROWS] = {0};
    assert_in_range(step->count, 1, MOST_ROWS);
    toy->first_steps += step->rows[0].parent < 0;
    for (int i = 0; i < step->count; i++) {
        const BeamRow *row = &step->rows[i];
        if (row->parent >= 0) {
            keys[i] = after(toy->keys[row->parent], row->tokens->items[row->tokens->count - 1]);
        }
        float decoder[VOCABULARY];
        float language[VOCABULARY];
        draw_scores(keys[i], toy->end_bias, decoder);
        draw_scores(~keys[i], 0, language);
        beam_offer(&toy->scorer, step, i, decoder, language);
    }
    memcpy(toy->keys, keys, sizeof keys);
    return ++toy->calls != toy->fail_at || FAIL(error, "the device is lost");
}

static void toy_init(Toy *toy, uint64_t seed)
{
    *toy = (Toy){{toy, score, VOCABULARY, END}};
    for (int t = 0; t < FRAMES; t++) {
        draw_scores(after(seed + 1, t), 0, toy->ctc[t]);
    }
}

static NBest search(Toy *toy, BeamRules rules, int frames)
{
    NBest list = {0};
    Error error;
    BeamUtterance utterance = {frames, &(BeamHead){toy->ctc[0], frames, 1}, 1};
    assert_ok(beam_search(&rules, &toy->scorer, &utterance, 1, &list, &error), &error);
    return list;
}

/* Sums every path through the frames that spells the tokens, or that begins with them. */
static double ctc_by_paths(const Toy *toy, const int32_t *tokens, size_t count, bool whole)
{
    double sum = 0;
    for (int path = 0; path < PATHS; path++) {
        double log_probability = 0;
        size_t length = 0;
        bool agrees = true;
        for (int t = 0, rest = path, before = 0; t < FRAMES; t++, rest /= VOCABULARY) {
            int token = rest % VOCABULARY;
            log_probability += toy->ctc[t][token];
            if (token != 0 && token != before) {
                agrees &= length < count ? tokens[length] == token : !whole;
                length++;
            }
            before = token;
        }
        sum += agrees && length >= count ? exp(log_probability) : 0;
    }
    return log(sum);
}

static double score_by_hand(const Toy *toy, const BeamRules *rules, const int32_t *tokens,
                            size_t count, bool ended)
{
    double total = 0;
    uint64_t history = 0;
    for (size_t i = 0; i < count + ended; i++) {
        int32_t token = i < count ? tokens[i] : END;
        float decoder[VOCABULARY];
        float language[VOCABULARY];
        draw_scores(history, toy->end_bias, decoder);
        draw_scores(~history, 0, language);
        total += (1 - rules->ctc_weight) * decoder[token] +
                 rules->language_weight * language[token] + rules->penalty;
        history = after(history, token);
    }
    double ctc = rules->ctc_weight > 0 ? ctc_by_paths(toy, tokens, count, ended) : 0;
    return total + rules->ctc_weight * ctc;
}

static size_t count_possible(const Toy *toy, const BeamRules *rules, int32_t *tokens, size_t count)
{
    size_t possible = isfinite(score_by_hand(toy, rules, tokens, count, count < FRAMES)) != 0;
    for (int32_t token = 0; token < END && count < FRAMES; token++) {
        tokens[count] = token;
        possible += count_possible(toy, rules, tokens, count + 1);
    }
    return possible;
}

static void a_wide_beam_finds_every_sequence_with_its_score(void **state)
{
    (void)state;
    for (int i = 0; i < 4 * 6; i++) {
        Toy toy;
        toy_init(&toy, i);
        BeamRules rules = {.style = i / 6,
                           .size = 200,
                           .nbest = 200,
                           .ctc_weight = (double[]){0, 0.4, 1}[i % 3],
                           .language_weight = i % 2 * 0.6,
                           .penalty = 0.3};
        AUTO(nbest_free) NBest list = search(&toy, rules, FRAMES);
        int32_t tokens[FRAMES] = {0};
        assert_int_equal(list.count, count_possible(&toy, &rules, tokens, 0));
        for (size_t n = 0; n < list.count; n++) {
            const BeamHypothesis *one = &list.items[n];
            size_t length = one->tokens.count;
            assert_int_equal(one->ended, length < FRAMES);
            assert_near(one->score,
                        score_by_hand(&toy, &rules, one->tokens.items, length, one->ended), 1e-5);
            assert_near(one->score - (double)(length + one->ended) * rules.penalty,
                        (1 - rules.ctc_weight) * one->decoder + rules.ctc_weight * one->ctc +
                            rules.language_weight * one->language,
                        1e-9);
            assert_true(n == 0 || one->score < one[-1].score);
        }
        assert_int_equal(toy.calls, rules.ctc_weight == 1 && i % 2 == 0 ? 0 : FRAMES);
    }
}

static void a_long_utterance_does_not_underflow(void **state)
{
    (void)state;
    enum { LONG = 2000 };
    AUTO_FREE float *flat = allocate(LONG, VOCABULARY * sizeof *flat);
    for (int i = 0; i < LONG * VOCABULARY; i++) {
        flat[i] = logf(0.25f);
    }
    AUTO(ctc_scorer_free) CtcScorer scorer = {flat, LONG, VOCABULARY, 0};
    AUTO_FREE CtcPrefix *empty = ctc_prefix_empty(&scorer);
    AUTO_FREE CtcPrefix *one = ctc_prefix_extend(&scorer, empty, 1);
    assert_near(ctc_prefix_score(&scorer, empty, 1), log(1.0 / 3), 1e-6);
    /* One run of the token can lie between any two of the frames' borders. */
    double runs = LONG * (LONG + 1.0) / 2;
    assert_near(ctc_prefix_whole(&scorer, one), log(runs) + LONG * (double)flat[0], 1e-6);
}

static void a_batch_gives_each_utterance_its_own_list(void **state)
{
    (void)state;
    for (BeamStyle style = BEAM_V2; style <= BEAM_V1_RNN_BATCH; style++) {
        Toy toy;
        toy_init(&toy, style);
        BeamRules rules = {style, 3, 5, 0.3, 0.5, .min_length_ratio = 0.5};
        BeamHead heads[] = {{toy.ctc[0], 2, 1}, {toy.ctc[0], 0, 1}, {toy.ctc[0], FRAMES, 1}};
        BeamUtterance utterances[] = {{2, heads, 1}, {0, heads + 1, 1}, {FRAMES, heads + 2, 1}};
        NBest lists[3] = {0};
        Error error;
        assert_ok(beam_search(&rules, &toy.scorer, utterances, 3, lists, &error), &error);
        for (int i = 0; i < 3; i++) {
            AUTO(nbest_free) NBest alone = search(&toy, rules, utterances[i].frames);
            assert_true(alone.count > 0);
            assert_int_equal(lists[i].count, alone.count);
            for (size_t n = 0; n < alone.count; n++) {
                assert_near(lists[i].items[n].score, alone.items[n].score, 0);
            }
            nbest_free(&lists[i]);
        }
    }
}

static void the_minimum_falls_until_something_ends(void **state)
{
    (void)state;
    Toy toy;
    toy_init(&toy, 0);
    toy.end_bias = 30;
    AUTO(nbest_free)
    NBest list = search(&toy, (BeamRules){BEAM_V2, 1, 1, .min_length_ratio = 0.35}, 10);
    assert_int_equal(toy.first_steps, 4);
    assert_int_equal(list.count, 1);
    assert_int_equal(list.items[0].tokens.count, 0);
}

static void hopeless_endings_stop_the_search_unless_it_has_a_maximum(void **state)
{
    (void)state;
    Toy toy;
    toy_init(&toy, 0);
    toy.end_bias = 30;
    AUTO(nbest_free) NBest detected = search(&toy, (BeamRules){BEAM_V2, 4, 1}, 20);
    /* Lengths 1 to 3 end far below length 0, which is seen two steps later. */
    assert_int_equal(toy.calls, 6);
    toy.calls = 0;
    AUTO(nbest_free)
    NBest limited = search(&toy, (BeamRules){BEAM_V2, 4, 1, .max_length_ratio = -9}, 20);
    assert_int_equal(toy.calls, 9);
}

static void a_path_that_ctc_cannot_extend_ends_there(void **state)
{
    (void)state;
    Toy toy;
    toy_init(&toy, 0);
    toy.end_bias = -30;
    BeamRules rules = {BEAM_V1_RNN, 1, 1, 0.5, .max_length_ratio = 3};
    AUTO(nbest_free) NBest list = search(&toy, rules, FRAMES);
    assert_int_equal(list.count, 1);
    const Tokens *tokens = &list.items[0].tokens;
    assert_near(list.items[0].score,
                score_by_hand(&toy, &rules, tokens->items, tokens->count, true), 1e-5);
}

static void assert_refused(Toy *toy, BeamRules rules, const float *ctc, const char *part)
{
    AUTO(nbest_free) NBest list = {0};
    Error error;
    BeamUtterance utterance = {FRAMES, &(BeamHead){ctc, FRAMES, 1}, ctc != NULL};
    assert_fails(beam_search(&rules, &toy->scorer, &utterance, 1, &list, &error), &error, part);
}

static void failures_name_their_cause(void **state)
{
    (void)state;
    Toy toy;
    toy_init(&toy, 0);
    const float *ctc = toy.ctc[0];
    assert_refused(&toy, (BeamRules){BEAM_V2, 0, 1}, ctc, "--beam-size");
    assert_refused(&toy, (BeamRules){BEAM_V2, 1, 0}, ctc, "--nbest");
    assert_refused(&toy, (BeamRules){BEAM_V2, 1, 1, 1.5}, ctc, "--ctc-weight must be from 0 to 1");
    assert_refused(&toy, (BeamRules){BEAM_V2, 1, 1, 0.5}, NULL, "no CTC head");
    toy.fail_at = 2;
    assert_refused(&toy, (BeamRules){BEAM_V2, 3, 1, 0.5}, ctc, "the device is lost");
    toy.end_bias = NAN;
    assert_refused(&toy, (BeamRules){BEAM_V2, 3, 1}, ctc, "the decoder's scores are not numbers");
    toy.ctc[FRAMES - 1][END] = NAN;
    assert_refused(&toy, (BeamRules){BEAM_V2, 3, 1, 1}, ctc, "the CTC head's scores are not");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wide_beam_finds_every_sequence_with_its_score),
        cmocka_unit_test(a_long_utterance_does_not_underflow),
        cmocka_unit_test(a_batch_gives_each_utterance_its_own_list),
        cmocka_unit_test(the_minimum_falls_until_something_ends),
        cmocka_unit_test(hopeless_endings_stop_the_search_unless_it_has_a_maximum),
        cmocka_unit_test(a_path_that_ctc_cannot_extend_ends_there),
        cmocka_unit_test(failures_name_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
