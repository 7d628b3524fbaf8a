/* A borrowed tensor whose new model needs it a little otherwise. */
#pragma once

#include "models/espnet/espnet.h"

/* Whether one of the tensor's axes has a place for each class. */
bool espnet_runs_over_vocabulary(const char *name);

/* The file's tensor of that name, as values for the parameter in the peer's layout. The caller
 * frees them. */
float *espnet_refit(const Espnet *espnet, const TensorFile *file, const char *name,
                    const Parameter *parameter, Error *error);
