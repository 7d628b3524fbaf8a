#include <math.h>
#include <string.h>
#include <unistd.h>

#include "audio/preprocess.h"
#include "base/files.h"
#include "formats/json.h"
#include "support/support.h"

#define ID "utterance"
#define STFT "{type: stft, n_fft: 16, n_shift: 8}"

static Error error;

static Features load(const char *filetype, const char *feat)
{
    Features features = {0};
    FeatureFiles *files = feature_files_new();
    assert_ok(features_load(files, feat, filetype, &features, &error), &error);
    feature_files_free(files);
    return features;
}

static Preprocess *read_steps(const char *steps)
{
    AUTO_FREE char *text = string_format("process: %s\n", steps);
    const char *path = scratch_file("steps.yaml", text);
    AUTO_JSON json_object *list = preprocess_read_steps(path, &error);
    return list ? preprocess_new(path, list, &error) : NULL;
}

/* Checks the result against the shapes that were foretold. A negative key is evaluation. */
static bool run(const char *steps, const char *id, int64_t key, Features *features)
{
    Preprocess *preprocess = read_steps(steps);
    SignalShape shortest = features->shape;
    SignalShape longest = features->shape;
    PreprocessCase fewest = key < 0 ? PREPROCESS_EVALUATION : PREPROCESS_SHORTEST_IN_TRAINING;
    PreprocessCase most = key < 0 ? PREPROCESS_EVALUATION : PREPROCESS_LONGEST_IN_TRAINING;
    bool ok = preprocess && preprocess_shape(preprocess, id, fewest, &shortest, &error) &&
              preprocess_shape(preprocess, id, most, &longest, &error) &&
              preprocess_apply(preprocess, id, key >= 0, key, features, &error);
    preprocess_free(preprocess);
    if (ok) {
        assert_in_range(features->shape.rows, shortest.rows, longest.rows);
        assert_int_equal(features->shape.columns, longest.columns);
        assert_int_equal(features->shape.is_complex, longest.is_complex);
        assert_int_equal(features->shape.channels, longest.channels);
    }
    return ok;
}

/* Gives the number of floats that it has compared. */
static size_t check_case(json_object *entry, const float *expected)
{
    AUTO(features_free)
    Features features = load(json_object_get_string(json_member(entry, "filetype")),
                             json_object_get_string(json_member(entry, "feat")));
    AUTO_FREE char *steps = json_line(json_member(entry, "process"));
    int64_t key = -1;
    assert_ok(json_get_int64(entry, "key", &key, &error) && run(steps, ID, key, &features), &error);
    size_t count = feature_floats(features.shape);
    assert_int_equal(features.shape.rows, json_object_get_int(json_member(entry, "rows")));
    assert_int_equal(count, json_object_get_int(json_member(entry, "floats")));
    double peak = 0;
    for (size_t i = 0; i < count; i++) {
        peak = fmax(peak, fabsf(expected[i]));
    }
    /* ESPnet has another resampler. */
    double share = string_equal(steps, "[]") ? 0 : strstr(steps, "speed") ? 1e-3 : 1e-5;
    for (size_t i = 0; i < count; i++) {
        if (!(fabsf(features.values[i] - expected[i]) <= share * peak)) {
            fail_msg("%s: %g, not %g, at %zu", json_line(entry), features.values[i], expected[i],
                     i);
        }
    }
    return count;
}

static void files_and_steps_give_what_espnet_does(void **state)
{
    (void)state;
    AUTO(buffer_free) Buffer expected = {0};
    AUTO_JSON json_object *file = json_read_object("cases.json", &error);
    assert_ok(file, &error);
    assert_ok(file_read("expected.f32", SIZE_MAX, &expected, &error), &error);
    json_object *cases = json_member(file, "cases");
    size_t done = 0;
    for (size_t i = 0; i < json_object_array_length(cases); i++) {
        done += check_case(json_object_array_get_idx(cases, i), (float *)expected.data + done);
    }
    assert_int_equal(done * sizeof(float), expected.length);
}

