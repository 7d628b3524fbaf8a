/* Which rows of a tensor belong to which utterance. A batch has no padding: it is its utterances'
 * rows end to end, with one of these. */
#pragma once

#include "tensor/graph.h"

typedef struct Sequences {
    int count;
    int rows;    /* one past the last row of any sequence */
    bool packed; /* end to end from row 0, in order */
    const int32_t *starts;
    const int32_t *lengths;
    const uint64_t *keys; /* each utterance's random key */
    Spans spans;          /* the same on the device */
} Sequences;

/* These copy their arguments, and last until the graph is reset. `keys` may be NULL where
 * nothing is drawn. */
const Sequences *sequences_new(Graph *g, int count, const int32_t *lengths, const uint64_t *keys);
const Sequences *sequences_equal(Graph *g, int count, int length, const uint64_t *keys);
/* Sequences that lie anywhere, as in a cache. */
const Sequences *sequences_at(Graph *g, int count, const int32_t *starts, const int32_t *lengths);

/* The position of each row in its sequence; or, if `whole` is not NULL, in the longer one there
 * that it is the end of. The caller frees them. */
int32_t *row_positions(const Sequences *sequences, const Sequences *whole);
