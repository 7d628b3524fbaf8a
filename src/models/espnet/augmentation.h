/* What the options of `stapes train` come to on an ESPnet model, whose masks are its own steps. */
#pragma once

#include "models/espnet/steps.h"
#include "models/model.h"

/* Says what augmentation these rows get, and refuses a flag that can give them none. */
bool augmentation_review(const Model *model, const Steps *steps, const Corpus *training,
                         const Settings *settings, Error *error);
