#include <string.h>

#include "base/strings.h"
#include "search/frames.h"
#include "support/support.h"

enum { BLANK = '_', MOST_TOKENS = 3, WALKS = 4 };

/* Each token is followed by its first frame and its end, in hexadecimal. Frees the walk. */
static void assert_walked(Walk *walk, const char *expected)
{
    Buffer steps = {0};
    assert_int_equal(walk->spans.count, walk->tokens.count);
    for (size_t i = 0; i < walk->tokens.count; i++) {
        FrameSpan span = walk->spans.items[i];
        buffer_printf(&steps, "%c%X%X ", walk->tokens.items[i], (int)span.first, (int)span.end);
    }
    AUTO_FREE char *text = buffer_take(&steps);
    assert_string_equal(text, expected);
    walk_free(walk);
}

static void ctc_merges_repeats_that_no_blank_parts_wherever_the_frames_are_cut(void **state)
{
    (void)state;
    const int32_t best[] = {'_', 'a', 'a', '_', 'a', 'b', 'b', 'b', '_', '_', 'b', 'a', 'a', '_'};
    int count = COUNT_OF(best);
    for (int cut = 0; cut <= count; cut++) {
        Walk walk = {0};
        ctc_walk(&walk, best, cut, BLANK);
        ctc_walk(&walk, best + cut, count - cut, BLANK);
        assert_int_equal(walk.frame, count);
        assert_int_equal(walk_extent(&walk).first, 1);
        assert_int_equal(walk_extent(&walk).end, 12);
        assert_walked(&walk, "a13 a45 b58 bAB aBD ");
    }
}

static void token_zero_can_begin_a_walk(void **state)
{
    (void)state;
    Walk walk = {0};
    ctc_walk(&walk, (const int32_t[]){0, 0, BLANK}, 3, BLANK);
    assert_int_equal(walk.tokens.count, 1);
    assert_int_equal(walk.tokens.items[0], 0);
    walk_free(&walk);
}

/* Each step of a script is the frame at which it must be asked for, a token and a duration. */
static const char *const SCRIPTS[WALKS] = {
    "0_0 1a0 1a0 1_0 2b0 2_0 3_0 ",     /* a plain transducer stays until the blank */
    "0a0 0b0 0c0 1d0 1e0 1f0 2_0 ",     /* or until MOST_TOKENS */
    "0_2 2a0 2b1 3c0 3d0 3e2 5_0 6f3 ", /* a duration moves on, at the limit too */
    "",
};
static const int64_t ENDS[WALKS] = {4, 3, 7, 0};

typedef struct Player {
    size_t places[WALKS];
    Buffer told[WALKS];
    int calls_left;
} Player;

static bool choose(void *context, const Walk *walks, const int32_t *live, int count,
                   Choice *choices)
{
    Player *player = context;
    assert_true(count > 0);
    if (player->calls_left-- == 0) {
        return false;
    }
    for (int i = 0; i < count; i++) {
        const char *step = SCRIPTS[live[i]] + player->places[live[i]];
        assert_int_equal(walks[live[i]].frame, step[0] - '0');
        assert_int_equal(player->told[live[i]].length, walks[live[i]].tokens.count);
        choices[i] = (Choice){step[1], step[2] - '0'};
        player->places[live[i]] += 4;
    }
    return true;
}

static void emitted(void *context, const int32_t *who, const int32_t *tokens, int count)
{
    Player *player = context;
    assert_true(count > 0);
    for (int i = 0; i < count; i++) {
        buffer_printf(&player->told[who[i]], "%c", tokens[i]);
    }
}

static void transducers_follow_their_choices_however_the_frames_arrive(void **state)
{
    (void)state;
    for (int64_t piece = 1; piece <= 7; piece++) {
        Player player = {.calls_left = 100};
        TransducerScorer scorer = {&player, choose, emitted, BLANK, MOST_TOKENS};
        Walk walks[WALKS] = {0};
        for (int64_t arrived = piece; arrived < 7 + piece; arrived += piece) {
            int64_t ends[WALKS];
            for (int i = 0; i < WALKS; i++) {
                ends[i] = MIN(ENDS[i], arrived);
            }
            transducer_walk(&scorer, walks, ends, WALKS);
        }
        const char *const texts[WALKS] = {"aab", "abcdef", "abcdef", ""};
        const char *const steps[WALKS] = {"a12 a12 b23 ", "a01 b01 c01 d12 e12 f12 ",
                                          "a23 b23 c34 d34 e35 f69 ", ""};
        assert_int_equal(walks[2].frame, 9);
        for (int i = 0; i < WALKS; i++) {
            AUTO_FREE char *told = buffer_take(&player.told[i]);
            assert_string_equal(told, texts[i]);
            assert_int_equal(player.places[i], strlen(SCRIPTS[i]));
            assert_walked(&walks[i], steps[i]);
        }
    }
}

static void a_scorer_that_fails_ends_the_search(void **state)
{
    (void)state;
    Player player = {.calls_left = 2};
    Walk walk = {0};
    transducer_walk(&(TransducerScorer){&player, choose, emitted, BLANK, MOST_TOKENS}, &walk, ENDS,
                    1);
    assert_walked(&walk, "a12 ");
    buffer_free(&player.told[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ctc_merges_repeats_that_no_blank_parts_wherever_the_frames_are_cut),
        cmocka_unit_test(token_zero_can_begin_a_walk),
        cmocka_unit_test(transducers_follow_their_choices_however_the_frames_arrive),
        cmocka_unit_test(a_scorer_that_fails_ends_the_search),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
