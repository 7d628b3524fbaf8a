/* A row of a table or a manifest, whose values are still text. */
#pragma once

#include "data/readers/list.h"

typedef struct Row {
    int line;
    char *values[FIELD_COUNT]; /* as written, or NULL where the row has none */
    const Column *columns;
    bool decimal_comma; /* the list would write 1.234 as 1,234 */
    bool has_shard;
    int shard;
    const Hints *hints; /* the corpus's, or NULL */
} Row;

/* Adds an utterance, or a bad row that says why not. It may change the values, and keeps none. */
void list_add_row(List *list, const Row *row);
