#include "data/readers/tarred.h"

#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "data/readers/tarred_folder.h"

enum { SAMPLE_ROWS = 16 };

/* One list's. */
typedef struct Rows {
    Utterance *items;
    size_t count;
} Rows;

bool tarred_set(Tarred *tarred, ShardSet *set, const Strings *tars, Error *error)
{
    set->count = 0;
    for (size_t i = 0; i < tars->count; i++) {
        if (!shards_add(&tarred->shards, tars->items[i], set, error)) {
            return false;
        }
    }
    return true;
}

static bool look_beside(Tarred *tarred, const char *list, Error *error)
{
    AUTO_FREE char *folder = tarred_folder_of(list);
    if (string_equal(folder, tarred->folder)) {
        return true;
    }
    AUTO(strings_free) Strings tars = {0};
    tarred_folder_shards(folder, &tars);
    free(tarred->folder);
    tarred->folder = TAKE(folder);
    return tarred_set(tarred, &tarred->beside, &tars, error);
}

/* Most of them, since a plain set may lack a file and a tarred one may have had one taken out. */
static bool are_plain_files(Rows rows)
{
    size_t sampled = MIN(rows.count, SAMPLE_ROWS);
    size_t found = 0;
    for (size_t i = 0; i < sampled; i++) {
        found += path_exists(rows.items[i * rows.count / sampled].audio.path);
    }
    return 2 * found > sampled;
}

static bool set_may_hold(const Tarred *tarred, const ShardSet *set, int number)
{
    for (size_t i = 0; i < set->count; i++) {
        if (shard_may_hold(&tarred->shards.all.items[set->items[i]], number)) {
            return true;
        }
    }
    return false;
}

static bool starts_shard(Rows rows, size_t row)
{
    return row == 0 || rows.items[row].shard != rows.items[row - 1].shard;
}

/* Makes the shards of a set that these rows may need the ones that are searched. */
static bool choose(Tarred *tarred, const ShardSet *set, Rows rows, Error *error)
{
    Shards *shards = &tarred->shards;
    for (size_t i = 0; i < shards->all.count; i++) {
        shards->all.items[i].chosen = false;
    }
    for (size_t row = 0; row < rows.count; row++) {
        for (size_t i = 0; starts_shard(rows, row) && i < set->count; i++) {
            Shard *shard = &shards->all.items[set->items[i]];
            shard->chosen |= shard_may_hold(shard, rows.items[row].shard);
        }
    }
    bool ok = true;
    for (size_t i = 0; ok && i < set->count; i++) {
        const Shard *shard = &shards->all.items[set->items[i]];
        if (shard->chosen && !shard->indexed) {
            progress_update(&(Progress){"listing shards", i, set->count});
            ok = shard_index(shards, set->items[i], error);
        }
    }
    progress_end();
    return ok;
}

static bool count_held(Tarred *tarred, const ShardSet *set, Rows rows, size_t *held, Error *error)
{
    *held = 0;
    if (!choose(tarred, set, rows, error)) {
        return false;
    }
    for (size_t i = 0; set->count && i < rows.count; i++) {
        Error cause;
        *held += shards_find(&tarred->shards, &rows.items[i], &cause) != NULL;
    }
    return true;
}

static bool fail_missing(const Tarred *tarred, const ShardSet *set, const Utterance *row,
                         int number, Error *error)
{
    if (set == &tarred->given) {
        return FAIL(error, "%s:%d: the row is in shard %d, which --tars does not name", row->list,
                    row->line, number);
    }
    AUTO_FREE char *path = tarred_folder_shard(tarred->folder, number);
    return FAIL(error, "%s:%d: the shard %s is missing; if the shards lie elsewhere, give --tars",
                row->list, row->line, path);
}

/* Where rows do not name their shards, only a gap in the numbers shows that one is missing. */
static bool check_complete(const Tarred *tarred, const ShardSet *set, Rows rows, size_t held,
                           Error *error)
{
    for (size_t i = 0; i < rows.count; i++) {
        const Utterance *row = &rows.items[i];
        if (row->shard != NO_SHARD && starts_shard(rows, i) &&
            !set_may_hold(tarred, set, row->shard)) {
            return fail_missing(tarred, set, row, row->shard, error);
        }
    }
    bool suspect = held < rows.count && set == &tarred->beside && rows.items[0].shard == NO_SHARD;
    for (int number = 0; suspect && number < (int)set->count; number++) {
        if (!set_may_hold(tarred, set, number)) {
            return fail_missing(tarred, set, &rows.items[0], number, error);
        }
    }
    return true;
}

