/* An index of the members of tar files. It reads a tar's headers once, and keeps no file open. */
#pragma once

#include "base/string_map.h"
#include "data/corpus.h"

typedef struct Shard {
    const char *path;
    int number; /* the last in its name, or NO_SHARD */
    bool indexed;
    bool chosen; /* only chosen shards are searched */
    bool in_use; /* some list was read from a set that holds it */
} Shard;

typedef struct Member {
    TarMember place;
    int32_t shard;
    int32_t namesake; /* the member before it with the same stem, or -1 */
    bool used;
} Member;

/* Places in Shards.all. */
typedef ARRAY(int32_t) ShardSet;

/* All zeros is empty. */
typedef struct Shards {
    ARRAY(Shard) all;
    ARRAY(Member) members;
    StringMap by_path;
    StringMap by_stem; /* the last member that has it */
    Arena names;
} Shards;

/* The last number in a file's name, or NO_SHARD. */
int shard_number(const char *path);

/* Whether a row with this shard number may be in the shard. */
bool shard_may_hold(const Shard *shard, int number);

/* Puts a tar in a set. It must exist, but is not read yet. */
bool shards_add(Shards *shards, const char *path, ShardSet *set, Error *error);

/* Reads the headers, unless that is done already. A compressed tar is refused. */
bool shard_index(Shards *shards, int32_t shard, Error *error);

/* The member of a chosen shard that a row means, or NULL with the cause. Folders do not count, nor
 * do extensions where they differ, nor the "-sub1" that NeMo adds when it names a member again. */
Member *shards_find(Shards *shards, const Utterance *row, Error *cause);

/* About how much memory the index holds. */
size_t shards_bytes(const Shards *shards);
void shards_free(Shards *shards);
