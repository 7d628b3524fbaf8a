/* snapshot.ep.N and snapshot.iter.N: files of torch.save that ESPnet's tools take for its own, and
 * that also hold a whole checkpoint. docs/formats.md describes them. */
#pragma once

#include "settings/regimen.h"
#include "train/state.h"

#define SNAPSHOT_PREFIX "snapshot."

/* The caller frees both. */
char *snapshot_epoch_path(const char *folder, int64_t epoch);
char *snapshot_step_path(const char *folder, int64_t step);

/* The file appears whole or not at all, and equal checkpoints give equal bytes. */
bool snapshot_write(const char *checkpoint, const char *path, Error *error);

/* Fills an empty state, which must then be freed. For a file that holds no checkpoint, `*ours` is
 * false. */
bool snapshot_read_state(const char *path, RunState *state, bool *ours, Error *error);

/* The step of a snapshot that the run has come through; -1 for any other file, or none. */
int64_t snapshot_step_within(const char *path, const RunState *run);
/* Whether one of that step has the weights that were scored, and not those that came back. */
bool snapshot_has_scored(const RunState *state, const Regimen *regimen, int64_t step);
/* The folder's snapshot of one of the run's validations, or NULL. The caller frees it. */
char *snapshot_find(const char *folder, const RunState *run, const Validation *validation);

/* These give back the very bytes that snapshot_write was given: the checkpoint's state dict, or
 * all of its files, in a new folder. */
bool snapshot_extract_weights(const char *path, const char *to, Error *error);
bool snapshot_extract(const char *path, const char *folder, Error *error);
