/* A fixture's model on a back end, set up as the trainer does it, with its clips loaded. */
#pragma once

#include "models/nemo/nemo.h"
#include "models/whisper/whisper.h"
#include "support/support.h"
#include "train/step.h"

#define WHISPER_FIXTURES FIXTURES "/whisper"
#define WHISPER_MODEL WHISPER_FIXTURES "/model"
#define NEMO_FIXTURES FIXTURES "/nemo"

/* The test's state is the back end's name. */
#define ON(back_end, test) \
    ((struct CMUnitTest){#test " on " back_end, test, .initial_state = (back_end)})
#define ON_BOTH_BACK_ENDS(test) ON("reference", test), ON("cpu", test)

enum { CLIPS = 6 }; /* Whisper's; no list has more */

typedef struct Rig {
    Settings settings;
    Device *device;
    Kernels kernels; /* the back end's own, for a test that puts a spy in their place */
    Graph *g;
    Model *model;
    const Whisper *whisper; /* one of these two is the same model */
    const Nemo *nemo;
    Optimizer *optimizer;
    Dataset dataset;
    Example examples[CLIPS];
    int count;
    json_object *expected; /* the peer's outputs */
} Rig;

/* `options` are those of `train`, as in "language=de freeze=encoder". Close the rig even if this
 * fails. */
bool rig_try(Rig *rig, const char *back_end, const char *model, const char *options, Error *error);
void rig_open(Rig *rig, const char *back_end, const char *model, const char *options);
/* Any model and list, with nothing expected. */
void rig_open_on(Rig *rig, const char *back_end, const char *model, const char *list,
                 const char *options);
/* `kind` and `clips` are the stems of a model and a manifest among the NeMo fixtures. */
void rig_open_nemo(Rig *rig, const char *back_end, const char *kind, const char *clips,
                   const char *options);
void rig_close(Rig *rig);

/* A step on all the clips, at a rate of zero and without clipping. */
StepJob rig_job(Rig *rig);
StepResult rig_step(StepJob job);
/* Takes away the first clip's labels. Validation must still transcribe it, and add no loss for it.
 */
void rig_assert_labels_are_optional(Rig *rig);

/* Saves the last step's gradients under a scratch name, and returns the path. They are the first
 * moments, because a rig's first beta is 0 unless its options say otherwise. */
const char *rig_save_gradients(const Rig *rig, const char *name);

/* A tensor of a file, in the peer's layout; NULL if there is none. The caller frees it. */
float *read_values(const char *path, const char *name);
float *read_gradient(const char *path, const Parameter *parameter);
double norm_of(const float *values, size_t count);
/* The caller frees the values. */
float *download(Graph *g, const Tensor *x);

/* A scratch copy of the fixture's Whisper. */
const char *model_copy(const char *name);
/* Sets the members that the JSON object `changes` has, in one of a folder's files. */
void model_edit(const char *folder, const char *file, const char *changes);
/* A scratch copy whose generation config is that of an English-only model. */
const char *english_only_model(void);

double real_at(json_object *object, const char *key);
