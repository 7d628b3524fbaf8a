#include "data/batchset.h"

#include <inttypes.h>
#include <string.h>

#include "base/random.h"
#include "base/string_map.h"

typedef struct Place {
    int category;
    int64_t rank;
    size_t item;
} Place;

/* One category, in its order. */
typedef struct Group {
    const BatchRules *rules;
    const BatchItem *items;
    const Place *places;
    size_t count;
    size_t first_batch;
    Random *random;
} Group;

void batchset_free(BatchSet *set)
{
    for (size_t i = 0; i < set->count; i++) {
        free(set->items[i].items);
    }
    free(set->items);
    *set = (BatchSet){0};
}

static const BatchItem *item_at(const Group *group, size_t position)
{
    return &group->items[group->places[position].item];
}

static int64_t times_held(int64_t length, int64_t limit)
{
    return limit > 0 ? length / limit : 0;
}

static size_t size_by_seq(const Group *group, size_t start)
{
    const BatchRules *rules = group->rules;
    const BatchItem *first = item_at(group, start);
    int64_t factor =
        MAX(times_held(first->frames, rules->max_length_in),
            times_held(MAX(first->tokens, first->other_tokens), rules->max_length_out));
    return rules->size / (1 + factor);
}

/* The widths are those of the category's first utterance. */
static int64_t bins_of(const Group *group, int64_t frames, int64_t tokens)
{
    return frames * item_at(group, 0)->features + tokens * item_at(group, 0)->classes;
}

static bool within(int64_t each, int64_t count, int64_t limit)
{
    return limit == 0 || each <= limit / count;
}

static size_t size_by_bin(const Group *group, size_t start)
{
    int64_t limit = group->rules->bins;
    int64_t tokens = 0;
    int64_t size = 0;
    for (int64_t bins = 0; bins < limit && start + size < group->count; size++) {
        const BatchItem *item = item_at(group, start + size);
        tokens = MAX(tokens, item->tokens);
        int64_t each = bins_of(group, item->frames, tokens);
        if (!within(each, size + 1, limit)) {
            break;
        }
        bins = each * (size + 1);
    }
    return size;
}

static size_t size_by_frame(const Group *group, size_t start)
{
    const BatchRules *rules = group->rules;
    int64_t frames = 0;
    int64_t tokens = 0;
    int64_t size = 0;
    for (; start + size < group->count; size++) {
        frames = MAX(frames, item_at(group, start + size)->frames);
        tokens = MAX(tokens, item_at(group, start + size)->tokens);
        if (!within(frames, size + 1, rules->frames_in) ||
            !within(tokens, size + 1, rules->frames_out) ||
            !within(frames + tokens, size + 1, rules->frames_in_out)) {
            break;
        }
    }
    return size;
}

static bool fits(const BatchItem *item, int64_t need, int64_t limit, const char *flag, Error *error)
{
    return within(need, 1, limit) ||
           FAIL_USAGE(error, "utterance %s fits no batch: raise --%s from %" PRId64 " to %" PRId64,
                      item->name, flag, limit, need);
}

static bool check_group(const Group *group, Error *error)
{
    const BatchRules *rules = group->rules;
    if (group->count < (size_t)rules->min_size) {
        const char *category = item_at(group, 0)->category;
        return FAIL_USAGE(error, "a batch needs %" PRId64 " utterances, but %s%s has only %zu",
                          rules->min_size, category ? "category " : "the set",
                          category ? category : "", group->count);
    }
    bool ok = true;
    for (size_t i = 0; ok && i < group->count; i++) {
        const BatchItem *item = item_at(group, i);
        int64_t frames = item->frames;
        if (rules->count == COUNT_FRAME) {
            ok = fits(item, frames, rules->frames_in, "batch-frames-in", error) &&
                 fits(item, item->tokens, rules->frames_out, "batch-frames-out", error) &&
                 fits(item, frames + item->tokens, rules->frames_in_out, "batch-frames-inout",
                      error);
        }
    }
    return ok;
}

static void move_front(ItemIndices *from, size_t count, ItemIndices *to)
{
    for (size_t i = 0; i < count; i++) {
        array_push(to, from->items[i]);
    }
    from->count -= count;
    memmove(from->items, from->items + count, from->count * sizeof *from->items);
}

/* Fills the last batch from the one before, and so on back. A first batch that is left short joins
 * the second. */
