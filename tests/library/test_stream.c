#include <math.h>

#include "rig.h"

static StapesModel *streaming_model(void)
{
    return load(NEMO "streaming.nemo", SETTINGS("decoder", "ctc", "att-context", "[70,1]"));
}

static void push(StapesStream *stream, const Samples *all, size_t from, size_t count, Buffer *heard)
{
    const char *text;
    from = MIN(from, all->count);
    assert_succeeds(
        stapes_stream_push(stream, all->items + from, MIN(count, all->count - from), &text));
    buffer_append_string(heard, text);
}

static void finish(StapesStream *stream, Buffer *heard)
{
    const char *text;
    assert_succeeds(stapes_stream_finish(stream, &text));
    buffer_append_string(heard, text);
    stapes_stream_free(stream);
}

static void streams_in_turn_each_give_nemos_transcript(void **state)
{
    (void)state;
    StapesModel *model = streaming_model();
    AUTO(samples_free) Samples tones = tones_at(16000);
    AUTO_FREE char *expected = nemos_text("streaming", "context.1.ctc", 0);
    const size_t sizes[] = {777, 4000, 200000};
    StapesStream *streams[3];
    Buffer heard[3] = {0};
    for (int i = 0; i < 3; i++) {
        assert_succeeds(stapes_stream_open(model, 16000, &streams[i]));
    }
    for (size_t turn = 0; turn * sizes[0] < tones.count; turn++) {
        for (int i = 0; i < 3; i++) {
            push(streams[i], &tones, turn * sizes[i], sizes[i], &heard[i]);
        }
        if (turn == 20) {
            StapesRecord *whole;
            assert_succeeds(stapes_transcribe(model, tones.items, tones.count, 16000, &whole));
            assert_string_equal(stapes_record_text(whole, "text"), expected);
            stapes_record_free(whole);
            stapes_model_free(model);
            assert_true(heard[0].length > 0);
        }
    }
    for (int i = 0; i < 3; i++) {
        finish(streams[i], &heard[i]);
        assert_string_equal(heard[i].data, expected);
        buffer_free(&heard[i]);
    }
}

static void a_stream_at_another_rate_equals_the_whole(void **state)
{
    (void)state;
    StapesModel *model = streaming_model();
    AUTO(samples_free) Samples tones = tones_at(8000);
    StapesRecord *whole;
    assert_succeeds(stapes_transcribe(model, tones.items, tones.count, 8000, &whole));
    StapesStream *stream;
    assert_succeeds(stapes_stream_open(model, 8000, &stream));
    AUTO(buffer_free) Buffer heard = {0};
    for (size_t from = 0; from < tones.count; from += 160) {
        push(stream, &tones, from, 160, &heard);
    }
    finish(stream, &heard);
    assert_true(heard.length > 10);
    assert_string_equal(heard.data, stapes_record_text(whole, "text"));
    stapes_record_free(whole);
    stapes_model_free(model);
}

static void a_stream_ends_once(void **state)
{
    (void)state;
    StapesModel *model = streaming_model();
    StapesStream *stream;
    const char *text;
    assert_misuse(stapes_stream_open(model, -1, &stream), "a rate of -1 Hz");
    assert_null(stream);

    assert_succeeds(stapes_stream_open(model, 16000, &stream));
    assert_succeeds(stapes_stream_push(stream, NULL, 0, &text));
    assert_succeeds(stapes_stream_finish(stream, &text));
    assert_string_equal(text, "");
    assert_misuse(stapes_stream_push(stream, &(float){0}, 1, &text), "has ended");
    stapes_stream_free(stream);

    assert_succeeds(stapes_stream_open(model, 16000, &stream));
    assert_misuse(stapes_stream_push(stream, &(float){INFINITY}, 1, &text), "sample 0 is inf");
    assert_null(text);
    assert_misuse(stapes_stream_finish(stream, &text), "has ended");
    stapes_stream_free(stream);
    stapes_model_free(model);
}

static void a_model_that_looks_ahead_has_no_stream(void **state)
{
    (void)state;
    StapesStream *stream;
    StapesModel *model = load(FIXTURES "/whisper/model", NULL);
    assert_misuse(stapes_stream_open(model, 16000, &stream), "cannot transcribe a stream");
    stapes_model_free(model);
    model = load(NEMO "citrinet.nemo", NULL);
    assert_failure(stapes_stream_open(model, 16000, &stream), "its encoder is no Conformer");
    stapes_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_in_turn_each_give_nemos_transcript),
        cmocka_unit_test(a_stream_at_another_rate_equals_the_whole),
        cmocka_unit_test(a_stream_ends_once),
        cmocka_unit_test(a_model_that_looks_ahead_has_no_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
