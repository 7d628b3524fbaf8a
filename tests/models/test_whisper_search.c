/* Whisper's beams and scores against transformers', and its fall-back with logits that follow a
 * script. */
#include <math.h>
#include <string.h>

#include "models/rig.h"
#include "models/whisper/search.h"

static DecodingPolicy *policy_of(Rig *rig)
{
    return &((Whisper *)rig->model)->policy;
}

static json_object *read_searches(void)
{
    Error error;
    json_object *searches = json_read_object(WHISPER_FIXTURES "/searches.json", &error);
    assert_ok(searches, &error);
    return searches;
}

/* Searches `count` of the clips from `first`. */
static void search_clips(Rig *rig, int first, int count, bool timestamps, WindowSearch *searches)
{
    for (int i = 0; i < count; i++) {
        searches[i].language = rig->whisper->prompt.language;
    }
    Frames encoded = whisper_encode(rig->g, &rig->whisper->network, rig->examples + first, count);
    Decoder decoder = decoder_start(rig->whisper, rig->g, &encoded);
    search_windows(&decoder, searches, timestamps);
    graph_reset(rig->g);
    Error error;
    assert_ok(graph_check(rig->g, &error), &error);
}

static void assert_list(const NBest *ours, json_object *theirs)
{
    assert_int_equal(ours->count, json_object_array_length(theirs));
    for (size_t i = 0; i < ours->count; i++) {
        json_object *entry = json_object_array_get_idx(theirs, i);
        json_object *tokens = json_member(entry, "tokens");
        assert_int_equal(ours->items[i].tokens.count, json_object_array_length(tokens));
        for (size_t t = 0; t < ours->items[i].tokens.count; t++) {
            assert_int_equal(ours->items[i].tokens.items[t],
                             json_object_get_int(json_object_array_get_idx(tokens, t)));
        }
        assert_near(ours->items[i].score, real_at(entry, "score"), 1e-4);
    }
}

static void beams_are_transformers(void **state)
{
    AUTO(rig_close) Rig rig;
    rig_open(&rig, *state, WHISPER_MODEL, "language=de");
    policy_of(&rig)->beam_size = 4;
    AUTO_JSON json_object *expected = read_searches();
    for (int timestamps = 0; timestamps < 2; timestamps++) {
        json_object *lists = json_member(expected, timestamps ? "timestamped_nbest" : "nbest");
        WindowSearch searches[CLIPS] = {0};
        search_clips(&rig, 0, CLIPS, timestamps, searches);
        for (int i = 0; i < CLIPS; i++) {
            assert_list(&searches[i].found, json_object_array_get_idx(lists, i));
            nbest_free(&searches[i].found);
        }
    }
}

static double real_in(json_object *object, const char *key, int index)
{
    return json_object_get_double(json_object_array_get_idx(json_member(object, key), index));
}

static void windows_are_judged_by_transformers_figures(void **state)
{
    AUTO(rig_close) Rig rig;
    rig_open(&rig, *state, WHISPER_MODEL, "language=de");
    AUTO_JSON json_object *expected = read_searches();
    int unlikely = 0;
    for (int clip = 0; clip < CLIPS; clip++) {
        WindowSearch search = {.guards.skips_silence = true};
        policy_of(&rig)->no_speech = 1.001 * real_in(expected, "no_speech", clip);
        search_clips(&rig, clip, 1, true, &search);
        assert_int_equal(search.found.count, 1);
        double score = real_in(expected, "scores", clip);
        assert_near(search.found.items[0].score, score, 1e-4);
        nbest_free(&search.found);

        policy_of(&rig)->no_speech = 0.999 * real_in(expected, "no_speech", clip);
        search_clips(&rig, clip, 1, true, &search);
        assert_int_equal(search.found.count, score < -1 ? 0 : 1);
        nbest_free(&search.found);
        unlikely += score < -1;
    }
    assert_true(unlikely > 0);
}

