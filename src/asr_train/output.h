/* The files that ESPnet's trainer leaves in --outdir, which is also the run folder. */
#pragma once

#include "train/train.h"

typedef struct OutputFolder OutputFolder;

/* Borrows the settings, whose regimen has the arguments. It writes nothing yet. */
OutputFolder *output_folder_new(const Settings *settings);
void output_folder_free(OutputFolder *folder);

TrainObserver output_folder_observer(OutputFolder *folder);
