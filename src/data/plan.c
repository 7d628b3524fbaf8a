/* With a budget, the sizes of the passes are settled from the seed alone, by filling them greedily
 * from shuffled buckets. Each epoch then deals a bucket's clips afresh to the seats that the bucket
 * has in those passes. So passes are as full as a greedy sampler's, yet all epochs are as long. */
#include "data/plan.h"

#include <math.h>

#include "base/memory.h"
#include "base/random.h"

typedef struct Clip {
    double cost;
    size_t utterance;
} Clip;

/* A place for one clip in a pass. */
typedef struct Seat {
    size_t pass_size;
    size_t position; /* in the epoch's order */
} Seat;

typedef ARRAY(size_t) Ends;

double plan_cost(double seconds, double quadratic)
{
    return quadratic > 0 ? seconds + seconds * seconds / quadratic : seconds;
}

static bool fits(const PlanRules *rules, size_t count, double largest_cost)
{
    bool few_enough = rules->most == 0 || count <= rules->most;
    return count == 1 || (few_enough && (double)count * largest_cost <= rules->budget);
}

/* Fills order[begin] to order[end - 1] with their own indices, shuffled unless `random` is NULL. */
static void arrange(size_t *order, size_t begin, size_t end, Random *random)
{
    for (size_t i = begin; i < end; i++) {
        size_t place = random ? begin + random_below(random, i - begin + 1) : i;
        order[i] = order[place];
        order[place] = i;
    }
}

static size_t start_of(const Ends *ends, size_t index)
{
    return index > 0 ? ends->items[index - 1] : 0;
}

/* Takes the clips in the given order, and closes a pass when the next would not fit. */
static Ends fill_passes(const PlanRules *rules, const Clip *clips, const size_t *order)
{
    Ends passes = {0};
    double largest = 0;
    for (size_t i = 0; i < rules->utterances; i++) {
        double cost = clips[order[i]].cost;
        largest = fmax(largest, cost);
        if (!fits(rules, i + 1 - start_of(&passes, passes.count), largest)) {
            array_push(&passes, i);
            largest = cost;
        }
    }
    array_push(&passes, rules->utterances);
    return passes;
}

static int longest_first(const void *a, const void *b)
{
    const Clip *first = a;
    const Clip *second = b;
    if (first->cost != second->cost) {
        return first->cost > second->cost ? -1 : 1;
    }
    return (first->utterance > second->utterance) - (first->utterance < second->utterance);
}

/* Of sorted clips. Equal lengths share a bucket, or the files' order would decide who meets. */
static Ends split_buckets(const PlanRules *rules, const Clip *clips)
{
    double total = 0;
    for (size_t i = 0; i < rules->utterances; i++) {
        total += rules->seconds[i];
    }
    Ends buckets = {0};
    double passed = 0;
    for (size_t i = 1; i < rules->utterances && buckets.count + 1 < rules->buckets; i++) {
        passed += rules->seconds[clips[i - 1].utterance];
        bool full = passed * (double)rules->buckets >= total * (double)(buckets.count + 1);
        if (full && clips[i].cost < clips[i - 1].cost) {
            array_push(&buckets, i);
        }
    }
    array_push(&buckets, rules->utterances);
    return buckets;
}

/* Shuffles the passes into the plan. Returns their seats, in the order in which they were filled.
 */
static Seat *place_passes(const PlanRules *rules, const Ends *passes, Random *random, Plan *plan)
{
    AUTO_FREE size_t *turns = allocate(passes->count, sizeof *turns);
    arrange(turns, 0, passes->count, random);
    Seat *seats = allocate(rules->utterances, sizeof *seats);
    plan->pass_ends = allocate(passes->count, sizeof *plan->pass_ends);
    plan->passes = passes->count;
    size_t position = 0;
    for (size_t turn = 0; turn < passes->count; turn++) {
        size_t begin = start_of(passes, turns[turn]);
        size_t end = passes->items[turns[turn]];
        for (size_t i = begin; i < end; i++) {
            seats[i] = (Seat){end - begin, position++};
        }
        plan->pass_ends[turn] = position;
    }
    return seats;
}

