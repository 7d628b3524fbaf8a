/* Points the rows of NeMo's tarred sets at their members. */
#pragma once

#include "data/readers/list.h"
#include "data/readers/shards.h"

/* Serves all the lists of one corpus. It starts with only its reading. */
typedef struct Tarred {
    const Reading *reading;
    Shards shards;
    ShardSet given;  /* by --tars */
    ShardSet named;  /* in place of a list, whose other rows are then left out */
    ShardSet beside; /* the last list */
    char *folder;    /* of those beside it */
} Tarred;

/* Replaces one of the sets above. */
bool tarred_set(Tarred *tarred, ShardSet *set, const Strings *tars, Error *error);

/* Looks at the utterances from `first` on, which are one list's. Unless they are plain files, each
 * is given its member or becomes a bad row. Fails if a shard is missing or cannot be read. */
bool tarred_resolve(Tarred *tarred, Corpus *corpus, size_t first, Error *error);

/* Counts, in a notice, the members that no row uses. */
void tarred_notice_unused(const Tarred *tarred);

void tarred_free(Tarred *tarred);
