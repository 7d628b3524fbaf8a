#include "audio/features.h"

#include <math.h>

static const float FULL_SCALE = 32768;

size_t feature_floats(SignalShape shape)
{
    return shape.rows * shape.columns * (shape.is_complex ? 2 : 1);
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

void features_free(Features *features)
{
    features_replace(features, (Features){0});
}

void features_replace(Features *features, Features next)
{
    free(features->values);
    *features = next;
}

bool features_check_finite(const Features *features, Error *error)
{
    size_t count = feature_floats(features->shape);
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(features->values[i])) {
            size_t element = features->shape.is_complex ? i / 2 : i;
            return FAIL(error, "row %zu, column %zu is not a finite number",
                        element / features->shape.columns, element % features->shape.columns);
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
    *features = features_new((SignalShape){.rows = matrix.rows, .columns = matrix.columns});
    for (size_t i = 0; i < matrix.rows * matrix.columns; i++) {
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
    AudioClip start = clip;
    start.duration = 1.0 / AUDIO_LOWEST_RATE;
    AudioFacts facts;
    if (!path || !audio_inspect(&start, &facts, error)) {
        return false;
    }
    if (facts.channels != 1) {
        return FAIL(error, "%s: it has %d channels; several microphones are not supported", feat,
                    facts.channels);
    }
    AUTO(samples_free) Samples samples = {0};
    AudioReader *reader = audio_open(&clip, facts.rate, error);
    bool ok = reader && audio_read(reader, MATRIX_MOST_NUMBERS + 1, &samples, error);
    audio_close(reader);
    *features = features_of_sound(&samples, facts.rate);
    return ok && (matrix_check_size(samples.count, 1, error) || FAIL_WITHIN(error, "%s", feat));
}

bool features_load(FeatureFiles *files, const char *feat, const char *filetype, Features *features,
                   Error *error)
{
    bool ok = filetype_is_sound(filetype) ? load_sound(files, feat, filetype, features, error)
                                          : load_matrix(files, feat, filetype, features, error);
    return ok && (features_check_finite(features, error) || FAIL_WITHIN(error, "%s", feat));
}
