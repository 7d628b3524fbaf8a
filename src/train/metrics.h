/* metrics.jsonl, the TensorBoard events that mirror it, and the diagnoses that follow from it. */
#pragma once

#include "train/diagnose.h"
#include "train/run_folder.h"
#include "train/train.h"

/* Only rank 0 has them. NULL takes lines, and keeps none. */
typedef struct Metrics Metrics;

/* Keeps the lines that lie within the state, so that a resumed run repeats no step, and writes the
 * events afresh from them. `started` is when this process began work, by clock_seconds. */
Metrics *metrics_open(const RunFolder *folder, const RunState *state, double started,
                      const TrainObserver *observer, Error *error);
void metrics_close(Metrics *metrics);

/* From now on, tells each diagnosis once, as a notice and as a line. That line comes before the one
 * that gave rise to it, so the file still ends with the latest figures. */
void metrics_diagnose(Metrics *metrics, Circumstances run);
/* Takes a step's wall time and its wait for data, ahead of any line of that step. */
bool metrics_time_step(Metrics *metrics, int64_t step, double seconds, double waited, Error *error);

/* A line to fill and then give to metrics_write. */
json_object *metrics_line(const char *event, int64_t step);
/* Adds a measure of one head or loss, such as ctc_wer, unless it is NaN. */
void metrics_add_part(json_object *line, const char *name, Measure measure, double value);
/* Adds the mean of each of a model's losses, if it has several. */
void metrics_add_losses(json_object *line, const Model *model, const double *means);
/* Adds `elapsed`, writes the line and frees it. */
bool metrics_write(Metrics *metrics, json_object *line, Error *error);

/* Call before a checkpoint, so that its lines outlast a crash as it does. It fails once a line has
 * been lost, because a run that resumed from that checkpoint would never write the line. */
bool metrics_sync(Metrics *metrics, Error *error);
