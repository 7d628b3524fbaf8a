/* Whisper's searches and transcripts against transformers'. */
#include "models/rig.h"
#include "models/whisper/search.h"

/* Searches `count` of the clips from `first`, and compares the prefix and all that follows it. */
static void assert_search(Rig *rig, int first, int count, bool timestamps, const char *key)
{
    int32_t languages[CLIPS];
    WindowSearch searches[CLIPS] = {0};
    for (int i = 0; i < count; i++) {
        languages[i] = rig->whisper->prompt.language;
    }
    Frames encoded = whisper_encode(rig->g, &rig->whisper->network, rig->examples + first, count);
    Decoder decoder = decoder_start(rig->whisper, rig->g, &encoded);
    decoder_detect_languages(&decoder, languages);
    for (int i = 0; i < count; i++) {
        searches[i].language = languages[i];
    }
    search_windows(&decoder, searches, timestamps);
    graph_reset(rig->g);
    Error error;
    assert_ok(graph_check(rig->g, &error), &error);

    for (int i = 0; i < count; i++) {
        AUTO(tokens_free) Tokens ours = {0};
        prompt_append(&rig->whisper->prompt, languages[i], timestamps, &ours);
        const Tokens *found = &searches[i].found.items[0].tokens;
        tokens_append(&ours, found->items, found->count);
        nbest_free(&searches[i].found);
        json_object *theirs = json_object_array_get_idx(json_member(rig->expected, key), first + i);
        assert_int_equal(ours.count, json_object_array_length(theirs));
        for (size_t t = 0; t < ours.count; t++) {
            assert_int_equal(ours.items[t],
                             json_object_get_int(json_object_array_get_idx(theirs, t)));
        }
    }
}

static void tokens_and_detected_languages_are_transformers_in_any_batch(void **state)
{
    AUTO(rig_close) Rig rig;
    rig_open(&rig, *state, WHISPER_MODEL, "");
    assert_search(&rig, 0, CLIPS, false, "greedy");
    for (int clip = 0; clip < CLIPS; clip++) {
        assert_search(&rig, clip, 1, false, "greedy");
    }
}

static void a_given_language_and_task_are_obeyed(void **state)
{
    AUTO(rig_close) Rig rig;
    rig_open(&rig, *state, WHISPER_MODEL, "language=Spanish task=translate");
    assert_search(&rig, 0, CLIPS, false, "translated");
}

static void timestamped_tokens_are_transformers(void **state)
{
    AUTO(rig_close) Rig rig;
    rig_open(&rig, *state, WHISPER_MODEL, "language=de");
    assert_search(&rig, 0, CLIPS, true, "timestamped");
}

static void assert_segments(const Transcript *transcript, json_object *segments)
{
    assert_int_equal(transcript->segments.count, json_object_array_length(segments));
    for (size_t i = 0; i < transcript->segments.count; i++) {
        const Segment *ours = &transcript->segments.items[i];
        json_object *theirs = json_object_array_get_idx(segments, i);
        assert_string_equal(ours->text, json_object_get_string(json_member(theirs, "text")));
        assert_near(ours->start, real_at(theirs, "start"), 1e-9);
        assert_near(ours->end, real_at(theirs, "end"), 1e-9);
    }
}

static void clips_and_long_recordings_share_a_batch(void **state)
{
    AUTO(rig_close) Rig rig;
    rig_open(&rig, *state, WHISPER_MODEL, "");
    Utterance whole = {.audio.path = WHISPER_FIXTURES "/tones.flac", .language = "de"};
    AUTO(example_free) Example recording = example_load(rig.model, &whole, 0, (ExampleRecipe){0});
    Example batch[CLIPS + 2] = {[0] = recording, [CLIPS + 1] = recording};
    for (int i = 0; i < CLIPS; i++) {
        batch[i + 1] = rig.examples[i];
    }
    size_t resting = pool_bytes_in_use(rig.device->pool);
    Transcript transcripts[COUNT_OF(batch)] = {0};
    Error error;
    assert_ok(whisper_transcribe(rig.model, rig.g, batch, CLIPS + 2, NULL, transcripts, &error),
              &error);
    assert_int_equal(pool_bytes_in_use(rig.device->pool), resting);

    assert_segments(&transcripts[0], json_member(rig.expected, "segments"));
    assert_segments(&transcripts[CLIPS + 1], json_member(rig.expected, "segments"));
    for (int i = 0; i < CLIPS; i++) {
        AUTO_FREE char *text = transcript_text(&transcripts[i + 1]);
        json_object *theirs = json_object_array_get_idx(json_member(rig.expected, "texts"), i);
        assert_string_equal(text, json_object_get_string(theirs));
    }
    for (size_t i = 0; i < COUNT_OF(transcripts); i++) {
        transcript_free(&transcripts[i]);
    }
}

static void validation_has_the_loss_of_training(void **state)
{
    AUTO(rig_close) Rig rig;
    rig_open(&rig, *state, WHISPER_MODEL, "language=de");
    Transcript transcripts[CLIPS] = {0};
    Error error;
    assert_ok(
        whisper_transcribe(rig.model, rig.g, rig.examples, CLIPS, &(Loss){0}, transcripts, &error),
        &error);
    double labels = 0;
    for (int i = 0; i < CLIPS; i++) {
        labels += rig.examples[i].counts[0];
        transcript_free(&transcripts[i]);
    }
    double totals[GRAPH_TOTALS];
    graph_collect(rig.g, totals);
    assert_near(totals[0] / labels, real_at(rig.expected, "loss"), 1e-4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACK_ENDS(tokens_and_detected_languages_are_transformers_in_any_batch),
        ON_BOTH_BACK_ENDS(a_given_language_and_task_are_obeyed),
        ON_BOTH_BACK_ENDS(timestamped_tokens_are_transformers),
        ON_BOTH_BACK_ENDS(clips_and_long_recordings_share_a_batch),
        ON_BOTH_BACK_ENDS(validation_has_the_loss_of_training),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
