#include "audio/front_end.h"

#include <math.h>
#include <string.h>

#include "audio/dither.h"
#include "audio/mel_filters.h"
#include "audio/stft.h"

/* Added to a deviation before dividing by it. */
static const double DEVIATION_GUARD = 1e-5;

struct FrontEnd {
    FrontEndSettings settings;
    float *window; /* [fft_size], with zeros about the window proper */
    float *weights;
    MelFilters *filters;
    Dither dither;
};

struct FeatureStream {
    const FrontEnd *front_end;
    Stft *stft;
    float *frame;
    Samples kept;   /* emphasised; what the frames to come may need */
    size_t dropped; /* the samples before those */
    float previous; /* the last sample, as it came */
    size_t frames;  /* made so far */
};

static int window_margin(const FrontEndSettings *settings)
{
    return (settings->fft_size - settings->window_size) / 2;
}

static float *weights_new(const FrontEndSettings *settings, const float *stored)
{
    if (stored) {
        Samples copy = {0};
        samples_append(&copy, stored, (size_t)settings->bins * (settings->fft_size / 2 + 1));
        return copy.items;
    }
    return mel_triangles(
        &(MelLayout){.rate = settings->rate,
                     .fft_size = settings->fft_size,
                     .bins = settings->bins,
                     .lowest = settings->lowest,
                     .highest = settings->highest,
                     .norm = settings->equal_areas ? MEL_EQUAL_AREAS_AS_LIBROSA : MEL_EQUAL_PEAKS});
}

FrontEnd *front_end_new(const FrontEndSettings *settings, const float *window, const float *filters)
{
    FrontEnd *front_end = allocate(1, sizeof *front_end);
    front_end->settings = *settings;
    AUTO_FREE float *computed = window_new(settings->window, settings->window_size, false);
    front_end->window = allocate(settings->fft_size, sizeof(float));
    memcpy(front_end->window + window_margin(settings), window ? window : computed,
           settings->window_size * sizeof(float));
    front_end->weights = weights_new(settings, filters);
    front_end->filters =
        mel_filters_new(front_end->weights, settings->bins, settings->fft_size / 2 + 1);
    dither_prepare(&front_end->dither, settings->dither);
    return front_end;
}

void front_end_free(FrontEnd *front_end)
{
    if (front_end) {
        mel_filters_free(front_end->filters);
        free(front_end->weights);
        free(front_end->window);
        free(front_end);
    }
}

const float *front_end_window(const FrontEnd *front_end)
{
    return front_end->window + window_margin(&front_end->settings);
}

const float *front_end_filters(const FrontEnd *front_end)
{
    return front_end->weights;
}

static size_t frames_of(const FrontEndSettings *settings, size_t samples)
{
    return samples / settings->hop + (settings->mirrored && samples > 0);
}

int front_end_frames(const FrontEnd *front_end, size_t samples)
{
    return (int)frames_of(&front_end->settings, samples);
}

FeatureStream *feature_stream_new(const FrontEnd *front_end)
{
    int size = front_end->settings.fft_size;
    FeatureStream *stream = allocate(1, sizeof *stream);
    *stream = (FeatureStream){.front_end = front_end,
                              .stft = stft_new(front_end->window, size),
                              .frame = allocate(size, sizeof *stream->frame)};
    return stream;
}

void feature_stream_free(FeatureStream *stream)
{
    if (stream) {
        stft_free(stream->stft);
        free(stream->frame);
        samples_free(&stream->kept);
        free(stream);
    }
}

/* Emphasises the kept samples from `first` on. */
static void emphasise(FeatureStream *stream, size_t first)
{
    float factor = (float)stream->front_end->settings.preemphasis;
    float previous = stream->previous;
    for (size_t i = first; i < stream->kept.count; i++) {
        float sample = stream->kept.items[i];
        stream->kept.items[i] = sample - factor * previous;
        previous = sample;
    }
    stream->previous = previous;
}

static void take_logs(const FrontEndSettings *settings, float *energies)
{
    float guard = (float)settings->guard;
    for (int i = 0; i < settings->bins; i++) {
        energies[i] = logf(settings->guard_clamps ? MAX(energies[i], guard) : energies[i] + guard);
    }
}

