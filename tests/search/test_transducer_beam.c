/* The transducer's beam search, over networks whose scores follow from a text and a frame. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "search/transducer_beam.h"
#include "support/support.h"

enum { VOCABULARY = 6 };

typedef struct Toy {
    uint64_t *texts; /* a hash of what each slot has read */
    int slots;
    float blank_bias;
    int advances;
    int scorings;
} Toy;

static uint64_t read_token(uint64_t text, int32_t token)
{
    return random_key(text, RANDOM_PLAIN_LOSS, token);
}

static void advance(void *context, int32_t from, int32_t to, int32_t token)
{
    Toy *toy = context;
    assert_in_range(to, 0, toy->slots - 1);
    toy->texts[to] = read_token(from < 0 ? 0 : toy->texts[from], token);
    toy->advances++;
}

static void fill_scores(const Toy *toy, uint64_t text, int frame, float *scores)
{
    Random random = {.key = random_key(text, RANDOM_PLAIN_LOSS, VOCABULARY + frame)};
    double sum = 0;
    for (int i = 0; i < VOCABULARY; i++) {
        scores[i] = 4 * (float)random_uniform(&random) + (i == 0 ? toy->blank_bias : 0);
        sum += expf(scores[i]);
    }
    for (int i = 0; i < VOCABULARY; i++) {
        scores[i] -= (float)log(sum);
    }
}

static bool score(void *context, int frame, int32_t slot, float *joint, float *language,
                  Error *error)
{
    (void)language;
    (void)error;
    Toy *toy = context;
    fill_scores(toy, toy->texts[slot], frame, joint);
    toy->scorings++;
    return true;
}

static double score_of_walk(const Toy *toy, const Walk *walk, int frames)
{
    uint64_t text = read_token(0, 0);
    double sum = 0;
    size_t next = 0;
    for (int frame = 0; frame < frames;) {
        float scores[VOCABULARY];
        fill_scores(toy, text, frame, scores);
        bool emits = next < walk->tokens.count && walk->spans.items[next].first == frame;
        int32_t token = emits ? walk->tokens.items[next++] : 0;
        sum += scores[token];
        text = emits ? read_token(text, token) : text;
        frame += !emits;
    }
    assert_int_equal(next, walk->tokens.count);
    return sum;
}

/* The score is that of the walk only if every slot held the right text when it was read. */
static Toy checked_search(float blank_bias, int frames, bool ends)
{
    TransducerBeamRules rules = {.size = 4, .nbest = 3, .normalise = true};
    Toy toy = {.slots = transducer_beam_slots(&rules, VOCABULARY), .blank_bias = blank_bias};
    toy.texts = allocate(toy.slots, sizeof *toy.texts);
    AUTO(nbest_free) NBest list = {0};
    AUTO(walk_free) Walk best = {0};
    Error error;
    TransducerBeamScorer scorer = {&toy, advance, score, VOCABULARY};
    assert_ok(transducer_beam_search(&rules, &scorer, frames, &list, &best, &error), &error);
    assert_int_equal(list.count, rules.nbest);
    assert_int_equal(list.items[0].ended, ends);
    assert_int_equal(list.items[0].tokens.count, best.tokens.count);
    assert_near(list.items[0].score, score_of_walk(&toy, &best, frames), 1e-6);
    free(TAKE(toy.texts));
    return toy;
}

static void a_long_search_uses_its_slots_again(void **state)
{
    (void)state;
    Toy toy = checked_search(0, 2000, true);
    assert_true(toy.advances > 2 * toy.slots);
    assert_true(toy.advances < toy.scorings);
}

static void a_model_without_blanks_comes_to_an_end(void **state)
{
    (void)state;
    Toy toy = checked_search(-60, 30, false);
    assert_int_equal(toy.scorings, 30 * (toy.slots / 2));
}

static void scores_that_are_not_numbers_are_an_error(void **state)
{
    (void)state;
    TransducerBeamRules rules = {.size = 2, .nbest = 1};
    Toy toy = {&(uint64_t){0}, 1, NAN};
    AUTO(nbest_free) NBest list = {0};
    AUTO(walk_free) Walk best = {0};
    Error error;
    TransducerBeamScorer scorer = {&toy, advance, score, VOCABULARY};
    assert_false(transducer_beam_search(&rules, &scorer, 3, &list, &best, &error));
    assert_non_null(strstr(error.message, "not finite"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_search_uses_its_slots_again),
        cmocka_unit_test(a_model_without_blanks_comes_to_an_end),
        cmocka_unit_test(scores_that_are_not_numbers_are_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
