/* Where a run stands: all that a checkpoint holds besides weights and moments. It has no times,
 * so that equal runs write equal bytes. */
#pragma once

#include "data/verdict.h"
#include "formats/json.h"

typedef enum Measure {
    MEASURE_LOSS,
    MEASURE_WER,
    MEASURE_CER,
    MEASURE_MER,
    MEASURE_COUNT,
} Measure;

/* "loss", "wer", "cer" and "mer", in options and in files. */
extern const char *const MEASURE_NAMES[MEASURE_COUNT];
/* MEASURE_LOSS for any other name, or NULL. */
Measure measure_named(const char *name);

typedef struct Scores {
    double of[MEASURE_COUNT];
} Scores;

typedef struct Validation {
    int64_t step;
    Scores *sets; /* one for each validation set */

    /* Only under a regimen: */
    json_object *figures; /* of the first set, by their names */
    int64_t epochs;       /* that are whole, if it ends one; otherwise 0 */
} Validation;

/* A training row that passed the first check, and then could not be used. */
typedef struct LateDrop {
    int64_t row; /* among the rows in use, counted split by split */
    Verdict verdict;
    char *cause;

    /* Not saved, but found again when the row is read: */
    const char *list; /* the trainer's */
    int line;
    double seconds;
} LateDrop;

enum { REDRAW_UNSAVED = -1 };

/* All zeros is a run that has not begun. */
typedef struct RunState {
    int64_t step;     /* batches taken */
    int64_t updates;  /* those of them that were not skipped */
    int64_t epoch;    /* these two place the next batch */
    int64_t position; /* utterances of the epoch's plan that lie behind */
    int64_t schedule_length;
    int64_t room;         /* the bytes that batches are split to fit; 0 while none has been */
    int64_t batch_ranks;  /* a pass is so many times --batch-size or --bd, on any number of ranks */
    int64_t moments_from; /* the updates that were made before the moments last started from zero */
    int64_t redraw;       /* all the random state: 0, or when it last started afresh, from step 1 */

    uint32_t base_checksum;
    uint32_t train_checksum;
    uint32_t val_checksum;
    json_object *settings;

    Strings sets;            /* the validation sets' names; the first decides */
    Measure monitor;         /* saved among the settings */
    const char *criterion;   /* a regimen's, which then replaces the monitor; not saved */
    json_object *epoch_sums; /* under a regimen: of the steps' figures since an epoch last ended */
    bool starts_untrained;   /* some or all of the weights of step 0 are random */
    ARRAY(Validation) validations;
    ARRAY(LateDrop) late_drops;
} RunState;

void state_free(RunState *state);
json_object *state_to_json(const RunState *state);
/* Into an empty state, which must be freed even after a failure. */
bool state_from_json(RunState *state, json_object *json, Error *error);

/* NULL if there was none at that step. */
const Validation *state_validation_at(const RunState *state, int64_t step);
/* NULL before the first validation. */
const Validation *state_latest(const RunState *state);
/* Whether the run that stands at `later` has come through `earlier`, or stands there. */
bool state_has_passed(const RunState *later, const RunState *earlier);

/* A regimen's figure, signed so that lower is better. Infinite if it lacks that, or is NULL. */
double validation_cost(const Validation *validation, const char *figure);
/* NULL before the first validation. Among equals the earliest is the best; but in a run
 * that starts untrained it is the latest unless a criterion has scored them, and step 0 is the
 * worst. */
const Validation *state_best(const RunState *state);
/* How many validations are better than this one. */
size_t state_rank(const RunState *state, const Validation *validation);
/* All the validations in that order. They are borrowed; the caller frees the array. */
Validation *state_best_first(const RunState *state);
/* How many validations have passed since the last that gained more than `least_gain` in the
 * monitored score. With the name of a figure, they are the epochs' ends, and it is that figure. */
int64_t state_stale_validations(const RunState *state, const char *figure, double least_gain);
/* How many epochs up to this step ended worse, by the criterion, than one before them. */
int64_t state_setbacks(const RunState *state, int64_t step);
/* Whether one of those ended at this step. */
bool state_is_setback(const RunState *state, int64_t step);

/* {"step": 40, "scores": {"dev": {"loss": ..., "wer": ..., "cer": ..., "mer": ...}}} */
json_object *validation_to_json(const RunState *state, const Validation *validation);
void scores_add_to_json(const Scores *scores, json_object *object);
