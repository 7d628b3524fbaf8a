/* The run folder: its lock, its checkpoints, and the best/ and last/ that follow from them. */
#pragma once

#include "settings/settings.h"
#include "train/state.h"

#define CHECKPOINTS "checkpoints"
#define STEP_PREFIX "step-"

typedef struct RunFolder {
    char *path;
    int lock;         /* a descriptor, or -1 */
    const char *flag; /* the option that names it, for advice */
} RunFolder;

/* For one who only reads it, without its lock. */
RunFolder run_folder_at(const char *path);

/* All that a rank other than 0 does with it: that one opens, claims and settles it. */
void run_folder_name(RunFolder *folder, const Settings *settings);

/* Makes nothing. If the folder holds a run, locks it and undoes a move that a kill cut short.
 * Close it even after a failure. */
bool run_folder_open(RunFolder *folder, const Settings *settings, Error *error);
/* Of a folder without a checkpoint: refuses it if a new run would overwrite its files. */
bool run_folder_check_vacant(const RunFolder *folder, Error *error);
/* Makes and locks the folder, where that is still to do. */
bool run_folder_claim(RunFolder *folder, Error *error);
void run_folder_close(RunFolder *folder);

/* The caller frees both. */
char *run_folder_file(const RunFolder *folder, const char *name);
char *run_folder_checkpoint(const RunFolder *folder, int64_t step);

/* Reads the state of the newest sound checkpoint. `*found` is false for a run that has saved
 * nothing. */
bool run_folder_find_newest(const RunFolder *folder, RunState *state, bool *found, Error *error);

/* With a checkpoint of the state's step in place: sets damaged later ones aside, brings last/ and
 * best/ up to it, and removes those that are neither among the newest nor among the best. */
bool run_folder_settle(const RunFolder *folder, const RunState *state, const Settings *settings,
                       Error *error);
