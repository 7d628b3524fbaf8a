/* Settings as documents: config files in, config.yaml and checkpoints out. */
#pragma once

#include "formats/json.h"
#include "settings/options.h"

/* Applies a YAML file over what earlier files said. Its paths are relative to it. */
bool config_read(Settings *settings, const char *path, Error *error);

/* Every option of the command, with absolute paths, and null for one without a value. */
json_object *config_document(const Settings *settings);

/* The same without the options that cannot alter a run's result. */
json_object *config_for_checkpoint(const Settings *settings);
/* Those that all ranks of a run must have alike. */
json_object *config_for_ranks(const Settings *settings);

/* Compares the settings with a checkpoint's. Gives a notice for each change that a resumed run
 * can take, and fails on the first that it cannot. */
bool config_compare(const Settings *settings, json_object *saved, Error *error);

/* For an option whose file is read only when a run begins: whether that file has left its place for
 * `now`, as when a run goes to another machine. It then gives a notice. */
bool config_has_moved(const char *option, const char *before, const char *now);
