/* What the diagnoses go by: a digest of a run's metrics, and of its waits for data. */
#pragma once

#include "models/example.h"
#include "train/state.h"

typedef enum Ailment {
    AILMENT_BLANK,
    AILMENT_HEAD,
    AILMENT_OVERFITTING,
    AILMENT_NO_GAIN,
    AILMENT_WAITING,
    AILMENT_COUNT,
} Ailment;

/* The `kind` of a diagnosis in metrics.jsonl. What is released stays. */
extern const char *const AILMENT_NAMES[AILMENT_COUNT];

/* A term of the loss, and the error rate of the same name. */
typedef struct HeadScores {
    char name[16];
    double loss;
    double cer;
} HeadScores;

/* A validation of the first set. A figure that its line lacks is NaN. */
typedef struct Checkup {
    int64_t step;
    Scores scores;
    double empty;
    HeadScores heads[MAX_LOSSES];
    int head_count;
    double loss_sum; /* of all the steps that were logged before it */
    int64_t losses;
} Checkup;

/* Some steps in a row. */
typedef struct Pace {
    int64_t steps;
    int64_t delayed; /* those that waited for a noticeable part of their time */
    double seconds;
    double waited;
} Pace;

/* All zeros is a run that has not begun. */
typedef struct Symptoms {
    char *set; /* the first, which alone counts */
    ARRAY(Checkup) checkups;
    double loss_sum;
    int64_t losses;
    bool told[AILMENT_COUNT];

    /* Times are this process's own, and no line has them. */
    Pace pace; /* the latest whole stretch */
    Pace open;
} Symptoms;

/* Takes any line of metrics.jsonl. Returns whether it made a new checkup. */
bool symptoms_add_line(Symptoms *symptoms, json_object *line);
/* Takes a step's wall time, and its wait within that. Returns whether it made a new pace. */
bool symptoms_add_times(Symptoms *symptoms, double seconds, double waited);
void symptoms_free(Symptoms *symptoms);
