#include "data/readers/shards.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/path.h"
#include "data/readers/audio_names.h"

typedef enum Fit { FIT_NONE, FIT_STEM, FIT_NAME, FIT_PATH } Fit;

int shard_number(const char *path)
{
    long number = NO_SHARD;
    for (const char *at = path_name(path); *at;) {
        size_t digits = strspn(at, "0123456789");
        number = digits ? strtol(at, NULL, 10) : number;
        at += MAX(digits, 1);
    }
    return number <= INT_MAX ? (int)number : NO_SHARD;
}

bool shard_may_hold(const Shard *shard, int number)
{
    return number == NO_SHARD || shard->number == NO_SHARD || shard->number == number;
}

bool shards_add(Shards *shards, const char *path, ShardSet *set, Error *error)
{
    AUTO_FREE char *key = path_absolute(path);
    int32_t place = string_map_get(&shards->by_path, key, strlen(key));
    if (place < 0) {
        if (!path_exists(path)) {
            return FAIL(error, "%s: the shard is missing", path);
        }
        place = string_map_number(&shards->by_path, key, strlen(key));
        array_push(&shards->all,
                   (Shard){.path = arena_text(&shards->names, path), .number = shard_number(path)});
    }
    array_push(set, place);
    return true;
}

static void add_member(Shards *shards, int32_t shard, TarMember place)
{
    AUTO_FREE char *stem = path_stem(place.name);
    place.name = arena_text(&shards->names, place.name);
    int32_t namesake = string_map_get(&shards->by_stem, stem, strlen(stem));
    string_map_set(&shards->by_stem, stem, strlen(stem), (int32_t)shards->members.count);
    array_push(&shards->members, (Member){.place = place, .shard = shard, .namesake = namesake});
}

bool shard_index(Shards *shards, int32_t shard, Error *error)
{
    Shard *own = &shards->all.items[shard];
    if (own->indexed) {
        return true;
    }
    Tar *tar = tar_open(own->path, error);
    if (!tar) {
        return false;
    }
    own->indexed = !tar_was_compressed(tar);
    for (size_t i = 0; own->indexed && i < tar_count(tar); i++) {
        add_member(shards, shard, *tar_at(tar, i));
    }
    tar_close(tar);
    return own->indexed || FAIL(error,
                                "%s: a gzip shard cannot be read in place; make it a plain tar, "
                                "as with `gunzip < IN > OUT.tar`",
                                own->path);
}

static Fit fit_of(const Shards *shards, const Member *member, const char *name, int number)
{
    const Shard *shard = &shards->all.items[member->shard];
    if (!shard->chosen || !shard_may_hold(shard, number)) {
        return FIT_NONE;
    }
    if (string_equal(member->place.name, name)) {
        return FIT_PATH;
    }
    if (string_equal(path_name(member->place.name), path_name(name))) {
        return FIT_NAME;
    }
    return cell_names_audio(member->place.name) ? FIT_STEM : FIT_NONE;
}

/* NeMo stores a recording again in each shard of a set that has a stretch of it. */
static bool are_copies(const Shards *shards, const Member *a, const Member *b)
{
    AUTO_FREE char *folder_a = path_parent(shards->all.items[a->shard].path);
    AUTO_FREE char *folder_b = path_parent(shards->all.items[b->shard].path);
    return a->shard != b->shard && a->place.size == b->place.size &&
           string_equal(a->place.name, b->place.name) && string_equal(folder_a, folder_b);
}

/* The best fit, and in `rival` any other member that fits as well. */
static Member *find_name(Shards *shards, const char *name, const Utterance *row, Member **rival)
{
    AUTO_FREE char *stem = path_stem(name);
    bool stretch = row->audio.offset > 0 || row->audio.duration > 0;
    Member *best = NULL;
    Fit best_fit = FIT_NONE;
    for (int32_t at = string_map_get(&shards->by_stem, stem, strlen(stem)); at >= 0;) {
        Member *member = &shards->members.items[at];
        Fit fit = fit_of(shards, member, name, row->shard);
        if (fit > best_fit) {
            best = member;
            best_fit = fit;
            *rival = NULL;
        } else if (best && fit == best_fit && !(stretch && are_copies(shards, best, member))) {
            *rival = member;
        }
        at = member->namesake;
    }
    return best;
}

/* "a-sub2.wav" becomes "a.wav". Any other name gives NULL. */
static char *name_before_repeat(const char *name)
{
    static const char MARK[] = "-sub";
    const char *extension = strrchr(path_name(name), '.');
    size_t end = extension ? (size_t)(extension - name) : strlen(name);
    size_t digits = end;
    while (digits > 0 && isdigit((unsigned char)name[digits - 1])) {
        digits--;
    }
    if (digits == end || digits < strlen(MARK) ||
        !string_starts_with(name + digits - strlen(MARK), MARK)) {
        return NULL;
    }
    return string_format("%.*s%s", (int)(digits - strlen(MARK)), name, name + end);
}

Member *shards_find(Shards *shards, const Utterance *row, Error *cause)
{
    Member *rival = NULL;
    Member *member = find_name(shards, row->written, row, &rival);
    AUTO_FREE char *repeated = member ? NULL : name_before_repeat(row->written);
    if (repeated) {
        member = find_name(shards, repeated, row, &rival);
    }
    if (member && rival) {
        error_set(cause, "\"%s\" could be %s:%s or %s:%s", row->written,
                  shards->all.items[rival->shard].path, rival->place.name,
                  shards->all.items[member->shard].path, member->place.name);
        return NULL;
    }
    if (!member && row->shard == NO_SHARD) {
        error_set(cause, "no shard has a member \"%s\"", row->written);
    } else if (!member) {
        error_set(cause, "shard %d has no member \"%s\"", row->shard, row->written);
    }
    return member;
}

size_t shards_bytes(const Shards *shards)
{
    /* As much again goes to the slots of the hash table. */
    return 2 * shards->members.count * sizeof(Member) + shards->names.bytes +
           shards->by_stem.keys.bytes;
}

void shards_free(Shards *shards)
{
    free(shards->all.items);
    free(shards->members.items);
    string_map_free(&shards->by_path);
    string_map_free(&shards->by_stem);
    arena_free(&shards->names);
    *shards = (Shards){0};
}
