#include "audio/mixer.h"
#include "support/support.h"

#include <math.h>
#include <sndfile.h>

#include "audio/audio.h"
#include "base/log.h"
#include "base/strings.h"

enum { RATE = 16000, WAV = SF_FORMAT_WAV, FLAC = SF_FORMAT_FLAC };

static short tone(int frame)
{
    return (short)(1000 * sin(frame * (0.1 + 1e-6 * frame)));
}

/* A second of 16-bit samples, each channel the same tone at its own gain. */
static const char *write_gains(const char *name, int format, int channels, const int *gains)
{
    const char *path = scratch_path(name);
    SF_INFO info = {.samplerate = RATE, .channels = channels, .format = format | SF_FORMAT_PCM_16};
    SNDFILE *file = sf_open(path, SFM_WRITE, &info);
    assert_non_null(file);
    AUTO_FREE short *frames = allocate(RATE, channels * sizeof *frames);
    for (int i = 0; i < RATE * channels; i++) {
        frames[i] = (short)(gains[i % channels] * tone(i / channels));
    }
    sf_writef_short(file, frames, RATE);
    sf_close(file);
    return path;
}

#define WRITE(name, format, ...) \
    write_gains(name, format, COUNT_OF(((int[]){__VA_ARGS__})), (int[]){__VA_ARGS__})

static AudioClip channel_of(const char *path, int channel)
{
    return (AudioClip){path, .one_channel = true, .channel = channel};
}

static AudioFacts inspect(AudioClip clip)
{
    AudioFacts facts;
    Error error;
    assert_ok(audio_inspect(&clip, &facts, &error), &error);
    return facts;
}

static void expect_gain(AudioClip clip, int gain)
{
    AUTO(samples_free) Samples samples = {0};
    Error error;
    assert_ok(audio_load(&clip, RATE, &samples, &error), &error);
    assert_int_equal(samples.count, RATE);
    for (int i = 0; i < RATE; i++) {
        assert_near(samples.items[i], gain * tone(i) / 32768.0, 1e-7);
    }
}

static void a_clip_picks_its_channel(void **state)
{
    (void)state;
    const char *path = WRITE("three.wav", WAV, 1, 2, 9);
    expect_gain((AudioClip){path}, 4);
    expect_gain(channel_of(path, 0), 1);
    expect_gain(channel_of(path, 2), 9);
    AudioClip fourth = channel_of(path, 3);
    double seconds;
    Error error;
    assert_fails(audio_measure(&fourth, &seconds, &error), &error,
                 "three.wav: there is no channel 3: the file has 3 channels");
    AudioClip negative = channel_of(WRITE("one.wav", WAV, 1), -1);
    assert_fails(audio_open(&negative, RATE, &error), &error, "the file has 1 channel,");
    expect_gain(channel_of(negative.path, 0), 1);
}

static void a_fingerprint_follows_the_samples_that_are_heard(void **state)
{
    (void)state;
    const char *mono = WRITE("mono.wav", WAV, 2);
    const char *stereo = WRITE("stereo.flac", FLAC, 2, 3);
    uint64_t fingerprint = inspect((AudioClip){mono}).fingerprint;
    assert_int_equal(inspect((AudioClip){WRITE("copy.flac", FLAC, 2)}).fingerprint, fingerprint);
    assert_int_equal(inspect((AudioClip){WRITE("twice.wav", WAV, 2, 2)}).fingerprint, fingerprint);
    assert_int_equal(inspect(channel_of(stereo, 0)).fingerprint, fingerprint);
    assert_int_not_equal(inspect(channel_of(stereo, 1)).fingerprint, fingerprint);
    assert_int_not_equal(inspect((AudioClip){WRITE("minus.wav", WAV, -2)}).fingerprint,
                         fingerprint);
    assert_int_not_equal(inspect((AudioClip){mono, 0, 0.5}).fingerprint,
                         inspect((AudioClip){mono, 0.5, 0.5}).fingerprint);
}

static void silence_and_cancelling_are_told_apart(void **state)
{
    (void)state;
    const char *one_sided = WRITE("left.wav", WAV, 5, 0);
    AudioFacts facts = inspect((AudioClip){one_sided, 0.25});
    assert_true(facts.seconds == 0.75 && facts.rate == RATE && facts.channels == 2);
    assert_true(!facts.silent && !facts.cancels);
    facts = inspect(channel_of(one_sided, 1));
    assert_true(facts.silent && !facts.cancels);
    facts = inspect((AudioClip){WRITE("zeros.wav", WAV, 0, 0)});
    assert_true(facts.silent && !facts.cancels);
    facts = inspect((AudioClip){WRITE("array.wav", WAV, 0, 0, 0, 0, 0, 0, 0, 5)});
    assert_true(!facts.silent && !facts.cancels);
    const char *opposed = WRITE("opposed.wav", WAV, 10, -9);
    facts = inspect((AudioClip){opposed});
    assert_true(!facts.silent && facts.cancels);
    assert_false(inspect(channel_of(opposed, 1)).cancels);
}

static Strings notices;

static void keep_notice(const char *line)
{
    strings_add(&notices, line);
}

static void the_first_files_that_cancel_are_named_once(void **state)
{
    (void)state;
    log_set_sink((LogSink){keep_notice});
    const char *paths[] = {WRITE("a.wav", WAV, 1, -1), WRITE("b.wav", WAV, 1, -1),
                           WRITE("c.wav", WAV, 1, -1), WRITE("d.wav", WAV, 1, -1)};
    assert_true(inspect((AudioClip){paths[0]}).cancels);
    expect_gain(channel_of(paths[0], 1), -1);
    assert_int_equal(notices.count, 0);
    for (size_t i = 0; i < 4 * COUNT_OF(paths); i++) {
        expect_gain((AudioClip){paths[i / 2 % COUNT_OF(paths)]}, 0);
    }
    assert_int_equal(notices.count, 3);
    for (size_t i = 0; i < notices.count; i++) {
        assert_contains(notices.items[i], paths[i]);
        assert_contains(notices.items[i], "--channel");
    }
    mixer_forget_warnings();
    expect_gain((AudioClip){paths[0]}, 0);
    assert_int_equal(notices.count, 4);
    strings_free(&notices);
}

static void channels_that_are_kept_are_what_each_is_alone(void **state)
{
    (void)state;
    const char *path = WRITE("array.wav", WAV, 1, -2, 3);
    Error error;
    AUTO(tracks_free) Tracks tracks = {0};
    assert_ok(audio_load_channels(&(AudioClip){path, 0.25, 0.5}, 11025, SIZE_MAX, &tracks, &error),
              &error);
    assert_int_equal(tracks.channels, 3);
    for (int channel = 0; channel < 3; channel++) {
        AudioClip clip = {path, 0.25, 0.5, .one_channel = true, .channel = channel};
        AUTO(samples_free) Samples alone = {0};
        assert_ok(audio_load(&clip, 11025, &alone, &error), &error);
        assert_int_equal(3 * alone.count, tracks.samples.count);
        for (size_t i = 0; i < alone.count; i++) {
            assert_near(tracks.samples.items[3 * i + channel], alone.items[i], 0);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(channels_that_are_kept_are_what_each_is_alone),
        cmocka_unit_test(a_clip_picks_its_channel),
        cmocka_unit_test(a_fingerprint_follows_the_samples_that_are_heard),
        cmocka_unit_test(silence_and_cancelling_are_told_apart),
        cmocka_unit_test(the_first_files_that_cancel_are_named_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