static int roomiest_first(const void *a, const void *b)
{
    const Seat *first = a;
    const Seat *second = b;
    if (first->pass_size != second->pass_size) {
        return first->pass_size < second->pass_size ? -1 : 1;
    }
    return (first->position > second->position) - (first->position < second->position);
}

/* Each clip, from the longest down, draws one of the free seats that it fits. There always is one:
 * these clips filled these seats before, and a shorter clip fits wherever a longer one does. */
static void deal_bucket(const PlanRules *rules, const Clip *clips, Seat *seats, size_t count,
                        Random *random, Plan *plan)
{
    qsort(seats, count, sizeof *seats, roomiest_first);
    size_t fitting = 0;
    for (size_t i = 0; i < count; i++) {
        while (fitting < count && fits(rules, seats[fitting].pass_size, clips[i].cost)) {
            fitting++;
        }
        Seat *seat = &seats[i + random_below(random, fitting - i)];
        plan->order[seat->position] = clips[i].utterance;
        *seat = seats[i];
    }
}

/* The buckets are filled end to end, so what is left of one opens a pass of the next, and only the
 * last pass of all is a leftover. */
static void plan_buckets(const PlanRules *rules, Clip *clips, Random *random, Plan *plan)
{
    qsort(clips, rules->utterances, sizeof *clips, longest_first);
    Ends buckets = split_buckets(rules, clips);
    Random once = {.key = random_key(rules->seed, RANDOM_BUCKETS, 0)};
    for (size_t i = 0; i < buckets.count; i++) {
        arrange(plan->order, start_of(&buckets, i), buckets.items[i], &once);
    }
    Ends passes = fill_passes(rules, clips, plan->order);
    AUTO_FREE Seat *seats = place_passes(rules, &passes, random, plan);
    for (size_t i = 0; i < buckets.count; i++) {
        size_t begin = start_of(&buckets, i);
        deal_bucket(rules, clips + begin, seats + begin, buckets.items[i] - begin, random, plan);
    }
    free(passes.items);
    free(buckets.items);
}

static void order_batches(const PlanRules *rules, Random *random, Plan *plan)
{
    const BatchSet *batches = rules->batches;
    AUTO_FREE size_t *turns = allocate(batches->count, sizeof *turns);
    arrange(turns, 0, batches->count, random);
    plan->passes = CEIL_DIV(batches->count, rules->pass_size);
    plan->pass_ends = allocate(plan->passes, sizeof *plan->pass_ends);
    size_t position = 0;
    for (size_t turn = 0; turn < batches->count; turn++) {
        const ItemIndices *batch = &batches->items[turns[turn]];
        for (size_t i = 0; i < batch->count; i++) {
            plan->order[position++] = batch->items[i];
        }
        plan->pass_ends[turn / rules->pass_size] = position;
    }
}

Plan plan_epoch(const PlanRules *rules, int64_t epoch)
{
    Plan plan = {.key = random_key(rules->seed, RANDOM_EPOCH, epoch)};
    plan.order = allocate(rules->utterances, sizeof *plan.order);
    Random random = {.key = random_key(plan.key, RANDOM_SHUFFLE, 0)};
    plan.key = random_redrawn(plan.key, rules->redraw);
    if (rules->batches) {
        bool ordered = rules->ordered_epochs < 0 || epoch < rules->ordered_epochs;
        order_batches(rules, ordered ? NULL : &random, &plan);
        return plan;
    }
    if (rules->budget == 0) {
        arrange(plan.order, 0, rules->utterances, rules->shuffle ? &random : NULL);
        return plan;
    }
    AUTO_FREE Clip *clips = allocate(rules->utterances, sizeof *clips);
    for (size_t i = 0; i < rules->utterances; i++) {
        clips[i] = (Clip){plan_cost(rules->seconds[i], rules->quadratic), i};
    }
    if (rules->shuffle) {
        plan_buckets(rules, clips, &random, &plan);
        return plan;
    }
    arrange(plan.order, 0, rules->utterances, NULL);
    Ends passes = fill_passes(rules, clips, plan.order);
    plan.pass_ends = passes.items;
    plan.passes = passes.count;
    return plan;
}

