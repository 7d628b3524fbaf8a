/* Where a run of asr_train starts: afresh, from its own checkpoints, or from --resume FILE. */
#pragma once

#include "comm/ranks.h"
#include "settings/settings.h"

/* Collective, before training. Leaves --outdir so that the trainer resumes the right checkpoint, if
 * any, and refuses a run that these arguments cannot continue or would overwrite. The arguments'
 * "resume" stays only if it names weights for a new run, and otherwise becomes "". */
bool resume_prepare(Settings *settings, Ranks *ranks, Error *error);
