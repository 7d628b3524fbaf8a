/* What a step of preprocess.h consists of. Only preprocess.c and the steps include this header. */
#pragma once

#include "audio/features.h"
#include "base/random.h"
#include "formats/json.h"

typedef enum KeyType {
    KEY_INT,
    KEY_REAL,
    KEY_BOOL,
    KEY_TEXT,   /* a const char *, which lives as long as the step */
    KEY_ANY,    /* a json_object *, likewise */
    KEY_SILENT, /* cannot change the result, in ESPnet either */
    KEY_UNUSED, /* has no effect here, and gets a notice */
} KeyType;

/* A key of the YAML file, and the member of a step's settings that it fills. */
typedef struct StepKey {
    const char *name;
    KeyType type;
    size_t offset;
    double lowest; /* for numbers */
    double highest;
    bool required;
    const char *why_unused;
} StepKey;

/* The utterance that a step is given. */
typedef struct StepCall {
    const char *id; /* NULL only for a shape, which then holds for any utterance */
    bool longest;   /* whether a shape that is drawn is wanted at its longest or its shortest */
    bool training;
    Random random;      /* the step's own */
    SignalShape result; /* as the step's `shape` gave it */
} StepCall;

/* What a step does with an axis of channels. */
typedef enum Channels {
    CHANNELS_REFUSED,
    CHANNELS_APART, /* `apply` gets each alone, with the same draws */
    CHANNELS_TOGETHER,
} Channels;

/* Any of the functions may be NULL. */
typedef struct StepType {
    const char *name;
    bool training_only;
    Channels channels;
    const StepKey *keys; /* up to one without a name */
    const void *defaults;
    size_t size; /* of the settings */
    /* Follows the reading of the keys. `release` is called even if it fails, or was never run. */
    bool (*prepare)(void *settings, Error *error);
    void (*release)(void *settings);
    /* Checks the input's shape, and turns it into the result's. */
    bool (*shape)(const void *settings, const StepCall *call, SignalShape *shape, Error *error);
    /* Gets only what `shape` has accepted. */
    bool (*apply)(const void *settings, StepCall *call, Features *features, Error *error);
} StepType;

extern const StepType TIME_WARP_STEP, TIME_MASK_STEP, FREQUENCY_MASK_STEP, SPEC_AUGMENT_STEP;
extern const StepType SPEED_STEP, VOLUME_STEP, BANDPASS_STEP, NOISE_STEP, REVERBERATION_STEP;
extern const StepType DELTA_STEP, CMVN_STEP, UTTERANCE_CMVN_STEP;
extern const StepType FBANK_STEP, SPECTROGRAM_STEP, STFT_STEP, ISTFT_STEP, STFT_TO_FBANK_STEP;
extern const StepType WPE_STEP, CHANNEL_SELECTOR_STEP;

/* Fills the settings from a step's mapping, which must outlive them. */
bool step_read_keys(const StepType *type, json_object *mapping, void *settings, Error *error);

/* The first is a `shape` for a step that keeps it. */
bool step_needs_real(const void *settings, const StepCall *call, SignalShape *shape, Error *error);
bool step_needs_sound(const SignalShape *shape, Error *error);