static bool same_tokens(const BeamHypothesis *a, const BeamHypothesis *b)
{
    return a->tokens.count == b->tokens.count &&
           memcmp(a->tokens.items, b->tokens.items, a->tokens.count * sizeof(int32_t)) == 0;
}

/* Prompts of every length up to the longest, which leaves less room than the token limit. */
static void prompts_of_unequal_length_share_a_batch(void **state)
{
    AUTO(rig_close) Rig rig;
    rig_open(&rig, *state, WHISPER_MODEL, "language=de");
    Tokens previous[CLIPS] = {0};
    for (int i = 0; i < CLIPS; i++) {
        for (int t = 0; t < 5 * i; t++) {
            array_push(&previous[i], 64 + t);
        }
    }
    for (int size = 1; size <= 3; size += 2) {
        policy_of(&rig)->beam_size = size;
        WindowSearch together[CLIPS];
        for (int i = 0; i < CLIPS; i++) {
            together[i] = (WindowSearch){.previous = &previous[i], .guards.falls_back = true};
        }
        search_clips(&rig, 0, CLIPS, true, together);
        for (int i = 0; i < CLIPS; i++) {
            WindowSearch alone = {.previous = &previous[i], .guards.falls_back = true};
            search_clips(&rig, i, 1, true, &alone);
            const BeamHypothesis *best = &alone.found.items[0];
            assert_true(same_tokens(best, &together[i].found.items[0]));
            size_t prefix = 3 + (i > 0) + MIN(previous[i].count, 19);
            assert_true(best->ended || best->tokens.count == MIN(36, 40 - prefix));
            nbest_free(&alone.found);
            nbest_free(&together[i].found);
        }
    }
    for (int i = 0; i < CLIPS; i++) {
        tokens_free(&previous[i]);
    }
}

static Rig scripted;
static char *script;

/* A step is "$" for the end token, or letters that are equally likely. */
static void follow_script(Stream *stream, const TopKArgs *args)
{
    const char *step = strsep(&script, " ");
    assert_non_null(step);
    float *logits = args->logits.data;
    memset(logits, 0, args->logits.cols * sizeof *logits);
    for (; *step; step++) {
        const Whisper *whisper = scripted.whisper;
        char letter[] = {*step, 0};
        logits[*step == '$' ? whisper->prompt.end : bpe_find(whisper->tokenizer, letter)] = 100;
    }
    scripted.kernels.top_k(stream, args);
}

/* The caller frees the text. */
static char *hear(const char *steps, WindowSearch *search)
{
    rig_open(&scripted, "cpu", WHISPER_MODEL, "language=de");
    scripted.device->backend.kernels.top_k = follow_script;
    AUTO_FREE char *own_steps = string_copy(steps);
    script = own_steps;
    search->guards.falls_back = true;
    search_clips(&scripted, 0, 1, false, search);
    assert_null(script);
    const Tokens *tokens = &search->found.items[0].tokens;
    char *text = bpe_decode(scripted.whisper->tokenizer, tokens->items, tokens->count);
    nbest_free(&search->found);
    rig_close(&scripted);
    return text;
}

static void assert_heard(const char *steps, const char *expected, bool troubled)
{
    WindowSearch search = {0};
    AUTO_FREE char *text = hear(steps, &search);
    assert_string_equal(text, expected);
    assert_int_equal(search.troubled, troubled);
}

#define TEN "a a a a a a a a a a "
#define LOOP TEN TEN TEN "$ "
#define GUESS "klmnopqrst $ " /* a mean of -1.15 */
#define WILD_GUESS "KLMNOPQRSTUVWXYZ $ "

static void a_loop_or_a_guess_is_tried_again_until_one_is_sound(void **state)
{
    (void)state;
    assert_heard("b c $", "bc", false);
    assert_heard(LOOP "b $", "b", false);
    assert_heard(GUESS LOOP "b $", "b", false);
    assert_heard(GUESS LOOP GUESS "b $", "b", true);
}

