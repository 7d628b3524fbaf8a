/* model.loss.best and model.acc.best, and the record beside them of when each was scored. */
#pragma once

#include "train/train.h"

#define BEST_RECORD "best_scores.json"

/* Saves the weights under each name whose score the newest validation has beaten. */
bool best_consider(const RunView *run, Error *error);
