#include "audio/features.h"

#include <math.h>
#include <string.h>

static const float FULL_SCALE = 32768;

/* Of one channel's row. */
static size_t line_floats(SignalShape shape)
{
    return shape.columns * (shape.is_complex ? 2 : 1);
}

size_t feature_floats(SignalShape shape)
{
    return shape.rows * MAX(shape.channels, 1) * line_floats(shape);
}

Features features_new(SignalShape shape)
{
    return (Features){shape, allocate(feature_floats(shape), sizeof(float))};
}

Features features_of_sound(const Samples *samples, int rate)
{
    Features sound =
        features_new((SignalShape){.rows = samples->count, .columns = 1, .rate = rate});
    for (size_t i = 0; i < samples->count; i++) {
        sound.values[i] = samples->items[i] * FULL_SCALE;
    }
    return sound;
}

Features features_of_tracks(Tracks *tracks)
{
    size_t channels = tracks->channels;
    for (size_t i = 0; i < tracks->samples.count; i++) {
        tracks->samples.items[i] *= FULL_SCALE;
    }
    Features sound = {{.rows = tracks->samples.count / channels,
                       .columns = 1,
                       .rate = tracks->rate,
                       .channels = channels > 1 ? channels : 0},
                      tracks->samples.items};
    *tracks = (Tracks){0};
    return sound;
}

void features_free(Features *features)
{
    features_replace(features, (Features){0});
}

void features_replace(Features *features, Features next)
{
    free(features->values);
    *features = next;
}

static Features one_channel_like(SignalShape shape)
{
    shape.channels = 0;
    return features_new(shape);
}

static void copy_lines(float *to, size_t to_stride, const float *from, size_t from_stride,
                       SignalShape shape)
{
    size_t width = line_floats(shape);
    for (size_t row = 0; width == 1 && row < shape.rows; row++) {
        to[row * to_stride] = from[row * from_stride];
    }
    for (size_t row = 0; width > 1 && row < shape.rows; row++) {
        memcpy(to + row * to_stride, from + row * from_stride, width * sizeof *to);
    }
}

Features features_channel(const Features *features, size_t channel)
{
    Features one = one_channel_like(features->shape);
    size_t width = line_floats(one.shape);
    copy_lines(one.values, width, features->values + channel * width,
               MAX(features->shape.channels, 1) * width, one.shape);
    return one;
}

Features features_mean_channel(const Features *features)
{
    Features mean = one_channel_like(features->shape);
    size_t width = line_floats(mean.shape);
    size_t channels = MAX(features->shape.channels, 1);
    for (size_t row = 0; row < mean.shape.rows; row++) {
        for (size_t i = 0; i < width; i++) {
            float sum = 0;
            for (size_t channel = 0; channel < channels; channel++) {
                sum += features->values[(row * channels + channel) * width + i];
            }
            mean.values[row * width + i] = sum / channels;
        }
    }
    return mean;
}

void features_set_channel(Features *features, size_t channel, const Features *one)
{
    size_t width = line_floats(one->shape);
    copy_lines(features->values + channel * width, features->shape.channels * width, one->values,
               width, one->shape);
}

bool features_check_finite(const Features *features, Error *error)
{
    size_t count = feature_floats(features->shape);
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(features->values[i])) {
            size_t element = features->shape.is_complex ? i / 2 : i;
            size_t line = element / features->shape.columns;
            return FAIL(error, "row %zu, column %zu is not a finite number",
                        line / MAX(features->shape.channels, 1), element % features->shape.columns);
        }
    }
    return true;
}

static bool load_matrix(FeatureFiles *files, const char *feat, const char *filetype,
                        Features *features, Error *error)
{
    AUTO(matrix_free) StoredMatrix matrix = {0};
    if (!feature_files_read(files, feat, filetype, &matrix, error)) {
        return false;
    }
    *features = features_new((SignalShape){.rows = matrix.rows,
                                           .columns = matrix.columns,
                                           .is_complex = matrix.is_complex,
                                           .channels = matrix.channels});
    for (size_t i = 0, count = matrix_numbers(&matrix); i < count; i++) {
        features->values[i] = (float)matrix.values[i];
    }
    return true;
}

static bool load_sound(FeatureFiles *files, const char *feat, const char *filetype,
                       Features *features, Error *error)
{
    AudioClip clip = {0};
    AUTO_FREE char *path = feature_files_find_sound(files, feat, filetype, &clip.member, error);
    clip.path = path;
    AUTO(tracks_free) Tracks tracks = {0};
    if (!path || !audio_load_channels(&clip, 0, MATRIX_MOST_NUMBERS, &tracks, error)) {
        return false;
    }
    *features = features_of_tracks(&tracks);
    return matrix_check_size(features->shape.rows, MAX(features->shape.channels, 1), error) ||
           FAIL_WITHIN(error, "%s", feat);
}

bool features_load(FeatureFiles *files, const char *feat, const char *filetype, Features *features,
                   Error *error)
{
    bool ok = filetype_is_sound(filetype) ? load_sound(files, feat, filetype, features, error)
                                          : load_matrix(files, feat, filetype, features, error);
    return ok && (features_check_finite(features, error) || FAIL_WITHIN(error, "%s", feat));
}
