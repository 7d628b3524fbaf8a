/* What each --model-module does in its own way. */
#pragma once

#include "models/espnet/espnet.h"

/* The examples of a batch that give the encoder a frame, on their way to transcripts. */
typedef struct Batch {
    const Espnet *espnet;
    Graph *g;
    const Example *examples;
    Transcript *const *transcripts;
    int count;
    Streams encoded;
} Batch;

typedef struct Method {
    /* Declares the parameters behind any front end, with their fills, and the losses. It sets
     * `espnet->encoder` even if the arguments' reader fails. */
    void (*declare)(Espnet *espnet, const Blueprint *blueprint);
    /* Optional. Frees what `espnet->own` points to, if it is not NULL, but not that itself. */
    void (*close)(Espnet *espnet);
    /* Optional. For --enc-init and --dec-init: a tensor's name in a model of one encoder and one
     * voice, or NULL if that has none like it. Several may share one. The caller frees it. */
    char *(*plain_name)(const Espnet *espnet, const char *name);

    /* For an example whose labels fit. */
    void (*count)(const Espnet *espnet, Example *example);
    /* Optional. As the Family's. */
    void (*settle_counts)(const Espnet *espnet, double *counts);
    Streams (*encode)(const Espnet *espnet, Graph *g, const Streams *features, Pictures *pictures);
    /* Of those examples that have labels. */
    void (*add_losses)(const Espnet *espnet, Graph *g, const Streams *encoded,
                       const Example *examples, const Loss *losses);
    /* Optional. Appends to either list that is not NULL, for one example. */
    void (*draw)(const Espnet *espnet, Graph *g, const Streams *encoded, const Example *example,
                 Pictures *attention, Pictures *ctc);

    /* Fills `espnet->search`, which is all zeros, and names the model's head. */
    bool (*open_search)(Espnet *espnet, const Settings *settings, Error *error);
    bool (*decode)(const Batch *batch, Error *error);
} Method;

extern const Method HYBRID_METHOD; /* CTC beside an attention decoder */
extern const Method MIXTURE_METHOD;
extern const Method MULTI_ENCODER_METHOD;
extern const Method MASK_CTC_METHOD;
extern const Method TRANSDUCER_METHOD;
