/* The changes in a checkpoint of LoRA's: an adapter for a linear weight, or else a whole tensor
 * that takes the place of the model's. docs/lora.md describes the files. */
#pragma once

#include "models/model.h"

#define CHANGES_DESCRIPTION "lora.json"
#define CHANGES_TENSORS "lora.safetensors"
#define CHANGES_BASE "frozen" /* the folder of the model that they apply to */

bool changes_in_folder(const char *folder);
/* Gives those in the folder to the model that was opened from its base. */
bool changes_open(Model *model, const char *folder, Error *error);

bool changes_adapt(const Changes *changes, const Parameter *parameter);
bool changes_replace(const Changes *changes, const Parameter *parameter);

/* Adds the parameter's adapter to its values, which are in the peer's layout and have that shape.
 */
bool changes_merge(const Changes *changes, const Parameter *parameter, Shape shape, float *values,
                   Error *error);
/* One of their tensors. The caller frees the values. */
float *changes_read(const Changes *changes, const char *name, Shape shape, Error *error);