static void wrong_steps_are_named(void **state)
{
    (void)state;
    static const char *const CASES[][2] = {
        {"[{type: wpe, statistics_mode: some}]", "must be full or valid"},
        {"[{type: channel_selector, train_channel: first}]", "a channel's number or random"},
        {"[{type: channel_selector, axis: 0}]", "where the channels are"},
        {"[{type: mfcc}]", "unknown type \"mfcc\""},
        {"[fbank]", "a mapping with a \"type\""},
        {"", "needs \"process\""},
        {"[]\nmode: parallel", "must be sequential"},
        {"[]\nsteps: 1", "unknown key \"steps\""},
        {"[{type: time_mask, F: 3}]",
         "step 1 (time_mask): unknown key \"F\"; the keys are type, T"},
        {"[{type: time_mask, T: -1}]", "\"T\" must be from 0"},
        {"[{type: time_mask, T: 0.5}]", "\"T\" must be a whole number"},
        {"[{type: time_mask, replace_with_zero: }]", "needs a value"},
        {"[{type: time_warp, mode: sparse_image_warp}]", "only the mode PIL"},
        {"[{type: stft, n_fft: 64}]", "\"n_shift\" needs a value"},
        {"[{type: stft, n_fft: 63, n_shift: 9}]", "must be even"},
        {"[{type: stft, n_fft: 64, n_shift: 9, win_length: 65}]", "at most"},
        {"[{type: stft, n_fft: 64, n_shift: 9, window: povey}]", "not povey"},
        {"[{type: stft, n_fft: 512, n_shift: 9, center: no}]", "400 samples do not fill"},
        {"[{type: stft, n_fft: 64, n_shift: 9}, {type: delta}]", "gets a complex spectrum"},
        {"[{type: istft, n_shift: 9}]", "needs the complex spectrum"},
        {"[{type: delta}, {type: speed_perturbation}]", "needs sound, and gets rows of 3"},
        {"[{type: fbank, fs: 8000, n_mels: 4, n_fft: 64, n_shift: 9}]", "sound has 16000 Hz"},
        {"[{type: stft2fbank, fs: 16000, n_mels: 4, n_fft: 64}]", "does not give rows of 1"},
        {"[{type: speed_perturbation, lower: 1.2}]", "\"lower\" is above"},
        {"[{type: speed_perturbation, utt2ratio: utt2spk}]", "utt2spk:1: \"other\" is no number"},
        {"[{type: volume_perturbation, utt2ratio: utt2ratio}]", "utt2ratio: no line for stranger"},
        {"[{type: volume_perturbation, lower: 900, upper: 900}]", "not a finite number"},
        {"[{type: bandpass_perturbation, axes: [2]}]", "\"axes\" must list"},
        {"[{type: bandpass_perturbation}]", "needs a spectrum"},
        {"[{type: rir_convolve, utt2rir: room.scp}]", "room.scp: no line for stranger"},
        {"[{type: cmvn, stats: cmvn.mat}]", "for 6 columns, and the features have 1"},
        {"[{type: cmvn, stats: one.mat}]", "one.mat: statistics have 2 rows"},
        {"[{type: cmvn, stats: cmvn.mat, utt2spk: utt2spk}]", "speakers need the filetype"},
        {"[{type: cmvn, stats: cmvn.ark, filetype: ark}]", "no statistics for stranger"},
        {"[{type: cmvn, stats: cmvn.mat, filetype: ark}]", "offset 0: no key begins here"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO(features_free) Features sound = load("sound", "speech.flac");
        assert_fails(run(CASES[i][0], "stranger", 1, &sound), &error, CASES[i][1]);
    }
}

static void steps_that_cannot_take_the_channels_say_so(void **state)
{
    (void)state;
    static const char *const CASES[][2] = {
        {"[{type: delta}]", "put a channel_selector step before it"},
        {"[{type: spec_augment}]", "it takes one channel"},
        {"[{type: rir_convolve, utt2rir: room.scp}]", "it takes one channel"},
        {"[{type: channel_selector, train_channel: 3}]", "no channel 3: it gets 3 channels"},
        {"[{type: channel_selector, train_channel: -4}]", "no channel -4"},
        {"[{type: wpe}]", "needs the complex spectrum"},
        {"[" STFT ", {type: wpe, psd_context: 0.5}]", "a whole number or .inf"},
        {"[" STFT ", {type: bandpass_perturbation, axes: [1]}]", "may list only 0 and -1"},
        {"[{type: channel_selector}, {type: noise_injection, utt2noise: array.scp}]",
         "has 3 channels, and the utterance 1"},
        {"[{type: cmvn, stats: spectra.npy, filetype: npy}]", "3 axes, where a real matrix"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO(features_free) Features sound = load("sound", "array.flac");
        assert_fails(run(CASES[i][0], ID, 1, &sound), &error, CASES[i][1]);
    }
}

static Features dereverberated(const Features *sound, const float *gains, size_t channels)
{
    SignalShape shape = sound->shape;
    shape.channels = channels;
    Features array = features_new(shape);
    for (size_t i = 0; i < feature_floats(shape); i++) {
        array.values[i] = gains[i % channels] * sound->values[i / channels];
    }
    assert_ok(run("[" STFT ", {type: wpe, taps: 3, psd_context: 2}]", ID, -1, &array), &error);
    return array;
}

/* They make the equations singular, and tell nothing that one channel does not. */
static void silent_and_identical_channels_change_nothing_in_wpe(void **state)
{
    (void)state;
    AUTO(features_free) Features sound = load("sound", "speech.flac");
    AUTO(features_free) Features alone = dereverberated(&sound, (float[]){1}, 1);
    static const float GAINS[][3] = {{1, 1, 1}, {0, 1, 0}, {1, 0, -1}, {0, 0, 0}};
    for (size_t i = 0; i < COUNT_OF(GAINS); i++) {
        AUTO(features_free) Features array = dereverberated(&sound, GAINS[i], 3);
        for (size_t channel = 0; channel < 3; channel++) {
            AUTO(features_free) Features one = features_channel(&array, channel);
            for (size_t at = 0; at < feature_floats(one.shape); at++) {
                assert_near(one.values[at], GAINS[i][channel] * alone.values[at], 0.05);
            }
        }
    }
    assert_ok(run("[" STFT ", {type: wpe, taps: 100}]", ID, -1, &sound), &error);
}

static void a_change_of_speed_has_its_bounds_foretold(void **state)
{
    (void)state;
    Preprocess *preprocess = read_steps("[{type: speed_perturbation, keep_length: false}, "
                                        "{type: fbank, fs: 16000, n_mels: 80, n_fft: 512, "
                                        "n_shift: 160, eps: 1e-10}, {type: delta}]");
    assert_ok(preprocess, &error);
    static const size_t ROWS[] = {[PREPROCESS_EVALUATION] = 101,
                                  [PREPROCESS_SHORTEST_IN_TRAINING] = 91,
                                  [PREPROCESS_LONGEST_IN_TRAINING] = 112};
    for (PreprocessCase which = 0; which < COUNT_OF(ROWS); which++) {
        SignalShape shape = {.rows = 16000, .columns = 1};
        assert_ok(preprocess_shape(preprocess, ID, which, &shape, &error), &error);
        assert_int_equal(shape.rows, ROWS[which]);
        assert_int_equal(shape.columns, 240);
    }
    preprocess_free(preprocess);
}

/* ESPnet stops, or gives NaN, on these. */
static void tiny_and_constant_inputs_pass(void **state)
{
    (void)state;
    for (int key = 0; key < 20; key++) {
        AUTO(features_free) Features features = features_new((SignalShape){3, 2});
        for (size_t i = 0; i < feature_floats(features.shape); i++) {
            features.values[i] = 0.1f;
        }
        assert_ok(run("[{type: utterance_cmvn, norm_vars: true}, {type: spec_augment}]", ID, key,
                      &features),
                  &error);
        for (size_t i = 0; i < feature_floats(features.shape); i++) {
            assert_near(features.values[i], 0, 0);
        }
    }
}

static void a_long_response_keeps_the_length(void **state)
{
    (void)state;
    AUTO(features_free) Features response = load("sound", "long.flac");
    AUTO(features_free) Features impulse = features_new((SignalShape){10, 1});
    impulse.values[0] = 1;
    assert_ok(run("[{type: rir_convolve, utt2rir: long.scp}]", ID, 0, &impulse), &error);
    assert_int_equal(impulse.shape.rows, 10);
    for (size_t i = 0; i < impulse.shape.rows; i++) {
        assert_near(impulse.values[i], response.values[249 + i], 0.01);
    }
    impulse.shape.rate = 8000;
    assert_fails(run("[{type: rir_convolve, utt2rir: long.scp}]", ID, 0, &impulse), &error,
                 "long.flac has 16000 Hz, and the utterance 8000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_and_steps_give_what_espnet_does),
        cmocka_unit_test(wrong_steps_are_named),
        cmocka_unit_test(steps_that_cannot_take_the_channels_say_so),
        cmocka_unit_test(silent_and_identical_channels_change_nothing_in_wpe),
        cmocka_unit_test(a_change_of_speed_has_its_bounds_foretold),
        cmocka_unit_test(tiny_and_constant_inputs_pass),
        cmocka_unit_test(a_long_response_keeps_the_length),
    };
    return chdir(FIXTURES "/espnet/features") || cmocka_run_group_tests(tests, NULL, NULL);
}
