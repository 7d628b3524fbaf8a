/* Which utterances make up which pass, and which passes a batch. A plan is a pure function of its
 * rules and the epoch, so a count of rows is enough to resume it. Where rows are packed, it takes
 * their windows for utterances. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "data/batchset.h"

typedef struct PlanRules {
    size_t utterances;
    size_t pass_size; /* utterances; unused with a budget */
    size_t accum;     /* passes in a global batch; an epoch's last may have fewer */
    bool shuffle;
    uint64_t seed;

    /* With a budget above 0, a pass's count times its largest plan_cost is within that, unless it
     * is one clip. A shuffled pass comes from one bucket, or from neighbours where that runs out.
     * The buckets hold like lengths, and about the same sum of seconds each. */
    double budget;
    size_t most; /* utterances in such a pass; 0 is no limit */
    double quadratic;
    size_t buckets;
    const double *seconds; /* of each utterance; without a budget, NULL makes all alike */

    /* Or the batches are given, and an epoch only orders them. `utterances` is their sizes' sum,
     * and a pass joins `pass_size` of them. */
    const BatchSet *batches;
    int64_t ordered_epochs; /* that take them as they stand; -1 for all */

    uint64_t redraw; /* if not 0, it changes the utterances' keys, but not their order */
    size_t ranks;    /* that share each pass; 0 means 1 */
} PlanRules;

typedef struct Plan {
    uint64_t key;      /* of the epoch's draws */
    size_t *order;     /* every utterance once, or as the given batches have them */
    size_t *pass_ends; /* with a budget or given batches; every epoch has equally many */
    size_t passes;
} Plan;

Plan plan_epoch(const PlanRules *rules, int64_t epoch);
void plan_free(Plan *plan);

/* seconds + seconds * seconds / quadratic, or just the seconds if that is 0. */
double plan_cost(double seconds, double quadratic);

/* A position counts utterances of `order`. These give the end of the pass that starts there, and
 * how many batches the epoch has from there on. */
size_t plan_pass_end(const PlanRules *rules, const Plan *plan, size_t position);
size_t plan_batches(const PlanRules *rules, const Plan *plan, size_t position);

/* Reorders each pass from a position on, so that the ranks' shares of it are runs with equal
 * counts, give or take one, and like sums of seconds. */
void plan_deal(const PlanRules *rules, Plan *plan, size_t position);

typedef struct Share {
    size_t begin;
    size_t end;
} Share;

/* A rank's positions within a pass that was dealt. They may be none. */
Share plan_share(const PlanRules *rules, Share pass, size_t rank);

/* The key of all that is drawn for one utterance in this epoch, whichever batch it is in. */
uint64_t plan_utterance_key(const Plan *plan, size_t utterance);
