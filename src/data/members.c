#include "data/members.h"

#include <string.h>

#include "base/path.h"
#include "data/readers/shards.h"

static const char EXTENSION[] = ".tar";

static bool resolve(Shards *shards, Corpus *corpus, AudioClip *clip, const char *colon,
                    Error *error)
{
    AUTO_FREE char *tar = string_slice(clip->path, colon - clip->path);
    if (!path_exists(tar) || path_exists(clip->path)) {
        return true;
    }
    ShardSet set = {0};
    bool ok = shards_add(shards, tar, &set, error) && shard_index(shards, set.items[0], error);
    if (ok) {
        Shard *shard = &shards->all.items[set.items[0]];
        Utterance wanted = {.written = colon + 1, .shard = NO_SHARD};
        Error absent;
        shard->chosen = true;
        const Member *member = shards_find(shards, &wanted, &absent);
        shard->chosen = false;
        if (member && string_equal(member->place.name, wanted.written)) {
            clip->path = corpus_keep_text(corpus, tar);
            clip->member = member->place;
            clip->member.name = wanted.written;
        }
    }
    free(set.items);
    return ok;
}

bool members_resolve(Corpus *corpus, size_t first, Error *error)
{
    AUTO(shards_free) Shards shards = {0};
    for (size_t i = first; i < corpus->utterances.count; i++) {
        AudioClip *clip = &corpus->utterances.items[i].audio;
        bool settled = clip->member.name || corpus->utterances.items[i].stored;
        const char *mark = settled ? NULL : strstr(clip->path, ".tar:");
        if (mark && !resolve(&shards, corpus, clip, mark + strlen(EXTENSION), error)) {
            return false;
        }
    }
    return true;
}