/* The set that holds more of the rows, or NULL if they are only a plain list's missing files. */
static bool find_set(Tarred *tarred, Rows rows, const ShardSet **set, Error *error)
{
    size_t beside;
    size_t given;
    if (!count_held(tarred, &tarred->given, rows, &given, error)) {
        return false;
    }
    /* Shards that cannot be read are no fault where --tars gives others in their place. */
    if (!count_held(tarred, &tarred->beside, rows, &beside, error) && !given) {
        return false;
    }
    bool use_given = given > beside || (tarred->given.count && !tarred->beside.count);
    *set = use_given ? &tarred->given : &tarred->beside;
    if (!given && !beside && rows.items[0].shard == NO_SHARD) {
        *set = NULL;
        return true;
    }
    return check_complete(tarred, *set, rows, MAX(given, beside), error);
}

/* Leaves out the rows of the shards that were not named. */
static bool keep_named(Tarred *tarred, Rows *rows, Error *error)
{
    AUTO_FREE bool *outside = allocate(rows->count, sizeof *outside);
    Error cause;
    bool numbered = rows->items[0].shard != NO_SHARD;
    if (!numbered && !choose(tarred, &tarred->beside, *rows, error)) {
        return false;
    }
    for (size_t i = 0; i < rows->count; i++) {
        const Utterance *row = &rows->items[i];
        if (!numbered) {
            outside[i] = shards_find(&tarred->shards, row, &cause);
        } else {
            outside[i] = starts_shard(*rows, i) ? !set_may_hold(tarred, &tarred->named, row->shard)
                                                : outside[i - 1];
        }
    }
    if (!choose(tarred, &tarred->named, *rows, error)) {
        return false;
    }
    const char *list = rows->items[0].list;
    size_t kept = 0;
    for (size_t i = 0; i < rows->count; i++) {
        if (!outside[i] || shards_find(&tarred->shards, &rows->items[i], &cause)) {
            rows->items[kept++] = rows->items[i];
        }
    }
    if (kept < rows->count) {
        reading_notice(tarred->reading, "%s: the named tars hold %zu of its %zu rows%s", list, kept,
                       rows->count, reading_is_split(tarred->reading) ? " in the first split" : "");
    }
    rows->count = kept;
    return true;
}

static const char *keep(Corpus *corpus, const char *text, const char *kept_already)
{
    return string_equal(text, kept_already) ? kept_already : corpus_keep_text(corpus, text);
}

/* Returns how many rows are left. */
static size_t attach_members(Shards *shards, Corpus *corpus, Rows rows)
{
    const char *path = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < rows.count; i++) {
        Utterance row = rows.items[i];
        Error cause;
        Member *member = shards_find(shards, &row, &cause);
        if (!member) {
            array_push(&corpus->bad_rows,
                       (BadRow){row.list, row.line, corpus_keep_text(corpus, cause.message)});
            continue;
        }
        member->used = true;
        row.audio.path = path = keep(corpus, shards->all.items[member->shard].path, path);
        row.audio.member = member->place;
        row.audio.member.name = keep(corpus, member->place.name, row.written);
        rows.items[kept++] = row;
    }
    for (size_t i = 0; i < shards->all.count; i++) {
        shards->all.items[i].in_use |= shards->all.items[i].chosen;
    }
    return kept;
}

bool tarred_resolve(Tarred *tarred, Corpus *corpus, size_t first, Error *error)
{
    if (first == corpus->utterances.count) {
        return true;
    }
    Rows rows = {corpus->utterances.items + first, corpus->utterances.count - first};
    bool named = tarred->named.count > 0;
    if (!named && are_plain_files(rows)) {
        return true;
    }
    int shard = tarred_folder_shard_of(rows.items[0].list);
    for (size_t i = 0; i < rows.count; i++) {
        rows.items[i].shard = rows.items[i].shard == NO_SHARD ? shard : rows.items[i].shard;
    }
    const ShardSet *set = &tarred->named;
    if (!look_beside(tarred, rows.items[0].list, error) ||
        !(named ? keep_named(tarred, &rows, error) : find_set(tarred, rows, &set, error))) {
        return false;
    }
    if (!set) {
        return true;
    }
    if (!choose(tarred, set, rows, error)) {
        return false;
    }
    corpus->utterances.count = first + attach_members(&tarred->shards, corpus, rows);
    return true;
}

void tarred_notice_unused(const Tarred *tarred)
{
    const Shards *shards = &tarred->shards;
    const Member *example = NULL;
    size_t unused = 0;
    for (size_t i = 0; i < shards->members.count; i++) {
        const Member *member = &shards->members.items[i];
        if (!member->used && shards->all.items[member->shard].in_use) {
            example = example ? example : member;
            unused++;
        }
    }
    if (example) {
        reading_notice(tarred->reading, "no row uses %zu of the shards' members, such as %s:%s",
                       unused, shards->all.items[example->shard].path, example->place.name);
    }
}

void tarred_free(Tarred *tarred)
{
    shards_free(&tarred->shards);
    free(tarred->given.items);
    free(tarred->named.items);
    free(tarred->beside.items);
    free(tarred->folder);
    *tarred = (Tarred){0};
}