/* features: [frames, bins] */
static void make_frames(FeatureStream *stream, size_t frames, float *features)
{
    const FrontEndSettings *settings = &stream->front_end->settings;
    Signal signal = {.samples = stream->kept.items,
                     .count = stream->kept.count,
                     .length = settings->mirrored ? stream->kept.count : 0};
    for (size_t frame = 0; frame < frames; frame++) {
        size_t centre = stream->frames++ * settings->hop - stream->dropped;
        signal_frame(&signal, centre, settings->fft_size, stream->frame);
        float *spectrum = stft_power(stream->stft, stream->frame);
        for (int i = 0; settings->power != 2 && i <= settings->fft_size / 2; i++) {
            spectrum[i] = powf(spectrum[i], (float)settings->power / 2);
        }
        float *energies = features + frame * settings->bins;
        mel_filters_apply(stream->front_end->filters, spectrum, energies);
        if (settings->log) {
            take_logs(settings, energies);
        }
    }
}

/* Takes each of the columns of `values`, [rows, columns], to a mean of 0 and a deviation of 1. */
static void normalise(float *values, size_t rows, size_t columns)
{
    AUTO_FREE double *means = allocate(columns, sizeof *means);
    AUTO_FREE double *scales = allocate(columns, sizeof *scales);
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < columns; i++) {
            means[i] += values[row * columns + i];
        }
    }
    for (size_t i = 0; i < columns; i++) {
        means[i] /= (double)rows;
    }
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < columns; i++) {
            double distance = values[row * columns + i] - means[i];
            scales[i] += distance * distance;
        }
    }
    for (size_t i = 0; i < columns; i++) {
        scales[i] = 1 / (sqrt(scales[i] / (double)MAX(rows - 1, 1)) + DEVIATION_GUARD);
    }
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < columns; i++) {
            float *value = &values[row * columns + i];
            *value = (float)((*value - means[i]) * scales[i]);
        }
    }
}

void front_end_apply(const FrontEnd *front_end, const Samples *samples, const uint64_t *dither_key,
                     float *features)
{
    const FrontEndSettings *settings = &front_end->settings;
    size_t frames = frames_of(settings, samples->count);
    if (frames == 0) {
        return;
    }
    FeatureStream *stream = feature_stream_new(front_end);
    samples_append(&stream->kept, samples->items, samples->count);
    if (dither_key && settings->dither > 0) {
        dither_add(&front_end->dither, *dither_key, stream->kept.items, stream->kept.count);
    }
    emphasise(stream, 0);
    make_frames(stream, frames, features);
    feature_stream_free(stream);
    if (settings->norm == FEATURE_NORM_EACH_BIN) {
        normalise(features, frames, settings->bins);
    } else if (settings->norm == FEATURE_NORM_ALL_BINS) {
        normalise(features, frames * settings->bins, 1);
    }
}

/* How far from its centre a frame may look: half its size, and one more in a mirrored end. */
static size_t frame_reach(const FrontEndSettings *settings)
{
    return settings->fft_size / 2 + settings->mirrored;
}

static void drop_used_samples(FeatureStream *stream)
{
    const FrontEndSettings *settings = &stream->front_end->settings;
    Samples *kept = &stream->kept;
    size_t centre = MIN(stream->frames * settings->hop - stream->dropped, kept->count);
    if (centre > frame_reach(settings)) {
        size_t used = centre - frame_reach(settings);
        samples_drop(kept, used);
        stream->dropped += used;
    }
}

void feature_stream_push(FeatureStream *stream, const float *samples, size_t count, bool last,
                         Samples *features)
{
    const FrontEndSettings *settings = &stream->front_end->settings;
    samples_append(&stream->kept, samples, count);
    emphasise(stream, stream->kept.count - count);
    size_t heard = stream->dropped + stream->kept.count;
    size_t reach = frame_reach(settings);
    size_t complete = heard < reach ? 0 : (heard - reach) / settings->hop + 1;
    size_t frames = MIN(frames_of(settings, heard), last ? SIZE_MAX : complete) - stream->frames;
    if (frames > 0) {
        array_reserve(features, features->count + frames * settings->bins);
        make_frames(stream, frames, features->items + features->count);
        features->count += frames * settings->bins;
        drop_used_samples(stream);
    }
}
