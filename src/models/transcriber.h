/* A batch's way to its transcripts: the clips that fit the model's window in one pass, and then
 * each longer recording on its own. */
#pragma once

#include "models/model.h"

/* The examples of one pass, of which there is at least one. Each gives the encoder a frame. */
typedef struct ClipBatch {
    const Example *examples;
    Transcript *const *transcripts; /* of each, the first of the model's heads' */
    int count;
} ClipBatch;

typedef struct Transcriber {
    Timing timing; /* that every transcript begins with */
    /* Adds the losses, unless they are NULL, and fills the transcripts. The graph is reset and
     * checked afterwards. */
    bool (*decode)(const Model *model, Graph *g, const ClipBatch *clips, const Loss *losses,
                   Error *error);
    /* Optional. Whether an example that has frames of features gives the encoder any. */
    bool (*is_heard)(const Model *model, const Example *example);

    /* A long recording is cut at quiet places into pieces of at most so many seconds, in constant
     * memory. The family takes each as a clip of the same row. For a model with one head. */
    double piece_seconds;
    /* Optional. In place of that: reads the audio itself, and fills a transcript for each head. */
    bool (*decode_long)(const Model *model, Graph *g, const Example *example,
                        Transcript *transcripts, Error *error);
} Transcriber;

/* Does the work of a Family's `transcribe`. */
bool transcribe_batch(const Transcriber *transcriber, const Model *model, Graph *g,
                      const Example *examples, int count, const Loss *losses,
                      Transcript *transcripts, Error *error);
