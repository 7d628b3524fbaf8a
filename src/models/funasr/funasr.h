/* What FunASR's models share: the folder, the features and the encoder. */
#pragma once

#include "models/model.h"
#include "models/section.h"
#include "nn/declare.h"

/* Each model's own struct begins with this one. */
typedef struct Funasr {
    Model model;
    json_object *config; /* config.yaml, with configuration.json's paths in place */
    struct FunasrFeatures *features;
    struct Sanm *encoder;
    int feature_width; /* of a stacked frame */
} Funasr;

/* folder.c */

/* Whether the path is a folder, or an architecture's YAML, whose `model` is this class. */
bool funasr_is(const char *path, const char *class_name);
void funasr_choose_files(const char *repository, const Strings *available, Strings *wanted);
bool funasr_knows_name(const char *name, ShortName *meaning);

/* Reads the configuration and opens any weights, and sets the model's `path` and `text_folder`. */
bool funasr_open(Funasr *funasr, const char *path, Error *error);
/* Frees all that the functions of this header made. */
void funasr_close(Funasr *funasr);
/* The file or folder that a key names, as FunASR finds it; NULL if the key has no value. The
 * caller frees it. */
char *funasr_path(const Funasr *funasr, const Section *section, const char *key);
/* Accepts the keys at the top that only FunASR's own trainer reads. */
void funasr_pass_trainer_keys(const Section *top);
/* Makes a saved folder's configuration point a key, such as "tokenizer_conf.bpemodel", at a file or
 * folder of its own. The model's `save` writes that. */
void funasr_keep_path(Funasr *funasr, const char *key, const char *name);
/* Writes config.yaml, configuration.json, model.pt and any am.mvn. */
bool funasr_save(const Funasr *funasr, const char *folder, Error *error);

/* Where the tensors whose names begin so are declared. */
Module funasr_module(Funasr *funasr, const char *prefix);
/* The defaults of training that both models have. They yield to any that were set before. */
void funasr_defaults(Funasr *funasr, Settings *settings);

/* features.c */

/* Reads `frontend`, `specaug`, `normalize` and their settings. Sets the feature width, and the
 * model's rate and window. */
void funasr_read_features(Funasr *funasr, const Section *top, Settings *settings);
/* Gives an architecture without weights the statistics of its training rows, if it names none. */
bool funasr_measure_features(Funasr *funasr, const Corpus *training, Error *error);
FeatureShape funasr_feature_shape(const Model *model, size_t samples);
void funasr_featurize(const Model *model, const Samples *samples, bool augment, Example *example);
/* The time at which a stacked frame begins. */
double funasr_seconds(const Funasr *funasr, int64_t frame);

/* encoder.c */

typedef struct Frames {
    Tensor *x;
    const Sequences *sequences;
} Frames;

/* Reads the keys NAME and NAME_conf, declares the tensors under NAME and sets the model's width.
 * The caller looks at `freeze` first, if it has one. */
void funasr_declare_encoder(Funasr *funasr, const Section *top, const char *name,
                            const Settings *settings);
/* The examples' features on the device, each after `lead` rows of zeros. All have features. */
Frames funasr_frames(const Funasr *funasr, Graph *g, const Example *const *examples, int count,
                     int lead);
/* [rows, feature width] to [rows, the model's width]. */
Tensor *funasr_encode(const Funasr *funasr, Graph *g, Frames frames);