void plan_free(Plan *plan)
{
    free(plan->order);
    free(plan->pass_ends);
    *plan = (Plan){0};
}

/* How many of the plan's passes end at or before the position. */
static size_t passes_behind(const Plan *plan, size_t position)
{
    size_t low = 0;
    for (size_t high = plan->passes; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (plan->pass_ends[middle] <= position) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

size_t plan_pass_end(const PlanRules *rules, const Plan *plan, size_t position)
{
    if (plan->pass_ends && position < rules->utterances) {
        return plan->pass_ends[passes_behind(plan, position)];
    }
    return MIN(position + rules->pass_size, rules->utterances);
}

size_t plan_batches(const PlanRules *rules, const Plan *plan, size_t position)
{
    size_t passes = plan->pass_ends ? plan->passes - passes_behind(plan, position)
                                    : CEIL_DIV(rules->utterances - position, rules->pass_size);
    return CEIL_DIV(passes, rules->accum);
}

static Share run_of(Share pass, size_t runs, size_t run)
{
    size_t count = pass.end - pass.begin;
    return (Share){pass.begin + CEIL_DIV(count * run, runs),
                   pass.begin + CEIL_DIV(count * (run + 1), runs)};
}

/* The runs go round, so that it is not always the same ranks that have one clip more. */
Share plan_share(const PlanRules *rules, Share pass, size_t rank)
{
    size_t runs = MAX(rules->ranks, 1);
    return run_of(pass, runs, (rank + pass.begin) % runs);
}

typedef struct Hand {
    Share free;
    double cost;
} Hand;

/* Each clip, from the longest down, goes to the lightest hand that has room. */
static void deal_pass(const PlanRules *rules, Plan *plan, Share pass)
{
    size_t count = pass.end - pass.begin;
    AUTO_FREE Clip *clips = allocate(count, sizeof *clips);
    for (size_t i = 0; i < count; i++) {
        size_t utterance = plan->order[pass.begin + i];
        clips[i] = (Clip){plan_cost(rules->seconds[utterance], rules->quadratic), utterance};
    }
    qsort(clips, count, sizeof *clips, longest_first);
    AUTO_FREE Hand *hands = allocate(rules->ranks, sizeof *hands);
    for (size_t run = 0; run < rules->ranks; run++) {
        hands[run].free = run_of(pass, rules->ranks, run);
        hands[run].cost = hands[run].free.begin < hands[run].free.end ? 0 : INFINITY;
    }
    for (size_t i = 0; i < count; i++) {
        Hand *lightest = hands;
        for (Hand *hand = hands; hand < hands + rules->ranks; hand++) {
            lightest = hand->cost < lightest->cost ? hand : lightest;
        }
        plan->order[lightest->free.begin++] = clips[i].utterance;
        lightest->cost += lightest->free.begin < lightest->free.end ? clips[i].cost : INFINITY;
    }
}

void plan_deal(const PlanRules *rules, Plan *plan, size_t position)
{
    while (rules->ranks > 1 && rules->seconds && position < rules->utterances) {
        Share pass = {position, plan_pass_end(rules, plan, position)};
        deal_pass(rules, plan, pass);
        position = pass.end;
    }
}

uint64_t plan_utterance_key(const Plan *plan, size_t utterance)
{
    return random_key(plan->key, RANDOM_UTTERANCE, utterance);
}
