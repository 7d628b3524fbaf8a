/* One checkpoint: a model folder in the family's own format, with the moments, the run's state
 * and a manifest of checksums beside it. docs/formats.md describes the files. Under LoRA the
 * model is as lora_save writes it, and a run's checkpoints share its frozen part by hard links. */
#pragma once

#include "models/model.h"
#include "train/optimizer.h"
#include "train/state.h"

/* The name of a folder that is not whole, beside the place that it is meant for. The names of files
 * on their way into it begin so too. */
#define PARTIAL_FOLDER ".partial"

#define CHECKPOINT_STATE "state.json"

/* Collective. The checkpoint appears at `folder` whole or not at all, and replaces one that is
 * there. Rank 0 writes the model, and each rank its share of the moments, if the state has any. */
bool checkpoint_save(const char *folder, Graph *g, const Model *model, const Optimizer *optimizer,
                     const RunState *state, Error *error);

typedef enum Soundness { CHECKPOINT_SOUND, CHECKPOINT_DAMAGED, CHECKPOINT_TOO_NEW } Soundness;

/* Checks every file, and reads the state into an empty one, which must then be freed. */
Soundness checkpoint_read(const char *folder, RunState *state, Error *cause);

/* Appends the names of its files, without any that the user has put there. */
bool checkpoint_list(const char *folder, Strings *names, Error *error);

/* The weights load through model_open, like any model's. */
bool checkpoint_load_moments(const char *folder, const RunState *state, Optimizer *optimizer,
                             Error *error);

/* Makes `to` a copy of the checkpoint's model alone, merged, atomically, unless it is one already.
 * Other files in `to` stay. A damaged checkpoint gets a notice, and is not copied. */
bool checkpoint_publish(const char *folder, const char *to, Error *error);
