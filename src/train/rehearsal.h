/* How far up the pool a forecast's batches reach. The device must be rehearsing, with the weights
 * and the moments in its books. */
#pragma once

#include "train/forecast.h"

/* Adds the passes, fitted to the room, to `fit`. */
void rehearse_training(const Trainer *trainer, const Sketches *passes, size_t room, Fit *fit);

/* Raises the trainer's `validation_parts` until its batches fit the room or are single clips.
 * Returns their reach. */
size_t rehearse_validation(Trainer *trainer, size_t room);