static void borrow(const Group *group, BatchSet *set)
{
    size_t minimum = group->rules->min_size;
    ItemIndices *first = &set->items[group->first_batch];
    ItemIndices *last = &set->items[set->count - 1];
    for (ItemIndices *batch = last; batch > first && batch->count < minimum; batch--) {
        move_front(batch - 1, minimum - batch->count, batch);
    }
    if (first < last && first->count < minimum) {
        move_front(first, first->count, first + 1);
        free(first->items);
        memmove(first, first + 1, (last - first) * sizeof *first);
        set->count--;
    }
}

static void batch_group(const Group *group, BatchSet *set)
{
    const BatchRules *rules = group->rules;
    size_t minimum = rules->min_size;
    for (size_t start = 0, size; start < group->count; start += size) {
        size = rules->count == COUNT_SEQ   ? size_by_seq(group, start)
               : rules->count == COUNT_BIN ? size_by_bin(group, start)
                                           : size_by_frame(group, start);
        if (rules->count != COUNT_FRAME || start == 0) {
            size = MAX(size, minimum);
        }
        size = MIN(size, group->count - start);
        ItemIndices batch = {0};
        for (size_t i = 0; i < size; i++) {
            size_t position = start + (rules->shortest_first ? size - 1 - i : i);
            array_push(&batch, group->places[position].item);
        }
        while (rules->count == COUNT_SEQ && batch.count < minimum) {
            array_push(&batch, group->places[random_below(group->random, start)].item);
        }
        array_push(set, batch);
        borrow(group, set);
    }
}

static int compare_places(const void *a, const void *b)
{
    const Place *first = a;
    const Place *second = b;
    if (first->category != second->category) {
        return first->category < second->category ? -1 : 1;
    }
    if (first->rank != second->rank) {
        return first->rank < second->rank ? -1 : 1;
    }
    return (first->item > second->item) - (first->item < second->item);
}

static Place *sort_items(const BatchRules *rules, const BatchItem *items, size_t count)
{
    AUTO(string_map_free) StringMap categories = {0};
    Place *places = allocate(count, sizeof *places);
    for (size_t i = 0; i < count; i++) {
        /* With its terminator, an empty name differs from none. */
        const char *name = items[i].category;
        int category =
            string_map_number(&categories, name ? name : "", name ? strlen(name) + 1 : 0);
        int64_t rank = items[i].frames;
        places[i] = (Place){category, rules->shortest_first ? rank : -rank, i};
    }
    qsort(places, count, sizeof *places, compare_places);
    return places;
}

static bool settle(BatchRules *rules, Error *error)
{
    static const char *const NEEDS[] = {
        [COUNT_AUTO] = "auto needs --batch-size, --batch-bins or one of --batch-frames-*",
        [COUNT_SEQ] = "seq needs --batch-size",
        [COUNT_BIN] = "bin needs --batch-bins",
        [COUNT_FRAME] = "frame needs --batch-frames-in, --batch-frames-out or --batch-frames-inout",
    };
    if (rules->size < 0 || rules->bins < 0 || rules->frames_in < 0 || rules->frames_out < 0 ||
        rules->frames_in_out < 0) {
        return FAIL_USAGE(error,
                          "--batch-size, --batch-bins and --batch-frames-* cannot be negative");
    }
    bool limited[] = {
        [COUNT_SEQ] = rules->size > 0,
        [COUNT_BIN] = rules->bins > 0,
        [COUNT_FRAME] = rules->frames_in > 0 || rules->frames_out > 0 || rules->frames_in_out > 0,
    };
    for (BatchCount count = COUNT_SEQ; rules->count == COUNT_AUTO && count <= COUNT_FRAME;
         count++) {
        rules->count = limited[count] ? count : COUNT_AUTO;
    }
    if (!limited[rules->count]) {
        return FAIL_USAGE(error, "--batch-count %s", NEEDS[rules->count]);
    }
    rules->min_size = MAX(rules->min_size, 1);
    return true;
}

bool batchset_make(const BatchRules *rules, const BatchItem *items, size_t count, BatchSet *set,
                   Error *error)
{
    BatchRules settled = *rules;
    if (!settle(&settled, error)) {
        return false;
    }
    Random random = {.key = rules->key};
    AUTO_FREE Place *places = sort_items(rules, items, count);
    for (size_t begin = 0, end = 0; begin < count; begin = end) {
        while (end < count && places[end].category == places[begin].category) {
            end++;
        }
        Group group = {&settled, items, places + begin, end - begin, set->count, &random};
        if (!check_group(&group, error)) {
            batchset_free(set);
            return false;
        }
        batch_group(&group, set);
    }
    while (rules->most_batches > 0 && set->count > (size_t)rules->most_batches) {
        free(set->items[--set->count].items);
    }
    return true;
}
