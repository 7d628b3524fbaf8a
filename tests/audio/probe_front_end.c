/* Reads raw floats from standard input, and writes what NeMo's front end makes of them. */
#include <stdio.h>
#include <string.h>

#include "audio/augment.h"
#include "audio/front_end.h"
#include "audio/quiet.h"
#include "base/strings.h"

static char **words;

/* The value of a NAME=VALUE argument. */
static double option(const char *name, double otherwise)
{
    for (char **word = words; *word; word++) {
        if (string_starts_with(*word, name) && (*word)[strlen(name)] == '=') {
            return strtod(*word + strlen(name) + 1, NULL);
        }
    }
    return otherwise;
}

static FrontEndSettings read_settings(void)
{
    return (FrontEndSettings){.rate = (int)option("rate", 16000),
                              .window_size = (int)option("window_size", 400),
                              .hop = (int)option("hop", 160),
                              .fft_size = (int)option("fft_size", 512),
                              .bins = (int)option("bins", 80),
                              .window = (WindowShape)option("window", WINDOW_HANN),
                              .lowest = option("lowest", 0),
                              .highest = option("highest", option("rate", 16000) / 2),
                              .equal_areas = option("equal_areas", true),
                              .preemphasis = option("preemphasis", 0.97),
                              .dither = option("dither", 0),
                              .power = option("power", 2),
                              .log = option("log", true),
                              .guard = option("guard", 0x1p-24),
                              .guard_clamps = option("guard_clamps", false),
                              .norm = (FeatureNorm)option("norm", FEATURE_NORM_EACH_BIN),
                              .mirrored = option("mirrored", false)};
}

static void write_floats(const float *values, size_t count)
{
    if (count) {
        fwrite(values, sizeof *values, count, stdout);
    }
}

static void write_features(const FrontEnd *front_end, const Samples *samples, int bins)
{
    size_t count = (size_t)front_end_frames(front_end, samples->count) * bins;
    AUTO_FREE float *features = allocate(count, sizeof *features);
    front_end_apply(front_end, samples, &(uint64_t){1}, features);
    write_floats(features, count);
}

/* How often each cell is masked. */
static void write_mask_shares(int bins)
{
    SpecAugment settings = {.frequency_masks = (int)option("freq_masks", 0),
                            .frequency_width = (int)option("freq_width", 0),
                            .time_masks = (int)option("time_masks", 0),
                            .time_share = option("time_share", 0),
                            .time_width = (int)option("time_width", 0),
                            .fill = 1,
                            .below_limits = true};
    int frames = (int)option("frames", 100);
    int draws = (int)option("draws", 1000);
    size_t count = (size_t)frames * bins;
    AUTO_FREE float *shares = allocate(count, sizeof *shares);
    for (int key = 0; key < draws; key++) {
        AUTO_FREE float *masked = allocate(count, sizeof *masked);
        spec_augment(&settings, key, masked, frames, bins);
        for (size_t i = 0; i < count; i++) {
            shares[i] += masked[i] / draws;
        }
    }
    write_floats(shares, count);
}

int main(int count, char **arguments)
{
    const char *what = count > 1 ? arguments[1] : "";
    words = arguments;
    AUTO(samples_free) Samples samples = {0};
    for (float sample; count > 1 && fread(&sample, sizeof sample, 1, stdin) == 1;) {
        array_push(&samples, sample);
    }
    FrontEndSettings settings = read_settings();
    FrontEnd *front_end = front_end_new(&settings, NULL, NULL);
    int status = 0;
    if (string_equal(what, "features")) {
        write_features(front_end, &samples, settings.bins);
    } else if (string_equal(what, "window")) {
        write_floats(front_end_window(front_end), settings.window_size);
    } else if (string_equal(what, "filters")) {
        write_floats(front_end_filters(front_end),
                     (size_t)settings.bins * (settings.fft_size / 2 + 1));
    } else if (string_equal(what, "masks")) {
        write_mask_shares(settings.bins);
    } else if (string_equal(what, "trim")) {
        trim_silence(&samples);
        write_floats(samples.items, samples.count);
    } else {
        fputs("usage: probe_front_end features|window|filters|masks|trim [NAME=VALUE...]\n",
              stderr);
        status = 2;
    }
    front_end_free(front_end);
    return status;
}
