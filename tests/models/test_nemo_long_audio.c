/* Where a model's reach is shorter than the overlap, pieces give just what the whole gives. */
#include <math.h>
#include <sndfile.h>
#include <string.h>

#include "base/random.h"
#include "models/rig.h"
#include "text/vocabularies.h"

/* Windows, in samples. */
enum { NARROW = 16000, WIDE = 100 * 16000 };

/* Its loudness changes often, so that a model has much to say. */
static const char *write_noise(double seconds)
{
    const char *path = scratch_path("noise.wav");
    SF_INFO info = {.samplerate = 16000, .channels = 1, .format = SF_FORMAT_WAV | SF_FORMAT_FLOAT};
    SNDFILE *file = sf_open(path, SFM_WRITE, &info);
    assert_non_null(file);
    Random random = {.key = 1};
    AUTO(samples_free) Samples samples = {0};
    double loudness = 0;
    for (long i = 0; i < lround(seconds * info.samplerate); i++) {
        loudness = i % 1000 ? loudness : exp(-10 * random_uniform(&random));
        array_push(&samples, (float)(loudness * (random_uniform(&random) - 0.5)));
    }
    assert_int_equal(sf_write_float(file, samples.items, (sf_count_t)samples.count), samples.count);
    sf_close(file);
    return path;
}

static void transcribe(Rig *rig, const char *path, size_t window, Transcript *transcripts)
{
    rig->model->window_samples = window;
    rig->g->training = false;
    rig->g->recording = false;
    Utterance utterance = {.audio = {path}};
    AUTO(example_free)
    Example example = example_load(rig->model, &utterance, 0, (ExampleRecipe){0});
    assert_null(example.problem);
    assert_int_equal(example.features != NULL, window == WIDE);
    Error error;
    assert_ok(nemo_transcribe(rig->model, rig->g, &example, 1, NULL, transcripts, &error), &error);
}

static void assert_pieces_equal_the_whole(Reach reach, double seconds)
{
    Rig rig;
    rig_open_nemo(&rig, "cpu", "streaming", "long", "");
    rig.nemo->encoder.contexts.items[0].reach = reach;
    const char *path = write_noise(seconds);
    Transcript whole[MAX_HEADS] = {0};
    Transcript pieces[MAX_HEADS] = {0};
    transcribe(&rig, path, WIDE, whole);
    transcribe(&rig, path, NARROW, pieces);
    assert_int_equal(rig.model->head_count, 2);
    for (int head = 0; head < 2; head++) {
        AUTO_FREE char *expected = transcript_text(&whole[head]);
        AUTO_FREE char *text = transcript_text(&pieces[head]);
        assert_true(strlen(expected) > 50);
        assert_string_equal(text, expected);
        const Segment *last = &pieces[head].segments.items[pieces[head].segments.count - 1];
        assert_true(last->end == whole[head].segments.items[0].end);
        assert_int_equal(pieces[head].words.count, whole[head].words.count);
        for (size_t i = 0; i < whole[head].words.count; i++) {
            assert_string_equal(pieces[head].words.items[i].text, whole[head].words.items[i].text);
            assert_near(pieces[head].words.items[i].start, whole[head].words.items[i].start, 1e-9);
        }
        transcript_free(&whole[head]);
        transcript_free(&pieces[head]);
    }
    rig_close(&rig);
}

static void overlapping_pieces_lose_and_double_no_frame(void **state)
{
    (void)state;
    assert_pieces_equal_the_whole((Reach){1, 4, 4}, 83.21);
    assert_pieces_equal_the_whole((Reach){1, 4, 4}, 40.32); /* one piece, to the sample */
}

static void a_model_that_streams_keeps_more_of_the_past_than_an_overlap(void **state)
{
    (void)state;
    assert_pieces_equal_the_whole((Reach){14, 20, 0}, 83.21);
}

static void assert_a_speller_forgets(const Nemo *nemo, const Tokens *tokens)
{
    Speller speller = {0};
    AUTO(buffer_free) Buffer text = {0};
    for (size_t i = 0; i < tokens->count; i++) {
        array_push(&speller.tokens, tokens->items[i]);
        speller_tell(&speller, nemo, false, &text);
    }
    assert_true(speller.tokens.count < tokens->count / 2);
    tokens_free(&speller.tokens);
}

static void segments_add_up_to_the_text_whatever_the_tokens(void **state)
{
    (void)state;
    Random random = {.key = 2};
    for (int trial = 0; trial < 30; trial++) {
        AUTO_VOCABULARY Vocabulary *vocabulary =
            trial % 3 == 0 ? list_of("ab ,") : load(trial % 3 == 1 ? "bytes" : "bpe");
        Nemo nemo = {.vocabulary = vocabulary,
                     .punctuation = {",", 1},
                     .encoder.factor = 8,
                     .features = {.rate = 16000, .hop = 160}};
        AUTO(transcript_free) Transcript transcript = {0};
        AUTO(walk_free) Walk walk = {0};
        for (int frame = 0; frame < 5000; frame += (int)random_below(&random, 20)) {
            array_push(&walk.tokens, (int32_t)random_below(&random, vocabulary_size(vocabulary)));
            array_push(&walk.spans, (FrameSpan){frame, frame + 1});
        }
        nemo_write_long(&nemo, &walk, 1e6, &transcript);
        AUTO_FREE char *expected = nemo_text(&nemo, walk.tokens.items, walk.tokens.count);
        assert_a_speller_forgets(&nemo, &walk.tokens);
        AUTO_FREE char *text = transcript_text(&transcript);
        assert_string_equal(text, string_trim(expected));
        double reached = 0;
        for (size_t i = 0; i < transcript.segments.count; i++) {
            const Segment *segment = &transcript.segments.items[i];
            assert_true(reached <= segment->start && segment->start < segment->end);
            assert_true(segment->end - segment->start < 30.1);
            reached = segment->end;
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overlapping_pieces_lose_and_double_no_frame),
        cmocka_unit_test(a_model_that_streams_keeps_more_of_the_past_than_an_overlap),
        cmocka_unit_test(segments_add_up_to_the_text_whatever_the_tokens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
