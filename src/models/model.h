/* The one interface behind which the model families stand. Adding a family means a folder here
 * and a line in families.def, as docs/extending.md tells. */
#pragma once

#include "data/dataset.h"
#include "formats/json.h"
#include "formats/tensor_file.h"
#include "models/example.h"
#include "models/transcript.h"
#include "ops/losses.h"
#include "settings/settings.h"
#include "tensor/parameters.h"

/* One term of the objective: `share` times its sum over its count, in the global batch. */
typedef struct LossKind {
    const char *name;
    double share;
    bool gauge; /* it is no loss but a figure to report under its bare name, and has no share */
} LossKind;

enum { MAX_HEADS = 2 };

/* A tensor that the peer's files hold besides the parameters. */
typedef struct Companion {
    StoredTensor stored;   /* f32 or i64 */
    void *values;          /* on the host */
    const Parameter *twin; /* or the parameter that it is another name for */
    const Tensor *counted; /* for batch norm's counter: the weight whose training it counts */
} Companion;

/* Tokens that the vocabulary has gained since the weights were stored. */
typedef struct Growth {
    int at; /* the number of the first */
    int count;
} Growth;

/* What LoRA trained, from a checkpoint that keeps it apart from the weights. */
typedef struct Changes {
    TensorFile *tensors; /* NULL if the model has none */
    int rank;
    double alpha;
    bool resumed; /* they go on training; otherwise they are merged as the weights are read */
} Changes;

/* A family's own struct begins with this one. */
typedef struct Model {
    const struct Family *family;
    char *path;        /* where it was opened from */
    char *text_folder; /* where its tokenizer lies */
    Parameters parameters;
    TensorFile *weights;         /* NULL for an architecture without weights */
    const char *optional_prefix; /* a start that the tensors' names in the file may lack */
    ARRAY(Companion) companions;
    Growth growth;
    Changes changes;
    bool saves_apart; /* under LoRA, `save` writes zeros for what trains */

    int sample_rate;
    size_t window_samples; /* the most that one pass hears */
    LossKind losses[MAX_LOSSES];
    int loss_count;

    /* The heads that `transcribe` decodes, by their --decoder names. The first is the model's word.
     * Where there are several, each has a loss of the same name. */
    const char *heads[MAX_HEADS];
    int head_count;

    int width;           /* of the encoder, which the Noam schedule scales by */
    bool warms_from_one; /* the warm-up is (s + 1) / (W + 1) of the rate, rather than s / W */
    bool noam_leads;     /* Noam's rate for the update after s others is that of step s + 1 */
    bool heeds_hints;    /* what it learns or writes depends on a row's hints */
    bool prefers_mer;    /* to WER, for picking the best on Chinese or Japanese text */
    bool hears_channels; /* each apart, so `fetch` reads all rows */
    bool parts_voices;   /* each of its transcripts has a second */
    bool trim_silence;
    int64_t passes; /* the training passes that have moved its statistics since it was opened */
} Model;

/* A family's own struct begins with this one. */
typedef struct Listener {
    /* Takes more samples, and appends any text that they settle, which is never taken back. */
    bool (*hear)(struct Listener *listener, const float *samples, size_t count, bool last,
                 Buffer *text, Error *error);
    void (*close)(struct Listener *listener);
} Listener;

/* The caller frees both. */
typedef struct ShortName {
    char *place;  /* a path or a hub name; NULL if the model cannot be fetched */
    char *advice; /* how else to get it */
} ShortName;

typedef struct FeatureShape {
    int frames;
    int bins;     /* all the floats of a frame */
    int channels; /* these two as in an Example, at the most that an admitted row has */
    int other_frames[MAX_INPUTS - 1];
    size_t other_floats; /* of those inputs together */
} FeatureShape;

