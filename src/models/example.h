/* One utterance, or a window of several, made ready for a model. */
#pragma once

#include "base/tokens.h"
#include "data/corpus.h"

enum { MAX_LOSSES = 22, MAX_INPUTS = 8, MAX_VOICES = 2 };

struct Model;

/* What a further encoder hears. */
typedef struct OtherInput {
    float *features;
    int frames;
} OtherInput;

typedef struct Example {
    const Utterance *utterance;
    uint64_t key;  /* of its random draws */
    char *problem; /* if set, the audio could not be read, and nothing below is filled */

    double seconds;  /* as decoded, before any trimming or change of speed */
    float *features; /* [frames, bins]; NULL for a recording longer than the model's window */
    int frames;
    int channels; /* of a complex spectrum: [frames, channels, bins, 2]; 0 if it has no such axis */
    OtherInput other_inputs[MAX_INPUTS - 1];

    Tokens labels;
    Tokens second_labels;      /* what a second voice says at the same time */
    bool packed;               /* it is a window, and those are all of the decoder's input */
    int given;                 /* then the first so many are a prompt, which is not learned */
    char *misfit;              /* if set, why the model cannot learn the labels from this audio */
    double counts[MAX_LOSSES]; /* its part of each loss's denominator; 0 without labels */
} Example;

typedef struct ExampleRecipe {
    bool labels;
    bool augment;
    bool perturb_speed;
    double most_seconds; /* optional: a longer clip is treated as one that outlasts the window */
} ExampleRecipe;

/* Decodes, augments and featurises. Safe on many threads at once. */
Example example_load(const struct Model *model, const Utterance *utterance, uint64_t key,
                     ExampleRecipe recipe);

/* Whether it adds to any loss. One that was loaded without labels, or is a misfit, does not. */
bool example_is_labelled(const Example *example);

/* Reads one sample more than `most`, which tells a long recording without decoding it. */
bool example_read(const struct Model *model, const AudioClip *clip, size_t most, Samples *samples,
                  Error *error);

/* Whether the family reads the row itself, and so its speed is never changed here. */
bool example_is_fetched(const struct Model *model, const Utterance *utterance);
/* Fails for stored features, sound within an archive, several inputs, or in a training set several
 * outputs, unless the family reads those. */
bool example_check_kind(const struct Model *model, const Utterance *utterance, bool training,
                        Error *error);

/* The factor by which speed perturbation tries to play the example with this key. */
double example_speed(uint64_t key);

/* Takes an Example; the type suits a loader's `discard`. */
void example_free(void *example);
