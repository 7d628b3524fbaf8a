/* What the parts of the NeMo family share. Each part reads its own sections of the configuration,
 * and declares its parameters as it goes. */
#pragma once

#include "audio/augment.h"
#include "audio/front_end.h"
#include "formats/nemo_archive.h"
#include "models/coverage.h"
#include "models/ctc_head.h"
#include "models/layers.h"
#include "models/model.h"
#include "models/section.h"
#include "models/words.h"
#include "nn/jasper.h"
#include "nn/subsampling.h"
#include "nn/transducer.h"
#include "text/vocabulary.h"

/* Far above any published model, and low enough that no product of two overflows an int. */
enum { MAX_WIDTH = 1 << 14, MAX_LAYERS = 1 << 10 };

/* One of the attention contexts that training draws from. */
typedef struct Context {
    Reach reach;
    double chance;
} Context;

typedef struct Encoder {
    Jasper jasper; /* without blocks, the encoder is a Conformer */
    Subsampling subsampling;
    Conformer conformer;
    Linear projection;       /* absent without a weight */
    ARRAY(Context) contexts; /* decoding takes the first */
    int width;               /* of its output */
    int factor;              /* features to a frame */
} Encoder;

/* How NeMo turns the utterances' losses into the batch's. */
typedef enum Reduction {
    REDUCE_MEAN_BATCH,  /* their mean */
    REDUCE_MEAN_VOLUME, /* their sum, over the number of labels */
    REDUCE_MEAN,        /* the mean of each over its own number of labels */
} Reduction;

typedef struct Head {
    bool present;
    int loss; /* its place among the model's losses */
    Reduction reduction;
} Head;

typedef struct Nemo {
    Model model;
    NemoArchive archive; /* its weights have moved to the model */
    bool subword;

    FrontEndSettings features;
    FrontEnd *front_end;
    SpecAugment masks;

    Vocabulary *vocabulary; /* NULL only to describe an architecture that names none */
    bool vocabulary_replaced;
    Buffer punctuation; /* the marks that lose the space before them */
    int blank;

    Encoder encoder;

    Head ctc;
    CtcHead ctc_head;

    Head rnnt;
    Transducer transducer;
    TransducerRules rules;
    double plain_chance; /* of a step on which a model with durations trains without them */
    int most_tokens;     /* that decoding emits at one frame */

    Coverage coverage;
} Nemo;

/* family.c */

/* Refuses a section whose `_target_` is none of the classes in "a|b"; otherwise gives its place. */
int nemo_class(const Section *section, const char *classes);
/* A section's `init_mode`, which matters only if its tensors are `fresh`. */
Initialiser nemo_initialiser(const Section *section, bool fresh);

/* published.c */

bool nemo_recognises(const char *path);
void nemo_choose_files(const char *repository, const Strings *available, Strings *wanted);
bool nemo_knows_name(const char *name, ShortName *meaning);

/* features.c */

void nemo_read_features(Nemo *nemo, const Section *top, Settings *settings);
/* Makes the front end from the stored window and filters. */
bool nemo_open_front_end(Nemo *nemo, Error *error);
FeatureShape nemo_feature_shape(const Model *model, size_t samples);
void nemo_featurize(const Model *model, const Samples *samples, bool augment, Example *example);

/* tokenizer.c */

/* Reads the vocabulary, and replaces or extends it as the settings ask. */
bool nemo_open_vocabulary(Nemo *nemo, const Settings *settings, Error *error);
/* The caller frees the text. */
char *nemo_text(const Nemo *nemo, const int32_t *tokens, size_t count);

/* conformer.c, jasper.c and context.c */

void nemo_declare_conformer(Nemo *nemo, const Section *section, const Settings *settings);
void nemo_declare_jasper(Nemo *nemo, const Section *section, const Settings *settings);
void nemo_read_contexts(Encoder *encoder, const Section *section, bool local,
                        const Settings *settings);
/* The step's context in training, and otherwise the first. */
Reach nemo_context(const Encoder *encoder, const Graph *g);

/* encoder.c */

void encoder_free(Encoder *encoder);
/* The frames that so many of features give. */
int encoder_length(const Encoder *encoder, int features);
/* The time at which a frame begins. */
double nemo_seconds(const Nemo *nemo, int64_t frame);
/* Every example has features. */
Frames nemo_encode(const Nemo *nemo, Graph *g, const Example *examples, int count);
/* What follows a Conformer's subsampling. `cache` is NULL outside a stream. */
Tensor *nemo_encode_frames(const Encoder *encoder, Graph *g, Frames frames, ConformerCache *cache);

/* heads.c */

void nemo_declare_heads(Nemo *nemo, const Section *top, Settings *settings);

/* training.c */

Verdict nemo_admit(Model *model, const Utterance *utterance, Admission *admission, Error *cause);
bool nemo_admit_set(Model *model, Error *error);
bool nemo_adapt(Model *model, Graph *g, const Corpus *training, Settings *settings, Error *error);
void nemo_label(const Model *model, Example *example);
void nemo_add_losses(const Model *model, Graph *g, const Example *examples, int count,
                     const Loss *losses);
/* The losses of those examples whose labels fit. Example i is sequence i of the frames. */
void nemo_score(const Nemo *nemo, Graph *g, Frames frames, const Example *examples,
                const Loss *losses);

/* decode.c */

/* A greedy search with one head, which can be fed frames piece by piece. */
typedef struct Search {
    const Nemo *nemo;
    Graph *g;
    bool ctc;
    int count;
    Walk *walks;
    int64_t *ends; /* the frames that each has been fed */
    Predictions predictions;
} Search;

Search search_start(const Nemo *nemo, Graph *g, const char *head, int count);
void search_feed(Search *search, Frames frames);
void search_free(Search *search);

bool nemo_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                     const Loss *losses, Transcript *transcripts, Error *error);

/* long_audio.c */

/* Reads the audio of an example that has no features, and fills a transcript for each head. */
bool nemo_transcribe_long(const Model *model, Graph *g, const Example *example,
                          Transcript *transcripts, Error *error);

/* text.c */

/* All zeros is one that has been given nothing. Append to its tokens, and free them at the end. */
typedef struct Speller {
    Tokens tokens;
    size_t told; /* the bytes of their text that have been handed on */
    bool begun;  /* any have been */
} Speller;

/* Appends the text that no later token can change. The parts add up to nemo_text's, trimmed. */
void speller_tell(Speller *speller, const Nemo *nemo, bool last, Buffer *out);

WordSource nemo_word_source(const Nemo *nemo);
/* Fills the transcript of a recording of so many seconds with segments that end at pauses. */
void nemo_write_long(const Nemo *nemo, const Walk *walk, double seconds, Transcript *transcript);

/* stream.c */

/* The encoder of a model that streams, with what it remembers. */
typedef struct FrameStream {
    const Nemo *nemo;
    Graph *g;
    FeatureStream *front_end;
    Samples features; /* those from number `origin` on */
    int64_t origin;
    ConformerCache cache;
} FrameStream;

FrameStream frame_stream_new(const Nemo *nemo, Graph *g);
/* Feeds each search the frames that these samples settle, and resets the graph. */
void frame_stream_push(FrameStream *stream, const float *samples, size_t count, bool last,
                       Search *searches, int search_count);
void frame_stream_free(FrameStream *stream);

/* False, with the reason, for a model that cannot transcribe a stream. */
bool nemo_streams(const Nemo *nemo, Error *why_not);
Listener *nemo_listen(const Model *model, Graph *g, Error *error);
