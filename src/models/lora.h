/* Training a model of any family by low-rank changes to its linear layers. */
#pragma once

#include "models/model.h"

/* After freezing and before loading. With --lora, each linear weight that would have trained gets
 * an adapter, what a new vocabulary brings trains in full, and the rest is frozen. */
bool lora_prepare(Model *model, Settings *settings, Error *error);

/* One line for the user, to be freed. */
char *lora_describe(const Model *model, const Settings *settings);

/* Writes the changes, and beside them the model that they apply to, into an empty folder. That
 * model's bytes are the same at every step. */
bool lora_save(const Model *model, const Settings *settings, const char *folder, Error *error);

/* Writes the merged model of such a folder into an empty one, holding one tensor at a time. */
bool lora_merge(const char *from, const char *to, Error *error);
/* How much memory that takes. */
size_t lora_merging_bytes(const Model *model);
