/* A recording that arrives in pieces gives what it gives whole. */
#include <malloc.h>
#include <string.h>

#include "base/random.h"
#include "models/rig.h"

enum { LEFT = 70, RANDOM_CUTS = 0 };

/* If set, takes the frames that a listener's encoder hands to its search. */
static Samples *overheard;

/* The linker puts the second in the place of search_feed. */
void feed_the_search(Search *search, Frames frames) __asm__("__real_search_feed");
void overhear(Search *search, Frames frames) __asm__("__wrap_search_feed");

void overhear(Search *search, Frames frames)
{
    if (overheard) {
        AUTO_FREE float *values = download(search->g, frames.x);
        samples_append(overheard, values, tensor_elements(frames.x));
    }
    feed_the_search(search, frames);
}

static Samples read_samples(const Rig *rig)
{
    Error error;
    Samples samples = {0};
    AudioReader *reader =
        audio_open(&rig->examples[0].utterance->audio, rig->model->sample_rate, &error);
    assert_ok(reader && audio_read(reader, SIZE_MAX, &samples, &error), &error);
    audio_close(reader);
    return samples;
}

static Listener *start_listening(Rig *rig)
{
    Error error;
    Listener *listener = nemo_listen(rig->model, rig->g, &error);
    assert_ok(listener, &error);
    return listener;
}

static void play(Listener *listener, const Samples *samples, size_t cut, Buffer *text)
{
    Random random = {.key = 1};
    Error error;
    for (size_t done = 0, count = 0; done < samples->count; done += count) {
        count = cut == RANDOM_CUTS ? (size_t)(random_uniform(&random) * 5000) : cut;
        count = MIN(count, samples->count - done);
        assert_ok(listener->hear(listener, samples->items + done, count, false, text, &error),
                  &error);
    }
}

/* Returns the text, which the caller frees. */
static char *stream(Rig *rig, const Samples *samples, size_t cut, Samples *frames)
{
    Listener *listener = start_listening(rig);
    Buffer text = {0};
    Error error;
    overheard = frames;
    play(listener, samples, cut, &text);
    assert_ok(listener->hear(listener, NULL, 0, true, &text, &error), &error);
    overheard = NULL;
    listener->close(listener);
    return buffer_take(&text);
}

static void open_streaming(Rig *rig, int right, const char *head)
{
    AUTO_FREE char *options = string_format("att-context=[%d,%d] decoder=%s", LEFT, right, head);
    rig_open_nemo(rig, "cpu", "streaming", "long", options);
}

static Samples encode_whole(Rig *rig, const Samples *samples)
{
    AUTO(example_free) Example example = {0};
    nemo_featurize(rig->model, samples, false, &example);
    Tensor *x = nemo_encode(rig->nemo, rig->g, &example, 1).x;
    Samples frames = {0};
    AUTO_FREE float *values = download(rig->g, x);
    samples_append(&frames, values, tensor_elements(x));
    graph_reset(rig->g);
    return frames;
}

static void assert_all_near(const Samples *actual, const float *expected, double tolerance)
{
    for (size_t i = 0; i < actual->count; i++) {
        assert_near(actual->items[i], expected[i], tolerance);
    }
}

static void check_context(int right, const char *head)
{
    Rig rig;
    open_streaming(&rig, right, head);
    AUTO(samples_free) Samples samples = read_samples(&rig);
    AUTO(samples_free) Samples whole = encode_whole(&rig, &samples);
    assert_true(whole.count > (size_t)(LEFT + right + 1) * rig.nemo->encoder.width);
    AUTO_FREE char *name = string_format("context.%d.encoded.0", right);
    AUTO_FREE float *theirs = read_values(NEMO_FIXTURES "/streaming.safetensors", name);
    assert_all_near(&whole, theirs, 1e-3);

    AUTO_FREE char *key = string_format("context.%d.%s", right, head);
    json_object *expected = json_object_array_get_idx(json_member(rig.expected, key), 0);
    const size_t cuts[] = {1, 159, 1280, 4096, RANDOM_CUTS, SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        AUTO(samples_free) Samples frames = {0};
        AUTO_FREE char *text = stream(&rig, &samples, cuts[i], &frames);
        assert_int_equal(frames.count, whole.count);
        assert_all_near(&frames, whole.items, 1e-5);
        assert_string_equal(text, json_object_get_string(expected));
    }
    rig_close(&rig);
}

