/* What the files of the ESPnet family share. */
#pragma once

#include "audio/features.h"
#include "models/ctc_head.h"
#include "models/espnet/family.h"
#include "models/espnet/network.h"

enum { BLANK = 0, ABSENT = -1 };

typedef enum Design { DESIGN_RNN, DESIGN_TRANSFORMER, DESIGN_CONFORMER } Design;

/* Places among the model's losses, or ABSENT. The last two are only measured. */
typedef struct Terms {
    int ctc;
    int attention;
    int intermediate;
    int smoothing;
    int accuracy;
    int ctc_errors;
} Terms;

typedef struct Espnet {
    Model model;
    json_object *arguments; /* the third item of model.json, with every key */
    Design design;
    const struct Method *method;
    void *own; /* the method's, from `allocate` */

    int input_count;             /* --num-encs */
    int input_sizes[MAX_INPUTS]; /* the features of a frame, or the bins of a spectrum */
    bool takes_spectra;          /* --use-frontend */
    int voices;                  /* --num-spkrs */
    int classes;

    Strings tokens;          /* ESPnet's char_list */
    struct Speller *speller; /* text.c's */
    struct Hearing *hearing; /* features.c's */
    struct Search *search;   /* decode.c's */

    struct ArrayFrontEnd *front_end; /* inputs.c's */

    SpeechEncoder *encoder; /* of several, the first */
    TextDecoder *decoder;   /* NULL in a Transformer or Conformer that has only CTC */
    CtcHead ctc;            /* likewise without a weight if it has only attention */

    Terms terms;
    float smoothing;    /* of a Transformer's targets, evenly */
    bool per_token;     /* its attention loss is a mean over tokens, and not over utterances */
    float *unigram;     /* [classes], or NULL: how many training rows have each */
    size_t unalignable; /* training rows with too few frames for CTC */
} Espnet;

/* family.c */

/* Opens a recogniser's weights under today's names, whichever version of ESPnet saved them. */
TensorFile *espnet_open_weights(const char *path, Error *error);

/* text.c: texts to tokens and back. */

/* Opens the dictionary, and prepares to spell with it. */
bool espnet_open_text(Espnet *espnet, const Settings *settings, Error *error);
void espnet_close_text(Espnet *espnet);
/* Appends a row's tokens: those of its data.json, or else its text's. Any thread may call it. */
void espnet_voice_tokens(const Espnet *espnet, const Utterance *utterance, int voice,
                         Tokens *tokens);
/* The part of espnet_admit_row that judges the text, and notes what the dictionary lacks. */
Verdict espnet_admit_text(Espnet *espnet, const Utterance *utterance, Admission *admission,
                          Error *cause);
/* Warns of what it has noted in training rows since the last call. */
void espnet_report_texts(Espnet *espnet);
/* Whether a row has an output for each voice, with tokens of the model's dictionary. */
bool espnet_check_outputs(const Espnet *espnet, const Utterance *utterance, Error *error);
/* As the references are written. The caller frees it. */
char *espnet_text_of(const Espnet *espnet, const int32_t *tokens, size_t count);
char *espnet_reference(const Model *model, const Utterance *utterance);
bool espnet_writes_spaces(const Espnet *espnet);

/* hearing.c, features.c and shapes.c: rows to features. */

/* Sets `input_sizes` for a new model, and the model's rate and window. `folder` holds its
 * model.json, and is NULL for a new one. */
bool espnet_open_hearing(Espnet *espnet, const char *folder, Settings *settings, Error *error);
void espnet_close_hearing(Espnet *espnet);
/* Whether a row's input and text are of a kind that the model can take. */
Verdict espnet_admit_row(Espnet *espnet, const Utterance *utterance, Admission *admission,
                         Error *cause);
/* Gathers the statistics of a new model that makes its own features. */
bool espnet_adapt_hearing(Espnet *espnet, const Corpus *training, const Settings *settings,
                          Error *error);
/* For a new model that borrows from the encoder in `folder`: says how their features differ. */
void espnet_compare_hearing(const Espnet *espnet, const char *lender, const char *folder);
/* Says what augmentation `stapes train` has on these rows, and refuses a flag that gives none. */
bool espnet_review_augmentation(const Espnet *espnet, const Corpus *training,
                                const Settings *settings, Error *error);
/* What each encoder gets of a row, as the steps take it. All zeros is empty. */
typedef struct Inputs {
    Features of[MAX_INPUTS];
} Inputs;

void inputs_free(Inputs *inputs);
/* Reads them whole. The caller frees them even after a failure. */
bool espnet_read_inputs(const Espnet *espnet, const Utterance *utterance, Inputs *inputs,
                        Error *error);
/* Copies sound from the first input's sample `begin` to a quiet place within so many seconds. */
Inputs espnet_cut_piece(const Inputs *whole, size_t begin, int seconds);
/* Passes inputs, which it uses up, through the steps into the example's features. */
bool espnet_process_inputs(const Espnet *espnet, Inputs *inputs, bool augment, Example *example,
                           Error *error);
/* Writes what espnet_open_hearing will need, and names it in `arguments`, a copy for model.json. */
bool espnet_save_hearing(const Espnet *espnet, const char *folder, json_object *arguments,
                         Error *error);
/* These are the Family's. The features are those before the `subsample` option's first factor. */
FeatureShape espnet_feature_shape(const Model *model, size_t samples);
void espnet_featurize(const Model *model, const Samples *samples, bool augment, Example *example);
bool espnet_fetch(const Model *model, bool augment, Example *example, Error *error);
BatchItem espnet_batch_item(const Model *model, const Utterance *utterance);

/* fills.c and transfer.c: the weights that a new model begins with. */

/* Gives each parameter the fill of ESPnet's initialisation. */
void espnet_choose_fills(Espnet *espnet, const Section *arguments);
/* After that: another fill for the parameters whose names match the shell pattern, as in
 * "dec.decoder.*.bias_*". */
void espnet_fill(Espnet *espnet, const char *pattern, Fill fill, double scale);
/* --freeze-mods */
bool espnet_freeze(Espnet *espnet, Error *error);
/* Compares a new model with those that it takes weights from, where they have a model.json. */
bool espnet_check_lenders(const Espnet *espnet, Error *error);
/* --enc-init and --dec-init, into a loaded model. */
bool espnet_borrow_weights(Espnet *espnet, Error *error);

/* inputs.c */

/* Declares any front end, and sets the size of what the first encoder takes. */
void espnet_declare_inputs(Espnet *espnet, Blueprint *blueprint);
void espnet_close_inputs(Espnet *espnet);
/* One stream for each encoder, or for each voice that a beamformer has parted. */
Streams espnet_inputs(const Espnet *espnet, Graph *g, const Example *examples, int count);

/* training.c */

Verdict espnet_admit(Model *model, const Utterance *utterance, Admission *admission, Error *cause);
bool espnet_admit_set(Model *model, Error *error);
void espnet_label(const Model *model, Example *example);
void espnet_settle_counts(const Model *model, double *counts);
/* Every example must give the encoder a frame. */
Streams espnet_encode(const Espnet *espnet, Graph *g, const Example *examples, int count,
                      Pictures *pictures);
void espnet_add_losses(const Model *model, Graph *g, const Example *examples, int count,
                       const Loss *losses);

/* decode.c */

/* Once the network is declared: sets the model's heads, and reads any language model. */
bool espnet_open_search(Espnet *espnet, const Settings *settings, Error *error);
void espnet_close_search(Espnet *espnet);
bool espnet_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                       const Loss *losses, Transcript *transcripts, Error *error);
