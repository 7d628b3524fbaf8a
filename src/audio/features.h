/* One utterance as ESPnet's data.json gives it: features that were computed beforehand, or sound.
 */
#pragma once

#include "audio/audio.h"
#include "formats/feature_files.h"

typedef struct SignalShape {
    size_t rows;     /* frames, or samples */
    size_t columns;  /* 1 for sound */
    bool is_complex; /* each element is two floats: its real part and its imaginary one */
    int rate;        /* of the sound that it is or was made from; 0 if that is unknown */
    size_t channels; /* 0 if there is no such axis, as in the sound of one microphone */
} SignalShape;

/* [rows, channels, columns]. Sound has the scale of 16-bit samples. All zeros is empty. */
typedef struct Features {
    SignalShape shape;
    float *values;
} Features;

size_t feature_floats(SignalShape shape);

/* Of zeros. */
Features features_new(SignalShape shape);
/* A copy, at the scale of 16-bit samples. */
Features features_of_sound(const Samples *samples, int rate);
/* The same of tracks, which it empties. */
Features features_of_tracks(Tracks *tracks);
void features_free(Features *features);
/* Frees `features`, and puts `next` in their place. */
void features_replace(Features *features, Features next);

/* Copies, which have no axis of channels. */
Features features_channel(const Features *features, size_t channel);
Features features_mean_channel(const Features *features);
/* The way back: overwrites one channel. */
void features_set_channel(Features *features, size_t channel, const Features *one);

/* The error gives the row and the column. */
bool features_check_finite(const Features *features, Error *error);

/* Fills empty features, which the caller frees even after a failure. formats/feature_files.h lists
 * the forms of `feat`; a NULL filetype is mat. Sound keeps its own rate and channels.
 * What is empty or not finite is an error. Many threads may share `files`. */
bool features_load(FeatureFiles *files, const char *feat, const char *filetype, Features *features,
                   Error *error);
