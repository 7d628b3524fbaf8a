/* One draw from the seed alone shows how many windows the rows fill, and the single rows' share is
 * added to that. An epoch fills about as many, and then takes single rows out of its windows until
 * the count is met. The rare epoch that fills too many starts from the first draw instead. */
#include "data/packing.h"

#include <math.h>
#include <string.h>

#include "base/random.h"

enum { LOOK_AHEAD = 16 }; /* among so many runs, any that fits may top a window up */

/* Rows that follow one another in a recording, or a single row. */
typedef struct Run {
    size_t first;
    size_t count;
    double seconds;
    Burden burden;
    uint64_t rank; /* among those of its group */
} Run;

typedef ARRAY(Run) Runs;
typedef ARRAY(size_t) Ends;

static int compare_recordings(const AudioClip *a, const AudioClip *b)
{
    int order = strcmp(a->path, b->path);
    if (order == 0) {
        order = strcmp(a->member.name ? a->member.name : "", b->member.name ? b->member.name : "");
    }
    return order ? order : (a->one_channel ? a->channel : -1) - (b->one_channel ? b->channel : -1);
}

static int in_order_of_time(const void *first, const void *second)
{
    const Utterance *a = *(const Utterance *const *)first;
    const Utterance *b = *(const Utterance *const *)second;
    int order = compare_recordings(&a->audio, &b->audio);
    if (order == 0 && a->audio.offset != b->audio.offset) {
        order = a->audio.offset < b->audio.offset ? -1 : 1;
    }
    return order ? order : (a > b) - (a < b);
}

static double end_of(const Utterance *segment)
{
    return segment->audio.offset + segment->audio.duration;
}

/* `latest` is the segment that reaches furthest so far, so a pause never holds an overlapping one.
 */
static void link_segments(PackedRow *rows, const Corpus *corpus)
{
    const Utterance *all = corpus->utterances.items;
    AUTO_FREE const Utterance **segments = allocate(corpus->utterances.count, sizeof *segments);
    size_t count = 0;
    bool any_offset = false;
    for (size_t i = 0; i < corpus->utterances.count; i++) {
        any_offset |= all[i].audio.offset > 0;
        if (all[i].audio.duration > 0) {
            segments[count++] = &all[i];
        }
    }
    if (!any_offset) {
        return;
    }
    qsort(segments, count, sizeof *segments, in_order_of_time);
    /* Between two segments of a split may lie the speech of another split's. */
    double longest_pause = corpus->passed > 0 ? 0 : LONGEST_PAUSE;
    const Utterance *latest = segments[0];
    for (size_t i = 1; i < count; i++) {
        const Utterance *segment = segments[i];
        bool same = compare_recordings(&latest->audio, &segment->audio) == 0;
        double pause = round((segment->audio.offset - end_of(latest)) * 1000) / 1000;
        PackedRow *before = &rows[latest - all];
        PackedRow *row = &rows[segment - all];
        if (same && pause >= 0 && pause <= longest_pause && before->precedes == NO_ROW &&
            before->burden.group == row->burden.group) {
            before->precedes = (size_t)(segment - all);
            row->follows = (size_t)(latest - all);
            row->pause = pause;
            row->seconds += pause;
        }
        latest = !same || end_of(segment) > end_of(latest) ? segment : latest;
    }
}

static bool has_room(const PackingRules *rules, const Run *held, double seconds, Burden burden)
{
    return held->count == 0 ||
           (held->burden.group == burden.group && held->seconds + seconds <= rules->seconds &&
            held->burden.tokens + burden.tokens <= rules->tokens);
}

static void take_in(Run *held, size_t count, double seconds, Burden burden)
{
    held->count += count;
    held->seconds += seconds;
    held->burden = (Burden){held->burden.tokens + burden.tokens, burden.group};
}

/* A recording's first run has a random length, which moves all its later cuts. */
static void cut_recording(const Packing *packing, size_t row, Random *random, Runs *runs)
{
    PackingRules limits = packing->rules;
    limits.seconds *= limits.shuffle ? random_uniform(random) : 1;
    while (row != NO_ROW) {
        Run run = {row, .rank = limits.shuffle ? random_bits(random) : 0};
        const PackedRow *rows = packing->rows;
        for (; row != NO_ROW && has_room(&limits, &run, rows[row].seconds, rows[row].burden);
             row = rows[row].precedes) {
            take_in(&run, 1, rows[row].seconds, rows[row].burden);
        }
        array_push(runs, run);
        limits = packing->rules;
    }
}

static int by_group_and_rank(const void *first, const void *second)
{
    const Run *a = first;
    const Run *b = second;
    if (a->burden.group != b->burden.group) {
        return a->burden.group < b->burden.group ? -1 : 1;
    }
    return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank)
                              : (a->first > b->first) - (a->first < b->first);
}

/* Brings a run that the window has room for to the front of those that are left. */
static bool find_fitting(const PackingRules *rules, const Run *held, Run *left, size_t count)
{
    for (size_t i = 0; i < MIN(count, rules->shuffle ? (size_t)LOOK_AHEAD : 1); i++) {
        Run run = left[i];
        if (has_room(rules, held, run.seconds, run.burden)) {
            left[i] = left[0];
            left[0] = run;
            return true;
        }
    }
    return false;
}

