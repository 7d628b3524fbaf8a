#include "asr_train/output.h"

/* Placeholder. */
OutputFolder *output_folder_new(const Settings *settings)
{
    (void)settings;
    return NULL;
}

void output_folder_free(OutputFolder *folder)
{
    (void)folder;
}

TrainObserver output_folder_observer(OutputFolder *folder)
{
    return (TrainObserver){.context = folder};
}
