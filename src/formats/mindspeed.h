/* MindSpeed-MM's checkpoint folders, which hold weights but say nothing of the model. */
#pragma once

#include "base/error.h"

/* Whether this is the folder that has latest_checkpointed_iteration.txt, or one of the iter_N and
 * release folders within it. */
bool mindspeed_recognises(const char *path);

/* What tensor_file_open takes for the weights that the folder stands for. The caller frees it. */
char *mindspeed_find_weights(const char *folder, Error *error);
