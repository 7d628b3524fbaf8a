/* What FunASR's models share: the folder, the features and the encoder. */
#pragma once

#include "models/export.h"
#include "models/frames.h"
#include "models/layers.h"
#include "models/model.h"
#include "models/section.h"

#define FUNASR_CONFIG "config.yaml"
#define FUNASR_PATHS "configuration.json"
#define FUNASR_WEIGHTS "model.pt"
#define FUNASR_MVN "am.mvn"
#define FUNASR_MVN_KEY "frontend_conf.cmvn_file"

/* Each model's own struct begins with this one. */
typedef struct Funasr {
    Model model;
    json_object *config; /* config.yaml, with configuration.json's paths in place */
    struct FunasrFolder *folder;
    struct FunasrFeatures *features;
    struct Sanm *encoder;
    int feature_width; /* of a stacked frame */
} Funasr;

/* folder.c */

extern const ExportFormat FUNASR_EXPORTS[];

/* Whether the path is a folder, weights in one, or an architecture's YAML, whose `model` is this
 * class. */
bool funasr_is(const char *path, const char *class_name);

/* Reads the configuration and opens any weights, and sets the model's `path` and `text_folder`. */
bool funasr_open(Funasr *funasr, const char *path, const Settings *settings, Error *error);
/* Frees all that the functions of this header made. */
void funasr_close(Funasr *funasr);
/* The file or folder that a key names, as FunASR finds it; NULL if the key has no value. The
 * caller frees it. */
char *funasr_path(const Funasr *funasr, const Section *section, const char *key);
/* Accepts the keys at the top that only FunASR's own trainer reads. */
void funasr_pass_trainer_keys(const Section *top, const Settings *settings);
/* Makes a saved folder's configuration point a key, such as "tokenizer_conf.bpemodel", at a file or
 * folder of its own, or at nothing if the name is NULL. The model's `save` writes that. */
void funasr_keep_path(Funasr *funasr, const char *key, const char *name);
/* Writes config.yaml, configuration.json, model.pt, any am.mvn, and those of the small files that
 * the opened folder named for which funasr_keep_path was not called. */
bool funasr_save(const Funasr *funasr, const char *folder, Error *error);

/* defaults.c */

/* 30 s, or --maxdur if that is longer. */
void funasr_set_window(Funasr *funasr, const Settings *settings);
/* The defaults of training that both models have. They yield to any that were set before. */
void funasr_defaults(Funasr *funasr, Settings *settings);

/* published.c */

void funasr_choose_files(const char *repository, const Strings *available, Strings *wanted);
bool funasr_knows_name(const char *name, ShortName *meaning);

/* features.c */

/* Reads `frontend`, `specaug`, `normalize` and their settings. Sets the feature width, and the
 * model's rate and window. */
void funasr_read_features(Funasr *funasr, const Section *top, Settings *settings);
/* Gives an architecture without weights the statistics of its training rows, if it names none. */
bool funasr_measure_features(Funasr *funasr, const Corpus *training, Error *error);
bool funasr_save_statistics(const Funasr *funasr, const char *folder, Error *error);
void funasr_free_features(Funasr *funasr);
FeatureShape funasr_feature_shape(const Model *model, size_t samples);
void funasr_featurize(const Model *model, const Samples *samples, bool augment, Example *example);
/* The time at which a stacked frame begins. */
double funasr_seconds(const Funasr *funasr, int64_t frame);

/* encoder.c */

/* Reads the keys NAME and NAME_conf, declares the tensors under NAME and sets the model's width.
 * The caller looks at `freeze` first, if it has one. */
void funasr_declare_encoder(Funasr *funasr, const Section *top, const char *name,
                            const Settings *settings);
void funasr_free_encoder(Funasr *funasr);
/* [rows, feature width] to [rows, the model's width]. */
Tensor *funasr_encode(const Funasr *funasr, Graph *g, Frames frames);