static void if_none_is_sound_the_likeliest_that_is_no_loop_stays(void **state)
{
    (void)state;
    assert_heard(GUESS LOOP WILD_GUESS LOOP WILD_GUESS TEN TEN TEN "$", "k", true);
}

static void draws_follow_the_key_and_reach_every_likely_token(void **state)
{
    (void)state;
    bool seen[3] = {0};
    for (uint64_t key = 0; key < 12; key++) {
        AUTO_FREE char *first = hear(LOOP "xyz b $", &(WindowSearch){.key = key});
        AUTO_FREE char *second = hear(LOOP "xyz b $", &(WindowSearch){.key = key});
        assert_string_equal(first, second);
        assert_in_range(first[0], 'x', 'z');
        seen[first[0] - 'x'] = true;
    }
    assert_true(seen[0] && seen[1] && seen[2]);
}

static void compression_is_openais_for_ascii_and_fair_to_other_scripts(void **state)
{
    (void)state;
    assert_near(compression_ratio(""), 0, 0);
    assert_near(compression_ratio("so it goes and so it goes and so it goes and so it goes"),
                55.0 / 26, 1e-9);
    /* Half a minute of Hindi, whose UTF-8 shrinks 2.48 times. */
    const char *hindi = "आज सुबह जब मैं घर से निकला तो आसमान में बादल छाए हुए थे और ठंडी हवा चल रही थी। "
                        "रास्ते में मुझे अपना एक पुराना दोस्त मिला जो कई सालों से दूसरे शहर में रह रहा "
                        "था। हमने पास की दुकान पर बैठकर चाय पी और अपने बचपन के दिनों को याद किया। उसने "
                        "बताया कि वह अब एक स्कूल में बच्चों को गणित पढ़ाता है और अगले महीने अपने परिवार "
                        "के साथ वापस आने की सोच रहा है।";
    assert_true(compression_ratio(hindi) < 1.7);
    AUTO(buffer_free) Buffer loop = {0};
    for (int i = 0; i < 20; i++) {
        buffer_append_string(&loop, "谢谢观看");
    }
    assert_true(compression_ratio(loop.data) > 2.4);
}

static void lists_of_windows_join_into_the_best_of_all_pairs(void **state)
{
    (void)state;
    static const double scores[2][3] = {{-1, -2, -7}, {-10, -12, -12.5}};
    AUTO(nbest_free) NBest whole = {0};
    for (int window = 0; window < 2; window++) {
        AUTO(nbest_free) NBest part = {0};
        for (int i = 0; i < 3; i++) {
            array_push(&part, (BeamHypothesis){.score = scores[window][i]});
            array_push(&part.items[i].tokens, i);
        }
        nbest_extend(&whole, &part, 5);
    }
    static const int32_t pairs[5][2] = {{0, 0}, {1, 0}, {0, 1}, {0, 2}, {1, 1}};
    assert_int_equal(whole.count, 5);
    for (int i = 0; i < 5; i++) {
        assert_memory_equal(whole.items[i].tokens.items, pairs[i], sizeof pairs[i]);
        assert_near(whole.items[i].score, scores[0][pairs[i][0]] + scores[1][pairs[i][1]], 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACK_ENDS(beams_are_transformers),
        ON("cpu", windows_are_judged_by_transformers_figures),
        ON("cpu", prompts_of_unequal_length_share_a_batch),
        cmocka_unit_test(a_loop_or_a_guess_is_tried_again_until_one_is_sound),
        cmocka_unit_test(if_none_is_sound_the_likeliest_that_is_no_loop_stays),
        cmocka_unit_test(draws_follow_the_key_and_reach_every_likely_token),
        cmocka_unit_test(compression_is_openais_for_ascii_and_fair_to_other_scripts),
        cmocka_unit_test(lists_of_windows_join_into_the_best_of_all_pairs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
