/* One training step: forward, backward and update on a global batch. */
#pragma once

#include "models/model.h"
#include "train/optimizer.h"

typedef struct StepJob {
    Model *model;
    Graph *graph;
    Optimizer *optimizer;
    const Example *examples; /* this rank's */
    int count;
    int pass_size;  /* examples in one pass; only batch norm can tell */
    uint64_t key;   /* for draws that are made once a step */
    int64_t update; /* the number of this one, from 1 */
    double rate;
    double clip;  /* 0 for none */
    double noise; /* the deviation of what is added to each gradient */
    /* Optional, in place of pass_size: they never fall, and the last is `count`. */
    const int *pass_ends;
    int pass_count;
    /* With other ranks: what this one runs in a pass that it has none of. */
    const Example *stand_in;

    size_t room;               /* optional: how far up the pool the passes are fitted to reach */
    bool may_split_batch_norm; /* where nothing else fits */
} StepJob;

/* What it takes to fit a step to its room. */
typedef struct Fit {
    size_t reach;              /* it is past the room if the step cannot be fitted */
    const Utterance *heaviest; /* the first row of the pass that reaches so far */
    int heaviest_count;
    bool splits;
    bool splits_batch_norm;
    bool recomputes;
} Fit;

typedef struct StepResult {
    double loss;
    double losses[MAX_LOSSES]; /* each kind's sum over its count, without its share; NaN if none */
    double gradient_norm;      /* before clipping */
    double flops;              /* useful ones, on this rank */
    /* False, with nothing changed, if the loss, the norm or a running statistic is not finite. */
    bool updated;
    Fit fit;
} StepResult;

/* On a device that is rehearsing, and for this rank alone. It reads neither weights nor features.
 */
Fit rehearse_step(const StepJob *job);

/* Collective. A step that cannot be fitted fails on all ranks, with nothing changed. */
bool train_step(const StepJob *job, StepResult *result, Error *error);
