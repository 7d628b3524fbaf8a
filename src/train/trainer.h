/* What the parts of the trainer share.
 *
 * All ranks go through the same calls with the same state. Where one may fail alone, they next
 * agree on it, and so can still save and end together. Only a rank whose graph has failed is out of
 * step. */
#pragma once

#include <stdatomic.h>

#include "data/loader.h"
#include "data/packing.h"
#include "data/plan.h"
#include "eval/evaluate.h"
#include "train/metrics.h"
#include "train/optimizer.h"
#include "train/profiler.h"
#include "train/schedule.h"
#include "train/step.h"
#include "train/train.h"

typedef struct Batch {
    ARRAY(Example) examples; /* this rank's */
    ARRAY(int) pass_ends;
    size_t excess; /* to be repaid when it is freed */

    /* Of all ranks: */
    ARRAY(const Utterance *) rows;
    double seconds;
    bool unforeseen; /* a clip is longer than the memory plan took it for */
} Batch;

/* What dropped.c keeps during one epoch. All zeros is a fresh one. */
typedef struct Ledger {
    bool *dropped; /* for each row in use; NULL until the loader gives one in vain */
    Tally tally;   /* of all the rows, from then on */
    bool grown;    /* by a row that no earlier epoch dropped */
    size_t filtered;
    size_t gaps;
} Ledger;

/* What judging changed in a row as it is read. */
typedef struct Ruling {
    size_t row;     /* among those of its split that could be parsed */
    double seconds; /* as measured, or NaN if it is left out */
} Ruling;

/* What stays known of a split while its rows are not in memory. */
typedef struct Split {
    size_t first;     /* how many rows are in use in the splits below it */
    size_t rows;      /* in use; may be 0 */
    size_t positions; /* in every epoch: its rows, or their windows */
    size_t batches;   /* likewise */
    uint32_t checksum;
    ARRAY(Ruling) rulings;
} Split;

/* A run without --data-splits has one, which is read once. */
typedef struct Splits {
    Split *items;
    size_t count;
    size_t held;       /* the one in hand; `count` if there is none */
    size_t rows;       /* in use, in all */
    size_t most_bytes; /* that reading one takes */
    Corpus keeper;     /* of what outlasts its split */
} Splits;

/* Where a split comes in an epoch. */
typedef struct Turn {
    size_t split;
    size_t position; /* the positions before it */
    size_t batches;  /* likewise */
} Turn;

typedef struct Trainer {
    Settings *settings;
    Ranks *ranks;
    TrainHooks hooks;
    double started; /* by clock_seconds */

    RunFolder folder;
    RunState state;
    bool resumed;
    Metrics *metrics;
    Profiler *profiler;
    struct Reporter *reporter;

    Graph *graph;
    Model *model;
    Optimizer *optimizer;
    Schedule schedule;
    int64_t last_step;
    size_t room;        /* how far up the pool a pass should reach */
    bool ample;         /* a GPU has so much more that foreseen steps need no rehearsal */
    atomic_llong slack; /* bytes of the host that are left for clips that were not foreseen */

    Dataset training; /* its corpus is the split in hand, and the rest is of all splits */
    Splits splits;
    size_t textless;    /* rows in use */
    char *shared_audio; /* "file:line" of a row with the audio of the one before, or NULL */

    double *seconds;  /* of the rows in hand, for the rules */
    BatchSet batches; /* of a regimen that has them */
    Packing packing;  /* of those rows, with --pack; the rules then count its windows */
    PlanRules rules;
    Turn turn;                   /* the one that the state's position is in */
    Plan plan;                   /* of that turn */
    Filling filling;             /* likewise, with --pack */
    ARRAY(size_t) own_positions; /* this rank's, in the rest of it */
    Loader *loader;              /* over those; NULL between turns */
    size_t unusable;             /* the rows of this epoch that were loaded in vain */
    Ledger ledger;
    Utterance silence; /* made from the first row in use */
    Example stand_in;  /* of that, if there are other ranks */

    Dataset *validation; /* one for each of the state's sets */
    Corpus grouped;      /* if a regimen has batches: its one set's rows, batch after batch */
    bool *group_ends;    /* of those, as an EvaluationJob takes them; otherwise NULL */
    Normalizer *normalizer;
    int validation_parts; /* that its batches are cut into, to fit the room */
    bool validated;       /* by this process */

    bool advanced; /* this process has finished a step or a validation */
} Trainer;

/* setup.c: checks everything that can be checked, then loads the model and claims the folder. */

bool trainer_set_up(Trainer *trainer, Device *device, Error *error);
void trainer_free(Trainer *trainer);

/* splits.c: the training rows, of which one split is in memory at a time. An epoch gives each split
 * a turn, and no batch spans two. None of this is collective, and a rank may fail alone. */

/* Reads and judges all the rows. */
bool splits_survey(Trainer *trainer, Error *error);
/* Takes a split in hand, and sets the rules to it. Pointers to the rows of another go stale. */
bool splits_hold(Trainer *trainer, size_t index, Error *error);
/* Holds the split that the state's position is in, and makes its plan. */
bool splits_begin_turn(Trainer *trainer, Error *error);
void splits_free(Splits *splits);

Turn splits_turn_of(const Trainer *trainer, size_t index, int64_t epoch);
/* The state's position in the plan. */
size_t splits_position(const Trainer *trainer);
/* The positions of a whole epoch. */
size_t splits_epoch_positions(const Trainer *trainer);
/* How many rows it loads. */
size_t splits_epoch_rows(const Trainer *trainer);
/* The batches of a whole epoch, and those that are left of the state's. */
int64_t splits_epoch_steps(const Trainer *trainer);
int64_t splits_steps_left(const Trainer *trainer);
/* How much more memory than now the rows may take. */
size_t splits_growth(const Trainer *trainer);