/* Sets `order`, and returns where its windows end. */
static Ends fill_windows(const Packing *packing, uint64_t key, size_t *order)
{
    Random random = {.key = key};
    Runs runs = {0};
    array_reserve(&runs, 1);
    for (size_t row = 0; row < packing->row_count; row++) {
        if (packing->rows[row].follows == NO_ROW) {
            cut_recording(packing, row, &random, &runs);
        }
    }
    if (packing->rules.shuffle) {
        qsort(runs.items, runs.count, sizeof *runs.items, by_group_and_rank);
    }
    Ends ends = {0};
    Run held = {0};
    size_t position = 0;
    for (size_t next = 0; next < runs.count; next++) {
        if (!find_fitting(&packing->rules, &held, runs.items + next, runs.count - next)) {
            array_push(&ends, position);
            held = (Run){0};
        }
        const Run *run = &runs.items[next];
        take_in(&held, run->count, run->seconds, run->burden);
        for (size_t i = 0, row = run->first; i < run->count; i++) {
            order[position++] = row;
            row = packing->rows[row].precedes;
        }
    }
    array_push(&ends, position);
    free(runs.items);
    return ends;
}

/* Takes the first row out of as many windows as are missing, or out of all that have several. */
static void take_out_singles(Ends *ends, size_t wanted, Random *random)
{
    size_t divisible = 0;
    for (size_t i = 0, begin = 0; i < ends->count; begin = ends->items[i++]) {
        divisible += ends->items[i] - begin > 1;
    }
    size_t missing = wanted - ends->count;
    Ends more = {0};
    for (size_t i = 0, begin = 0; i < ends->count; begin = ends->items[i++]) {
        if (ends->items[i] - begin > 1 && random_below(random, divisible--) < missing) {
            array_push(&more, begin + 1);
            missing--;
        }
        array_push(&more, ends->items[i]);
    }
    free(ends->items);
    *ends = more;
}

/* Where nothing will shuffle them, they are spread out, or each epoch would end on silence alone.
 */
static void add_silences(const Packing *packing, Ends *ends)
{
    size_t silent = packing->windows - packing->spoken;
    Ends all = {0};
    for (size_t spoken = 1; spoken <= ends->count; spoken++) {
        size_t due = packing->rules.shuffle && spoken < ends->count
                         ? 0
                         : (size_t)round((double)(silent * spoken) / (double)ends->count);
        while (all.count < spoken + due) {
            array_push(&all, ends->items[spoken - 1]);
        }
    }
    free(ends->items);
    *ends = all;
}

static uint64_t first_key(const Packing *packing)
{
    return random_key(packing->rules.seed, RANDOM_PACKING, 0);
}

Packing packing_new(const PackingRules *rules, const Corpus *corpus, const double *seconds,
                    const Burden *burdens)
{
    size_t count = corpus->utterances.count;
    Packing packing = {*rules, allocate(count, sizeof(PackedRow)), count};
    for (size_t i = 0; i < count; i++) {
        packing.rows[i] = (PackedRow){burdens[i], seconds[i], NO_ROW, NO_ROW};
    }
    link_segments(packing.rows, corpus);
    AUTO_FREE size_t *order = allocate(count, sizeof *order);
    Ends full = fill_windows(&packing, first_key(&packing), order);
    free(full.items);
    packing.spoken = MIN(full.count + (size_t)ceil(rules->singles * (double)full.count), count);
    packing.windows = packing.spoken + (size_t)round(rules->silences * (double)full.count);
    return packing;
}

void packing_free(Packing *packing)
{
    free(packing->rows);
    *packing = (Packing){0};
}

Filling packing_fill(const Packing *packing, int64_t epoch)
{
    size_t *order = allocate(packing->row_count, sizeof *order);
    uint64_t key = random_key(packing->rules.seed, RANDOM_PACKING, (uint64_t)epoch + 1);
    Ends ends = fill_windows(packing, key, order);
    if (ends.count > packing->spoken) {
        free(ends.items);
        ends = fill_windows(packing, first_key(packing), order);
    }
    Random random = {.key = random_key(key, RANDOM_SHUFFLE, 0)};
    while (ends.count < packing->spoken) {
        take_out_singles(&ends, packing->spoken, &random);
    }
    add_silences(packing, &ends);
    return (Filling){order, ends.items};
}

void filling_free(Filling *filling)
{
    free(filling->order);
    free(filling->ends);
    *filling = (Filling){0};
}

static bool may_stand_beside(const Packing *packing, const Members *members, size_t row)
{
    for (size_t i = 0; i < members->count; i++) {
        if (members->rows[i] == row) {
            return false;
        }
    }
    return row != NO_ROW &&
           packing->rows[row].burden.group == packing->rows[members->rows[0]].burden.group;
}

Members packing_members(const Packing *packing, const Filling *filling, size_t window)
{
    size_t begin = window > 0 ? filling->ends[window - 1] : 0;
    size_t end = filling->ends[window];
    Members members = {filling->order + begin, end - begin, .after = NO_ROW};
    if (members.count == 0) {
        return members;
    }
    size_t after = packing->rows[filling->order[end - 1]].precedes;
    after = after == NO_ROW && end < packing->row_count ? filling->order[end] : after;
    members.after = may_stand_beside(packing, &members, after) ? after : NO_ROW;

    size_t row = members.rows[0];
    bool recorded = packing->rows[row].follows != NO_ROW;
    while (members.before_count < MOST_ROWS_BEFORE) {
        size_t drawn = begin > 0 ? filling->order[--begin] : NO_ROW;
        row = recorded ? packing->rows[row].follows : drawn;
        if (!may_stand_beside(packing, &members, row)) {
            break;
        }
        members.before[members.before_count++] = row;
    }
    return members;
}
