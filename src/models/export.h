/* Writing a model for the program that will use it. */
#pragma once

#include "models/model.h"

/* Refuses an --out that holds anything already, and options that --to has no use for. */
bool export_check(const Settings *settings, Error *error);

/* Writes the mean of some open models of one architecture to --out, whole or not at all. All but
 * the parameters comes from the first. None is loaded: memory holds a few tensors at a time.
 * `record` goes into a folder as its MODEL_RECORD, and may be NULL. */
bool export_models(Model *const *models, size_t count, json_object *record,
                   const Settings *settings, Error *error);