/* review.c: refusals and notices, as soon as each can be given. */

bool review_request(const Settings *settings, Error *error);
/* Once the model has given its defaults. */
bool review_settings(const Settings *settings, Error *error);
bool review_schedule(const Trainer *trainer, Error *error);

/* describe.c */

/* Notes what describe_run will say of the rows in hand. */
void describe_note_rows(Trainer *trainer);
void describe_run(const Trainer *trainer, const char *memory);

/* memory.c */

typedef struct MemoryPlan {
    size_t reach;      /* of the pool */
    char *description; /* NULL if the run has nothing left to do */
} MemoryPlan;

/* Before the model is loaded: limits the pool and sets the room, or refuses the run. */
bool memory_plan(Trainer *trainer, MemoryPlan *plan, Error *error);
void memory_plan_free(MemoryPlan *plan);
/* Touches all that the plan needs, so that a shortage shows now and the process grows no more. */
void memory_claim(const Trainer *trainer, const MemoryPlan *plan);

/* The longest that a clip with this declared duration may be, within the plan. */
double memory_foreseen_seconds(double declared);

/* The bytes that a longer one takes. */
typedef struct Excess {
    size_t features;
    size_t decoding; /* only while it loads */
} Excess;

Excess memory_excess(const Trainer *trainer, double seconds);
/* From the slack, on any thread. */
bool memory_borrow(Trainer *trainer, size_t bytes);
void memory_repay(Trainer *trainer, size_t bytes);

/* Takes note of how the step at hand was fitted, or says why it could not be. */
bool memory_review_step(Trainer *trainer, const Fit *fit, Error *error);

/* resume.c: whether the command at hand may continue the run that is in the folder. */

bool resume_check_base(const Trainer *trainer, Error *error);
bool resume_check_splits(const Trainer *trainer, Error *error);
bool resume_check_data(const Trainer *trainer, uint32_t train_checksum, uint32_t val_checksum,
                       Error *error);
bool resume_check_settings(const Trainer *trainer, Error *error);

/* On resuming: gives up the moments or the random state where the options or the checkpoint say. */
void resume_restart_parts(Trainer *trainer);
/* How many times --batch-size or --bd a pass is. */
int64_t resume_batch_ranks(const Trainer *trainer);

/* feed.c: the batch at the state's position, which it then moves on. Rows that turn out to be
 * unusable are left out, so the batch may be empty; a whole epoch of them is an error. Each rank
 * loads its share, and all learn what became of every row, so they fail together. */

bool feed_make_stand_in(Trainer *trainer, Error *error);
bool feed_next(Trainer *trainer, Batch *batch, Error *error);
void feed_stop(Trainer *trainer);
void batch_free(Batch *batch);

/* dropped.c: telling the user about every training row that is not used. */

/* Finds the rows of the state's late drops that are in hand. */
void dropped_locate(Trainer *trainer);
void dropped_announce(const Trainer *trainer);
bool dropped_write(const Trainer *trainer, Error *error);
/* For a row in hand. Fails once the bad rows pass --max-bad-share. */
bool dropped_add(Trainer *trainer, size_t row, Verdict verdict, const char *cause, Error *error);
/* For a row that is used, in case it could not be before. */
void dropped_revoke(Trainer *trainer, size_t row);
/* Warns of a row in use that declared a duration far from its audio's. */
void dropped_check_duration(Trainer *trainer, const Utterance *utterance, double seconds);
/* When an epoch or the run ends: gives the totals if they have changed, and empties the ledger. */
void dropped_sum_up(Trainer *trainer);

/* validate.c */

/* A set's rows, in the order in which they are scored. */
const Corpus *validation_rows(const Trainer *trainer, size_t set);
/* A rank's share of a set, without its label and its hooks. */
EvaluationJob validation_job(const Trainer *trainer, size_t set, int rank);
/* Scores every set at the state's step. One that is stopped records nothing. */
bool validate(Trainer *trainer, Error *error);

/* regimen.c: what a regimen adds to a run. Without one, these change nothing. */

bool regimen_rules(const Trainer *trainer);
/* Once the training and validation rows are judged. */
bool regimen_make_batches(Trainer *trainer, Error *error);
/* For the step at hand: the optimiser's epsilon, and the deviation of the gradient's noise. */
double regimen_epsilon(const Trainer *trainer);
double regimen_noise(const Trainer *trainer, int passes);
/* Takes the figures of a step's line into the epoch's means. */
void regimen_note_step(Trainer *trainer, json_object *line);
/* Gives the latest validation the figures of its first set's line, and those means. */
void regimen_note_validation(Trainer *trainer, json_object *line);
/* Collective, after a validation: draws the consequences if it ended an epoch badly. */
bool regimen_judge_epoch(Trainer *trainer, Error *error);

/* train.c */

RunView trainer_view(const Trainer *trainer);
/* On rank 0, with a checkpoint of that state in place: brings the folder's other files up to it. */
bool trainer_settle(const Trainer *trainer, const RunState *state, Error *error);

/* Whether all ranks are `ok`, for after work that may have failed the graph. */
bool trainer_agree(const Trainer *trainer, bool ok, Error *error);

/* This rank's own wish. */
bool trainer_should_stop(const Trainer *trainer);
