/* model.loss.best and model.acc.best, and the record beside them of when each was scored. */
#pragma once

#include "asr_train/aside.h"
#include "train/train.h"

/* Saves the weights under each name whose score the newest validation has beaten. */
bool best_consider(const RunView *run, Error *error);

/* Before a run goes on from `state`: sets aside a file that the state knows nothing of, and brings
 * each up to the best weights that the run folder or `source` still has. */
bool best_recover(Aside *aside, const char *source, const RunState *state, const Regimen *regimen,
                  Error *error);

/* The validation whose weights model.FIGURE.best holds, or NULL. */
const Validation *best_holder(const char *folder, const char *figure, const RunState *state);

/* Gives a notice for each file that lacks the run's best weights. */
void best_report_losses(const char *folder, const RunState *state);
