/* ESPnet's data.json. */
#pragma once

#include "base/arena.h"
#include "base/strings.h"
#include "data/batchset.h"

enum { DATA_JSON_MAX_AXES = 3 };

typedef struct DataInput {
    const char *feat;     /* where it lies, as written */
    const char *filetype; /* "mat" if none is given; not checked here */
    int axes;
    int shape[DATA_JSON_MAX_AXES]; /* frames or samples first; 1 beyond the axes */
} DataInput;

typedef struct DataOutput {
    const int32_t *tokens; /* each above the blank, 0, and below `classes` */
    int token_count;       /* may be 0 */
    int length;            /* as its shape declares, which is what ESPnet batches by */
    int classes;
    const char *text; /* or NULL */
} DataOutput;

typedef struct DataUtterance {
    const char *id;
    const char *speaker;  /* or NULL */
    const char *category; /* or NULL */
    const DataInput *inputs;
    const DataOutput *outputs;
    int input_count;  /* at least 1 */
    int output_count; /* 0 in a set that is only to be decoded */
    int64_t line;     /* where it begins */
} DataUtterance;

/* What the rows' "token" call one id: the first two names that differ, or NULL. */
typedef struct TokenNames {
    const char *names[2];
} TokenNames;

typedef struct DataJson {
    ARRAY(DataUtterance) utterances; /* in the file's order; at least 1 */
    ARRAY(TokenNames) named;         /* by id, up to the last that has a name */
    Arena arena;
} DataJson;

/* Fills an empty `data`, or leaves it empty. Only one utterance at a time is held as JSON. Errors
 * name the file, the line, the utterance and the cause; an id that comes twice is one. */
bool data_json_read(const char *path, DataJson *data, Error *error);
void data_json_free(DataJson *data);
