/* The files that ESPnet's trainer leaves in --outdir, which is also the run folder. */
#pragma once

#include "asr_train/resume.h"
#include "train/train.h"

typedef struct OutputFolder OutputFolder;

/* Borrows the settings, whose regimen has the arguments, and the resumption, which it commits when
 * the run opens. It writes nothing yet. */
OutputFolder *output_folder_new(const Settings *settings, Resumption *resumption);
void output_folder_free(OutputFolder *folder);

TrainObserver output_folder_observer(OutputFolder *folder);