static const int RIGHTS[] = {13, 6, 1, 0};

static void any_cutting_gives_nemos_masked_output(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(RIGHTS); i++) {
        check_context(RIGHTS[i], "rnnt");
        check_context(RIGHTS[i], "ctc");
    }
}

static void a_stream_may_end_anywhere(void **state)
{
    (void)state;
    Rig rig;
    open_streaming(&rig, 1, "rnnt");
    AUTO(samples_free) Samples samples = read_samples(&rig);
    for (samples.count = 0; samples.count < 6000; samples.count += 80) {
        AUTO(samples_free) Samples frames = {0};
        AUTO_FREE char *text = stream(&rig, &samples, 700, &frames);
        if (front_end_frames(rig.nemo->front_end, samples.count) == 0) {
            assert_int_equal(frames.count + strlen(text), 0);
            continue;
        }
        AUTO(samples_free) Samples whole = encode_whole(&rig, &samples);
        assert_int_equal(frames.count, whole.count);
        assert_all_near(&frames, whole.items, 1e-5);
    }
    rig_close(&rig);
}

static size_t host_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void memory_does_not_grow(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(RIGHTS); i++) {
        Rig rig;
        open_streaming(&rig, RIGHTS[i], i % 2 ? "ctc" : "rnnt");
        AUTO(samples_free) Samples samples = read_samples(&rig);
        Listener *listener = start_listening(&rig);
        const Pool *pool = rig.device->pool;
        size_t held = 0;
        size_t peak = 0;
        size_t host = 0;
        for (int round = 0; round < 20; round++) {
            AUTO(buffer_free) Buffer text = {0};
            play(listener, &samples, 1000, &text);
            assert_true(text.length > 0);
            if (round == 3) {
                held = pool_bytes_in_use(pool);
                peak = pool_peak_bytes(pool);
                host = host_bytes();
            }
        }
        assert_int_equal(pool_bytes_in_use(pool), held);
        assert_int_equal(pool_peak_bytes(pool), peak);
        /* The features of one round take more than this. */
        assert_true(host_bytes() < host + 32768);
        listener->close(listener);
        rig_close(&rig);
    }
}

static void check_parts(const char *kind, int32_t length)
{
    Rig rig;
    rig_open_nemo(&rig, "cpu", kind, "clips", "");
    Graph *g = rig.g;
    const Subsampling *s = &rig.nemo->encoder.subsampling;
    AUTO_FREE float *features = allocate((size_t)length * s->bins, sizeof *features);
    Random random = {.key = length};
    for (int i = 0; i < length * s->bins; i++) {
        features[i] = (float)random_uniform(&random) - 0.5f;
    }
    Tensor *x = tensor_new(g, length, s->bins);
    tensor_write(g, x, 0, length, features);
    const Sequences *sequences = sequences_new(g, 1, &length, NULL);
    const Tensor *whole = subsample(g, s, x, &sequences);
    AUTO_FREE float *expected = download(g, whole);
    assert_int_equal(whole->rows, subsampled_length(s, length));

    for (int first = 0; first < whole->rows; first += 1 + 3 * first) {
        int64_t origin = subsampling_origin(s, first);
        for (int missing = 0; missing <= s->factor + 1; missing++) {
            FeatureRun run = {features + origin * s->bins, origin, length - missing};
            int end = missing ? (int)subsampling_settled(s, run.end) : whole->rows;
            if (run.end > 0 && end > first) {
                Tensor *part = subsample_part(g, s, run, first, end - first);
                AUTO_FREE float *values = download(g, part);
                assert_memory_equal(values, expected + (size_t)first * whole->cols,
                                    tensor_elements(part) * sizeof *values);
            }
        }
    }
    rig_close(&rig);
}

static void subsampling_in_parts_changes_no_bit(void **state)
{
    (void)state;
    const char *const kinds[] = {"streaming", "hybrid", "ctc_conformer"};
    const int32_t lengths[] = {1, 8, 9, 31, 2048, 2049, 4203}; /* a piece is 2048 */
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        for (size_t j = 0; j < COUNT_OF(lengths); j++) {
            check_parts(kinds[i], lengths[j]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_cutting_gives_nemos_masked_output),
        cmocka_unit_test(a_stream_may_end_anywhere),
        cmocka_unit_test(memory_does_not_grow),
        cmocka_unit_test(subsampling_in_parts_changes_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
