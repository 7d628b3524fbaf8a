/* ESPnet's batches. They are made once, from the shapes alone, and an epoch only reorders them.
 * These are the batches of its make_batchset, ties and order included, except that:
 * - the repeats that fill a last short batch, which it draws at random, are drawn from `key` here;
 * - where a category's first batch by frames is below the minimum, it takes in the next utterances.
 *   ESPnet loses that batch. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/memory.h"

typedef struct BatchItem {
    const char *name;
    const char *category; /* never mixed in a batch; NULL is one too */
    int frames;           /* the first input's shape */
    int features;
    int tokens; /* the first output's */
    int classes;
    int other_tokens; /* the most of any further output, which count only by seq */
} BatchItem;

/* Automatic means the first of the others that has a limit. */
typedef enum BatchCount { COUNT_AUTO, COUNT_SEQ, COUNT_BIN, COUNT_FRAME } BatchCount;

/* A limit of 0 is no limit. */
typedef struct BatchRules {
    BatchCount count;
    /* By seq: the size is divided by 1 more than the times that a batch's first utterance holds
     * either of these lengths. */
    int64_t size;
    int64_t max_length_in;
    int64_t max_length_out;
    /* By bin: count * (latest frames * features + most tokens * classes) */
    int64_t bins;
    /* By frame: count * most frames, count * most tokens, and their sum */
    int64_t frames_in;
    int64_t frames_out;
    int64_t frames_in_out;

    int64_t min_size;     /* which wins over the limits */
    int64_t most_batches; /* --minibatches */
    bool shortest_first;  /* of the batches; within one, the longest still leads */
    uint64_t key;
} BatchRules;

typedef ARRAY(size_t) ItemIndices;
typedef ARRAY(ItemIndices) BatchSet;

/* Fills an empty set, with the categories in the order of their first items. Errors name the flag,
 * and the utterance if one is to blame; they leave the set empty. */
bool batchset_make(const BatchRules *rules, const BatchItem *items, size_t count, BatchSet *set,
                   Error *error);
void batchset_free(BatchSet *set);