typedef struct Family {
    const char *name;
    /* Which of the option table's `by_family` options it honours, as "a|b". The others are refused.
     */
    const char *options;
    size_t size;  /* of its own struct */
    Model traits; /* what its Model starts as */

    /* Optional. The files of a hub repository that it needs; none if the model is another's. */
    void (*choose_files)(const char *repository, const Strings *available, Strings *wanted);
    /* Optional. Whether the name is a short one that the peer gives a published model. */
    bool (*knows_name)(const char *name, ShortName *meaning);
    bool (*recognises)(const char *path);

    /* Reads all but the weights' values, declares the parameters, and completes the Model. Refuses
     * settings that the model cannot honour, and gives the others any defaults of its own. */
    bool (*open)(Model *model, const char *path, Settings *settings, Error *error);
    /* Optional. Frees what the family added to the Model, however far `open` came. */
    void (*close)(Model *model);
    /* Writes the family's own format into an empty folder. A model that is not loaded passes its
     * weights from file to file. */
    bool (*save)(const Model *model, const char *folder, Error *error);
    /* Optional. What `stapes export` can write, up to an entry without a name. */
    const struct ExportFormat *exports;
    void (*describe)(const Model *model, json_object *facts);

    /* Judges a row before any work starts, and takes note of what a training row needs. */
    Verdict (*admit)(Model *model, const Utterance *utterance, Admission *admission, Error *cause);
    /* Optional. Judges as a whole the training rows that it admitted since it last did. */
    bool (*admit_set)(Model *model, Error *error);
    /* Optional. Fits the loaded model, and the settings that are still open, to the rows that it
     * admitted. `training` is all of them, or a fair sample. */
    bool (*adapt)(Model *model, Graph *g, const Corpus *training, Settings *settings, Error *error);

    /* What `featurize` makes of so many samples. */
    FeatureShape (*feature_shape)(const Model *model, size_t samples);
    /* These two fill an example, on many threads at once. Labels that do not fit count for
     * nothing. */
    void (*label)(const Model *model, Example *example);
    void (*featurize)(const Model *model, const Samples *samples, bool augment, Example *example);
    /* Optional. In place of `featurize`, for a stored row; it also sets the seconds. */
    bool (*fetch)(const Model *model, bool augment, Example *example, Error *error);
    /* Optional. What a row's own tokens spell, or NULL if it has none of the model's. */
    char *(*reference)(const Model *model, const Utterance *utterance);
    /* Optional. The shapes by which a regimen's batches are made. */
    BatchItem (*batch_item)(const Model *model, const Utterance *utterance);
    /* Optional. Turns the sums of the examples' counts into the denominators. */
    void (*settle_counts)(const Model *model, double *counts);

    /* Optional. For --pack. */
    const struct Packer *packer;

    /* Runs the forward pass and the losses, one for each of the model's kinds. */
    void (*add_losses)(const Model *model, Graph *g, const Example *examples, int count,
                       const Loss *losses);
    /* Fills `transcripts`, [count, head_count]. With `losses`, also adds those of the examples that
     * have labels. */
    bool (*transcribe)(const Model *model, Graph *g, const Example *examples, int count,
                       const Loss *losses, Transcript *transcripts, Error *error);

    /* Optional. Starts to transcribe one recording as it arrives. The graph is the listener's until
     * that is closed. */
    Listener *(*listen)(const Model *model, Graph *g, Error *error);
} Family;

extern const Family *const FAMILIES[];
extern const size_t FAMILY_COUNT;

/* Whether it lists the option, which is named without its dashes. */
bool family_takes(const Family *family, const char *option);

/* Opens a hub name, a model's folder or file, a checkpoint, ours or MindSpeed-MM's, or a run
 * folder, and checks the names and shapes of its tensors. */
Model *model_open(const char *name, Settings *settings, Error *error);
void model_close(Model *model);

/* Whether the run's --base is an architecture. One that resumes has weights, but must have the
 * defaults that it began with. */
bool model_began_untrained(const Model *model, const Settings *settings);

/* Fails if the weights alone are more than the device has. */
bool model_check_size(const Model *model, const Device *device, Error *error);

/* Puts the weights on the graph's device; an architecture gets new ones from the seed. */
bool model_load(Model *model, Graph *g, uint64_t seed, Error *error);

/* Tells one set of starting weights from another, wherever they are stored. */
bool model_checksum(const Model *model, uint32_t *checksum, Error *error);

/* The rules by which the model judges rows, with the limits in the settings if `training`. Without
 * a model, only those limits hold. */
RowRules model_row_rules(Model *model, const Settings *settings, bool training);
/* Fails if the model cannot be trained on the rows that those rules have judged since the last
 * call. */
bool model_admit_set(Model *model, Error *error);

/* The family's `adapt`, if it has one. */
bool model_adapt(Model *model, Graph *g, const Corpus *training, Settings *settings, Error *error);

/* Reads lists and lets the model judge their rows, by the limits in the settings if `training`. */
bool model_read_dataset(Model *model, const Settings *settings, char *const *lists,
                        size_t list_count, bool training, Dataset *dataset, Error *error);

/* The text that a transcript is scored against, or NULL if the row has none. The caller frees it.
 */
char *model_reference(const Model *model, const Utterance *utterance);

/* These take, for each kind of loss, the sum of the examples' counts. A mean is
 * NaN if nothing was counted. */
void model_denominators(const Model *model, const double *counts, double *denominators);
void model_means(const Model *model, const double *sums, const double *counts, double *means);
/* NaN if a mean that has a share is. */
double model_objective(const Model *model, const double *means);

/* The file in a saved model's folder that states its step and scores. */
#define MODEL_RECORD "stapes.json"
