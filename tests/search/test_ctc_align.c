#include <math.h>
#include <string.h>

#include "base/random.h"
#include "search/ctc_align.h"
#include "support/support.h"

enum { CLASSES = 3, FRAMES = 6, PATHS = 729, BLANK = 0 };

static bool same_tokens(const Tokens *a, const Tokens *b)
{
    return a->count == b->count &&
           (a->count == 0 || memcmp(a->items, b->items, a->count * sizeof *a->items) == 0);
}

/* Tries every path, and tells whether any spells the tokens. */
static bool best_of_all(const float *scores, const Tokens *tokens, Walk *best)
{
    double best_score = -INFINITY;
    for (int number = 0; number < PATHS; number++) {
        int32_t path[FRAMES];
        double score = 0;
        for (int frame = 0, rest = number; frame < FRAMES; frame++, rest /= CLASSES) {
            path[frame] = rest % CLASSES;
            score += scores[frame * CLASSES + path[frame]];
        }
        AUTO(walk_free) Walk walk = {0};
        ctc_walk(&walk, path, FRAMES, BLANK);
        if (same_tokens(&walk.tokens, tokens) && score > best_score) {
            best_score = score;
            walk_free(best);
            ctc_walk(best, path, FRAMES, BLANK);
        }
    }
    return best_score > -INFINITY;
}

static void it_finds_the_best_path_or_that_there_is_none(void **state)
{
    (void)state;
    Random random = {.key = 1};
    int refused = 0;
    for (int trial = 0; trial < 160; trial++) {
        float scores[FRAMES * CLASSES];
        for (size_t i = 0; i < COUNT_OF(scores); i++) {
            scores[i] = (float)(-5 * random_uniform(&random));
        }
        AUTO(tokens_free) Tokens tokens = {0};
        while ((int)tokens.count < trial % 8) {
            array_push(&tokens, 1 + (int32_t)random_below(&random, CLASSES - 1));
        }
        AUTO(walk_free) Walk expected = {0};
        AUTO(walk_free) Walk walk = {0};
        bool possible = best_of_all(scores, &tokens, &expected);
        refused += !possible;
        assert_int_equal(ctc_align(&(CtcScorer){scores, FRAMES, CLASSES, BLANK}, &tokens, &walk),
                         possible);
        assert_true(same_tokens(&walk.tokens, &expected.tokens));
        for (size_t i = 0; i < walk.spans.count; i++) {
            assert_memory_equal(&walk.spans.items[i], &expected.spans.items[i], sizeof(FrameSpan));
        }
    }
    assert_in_range(refused, 20, 80);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_finds_the_best_path_or_that_there_is_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
