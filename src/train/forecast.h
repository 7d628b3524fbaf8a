/* What a run will ask of the memory, found by rehearsing its heaviest batches. No audio is read. */
#pragma once

#include "train/heaviest.h"
#include "train/trainer.h"

typedef struct Forecast {
    Sketches heavy;       /* training passes */
    Sketches ordinary;    /* a sample of the others */
    size_t feature_bytes; /* the most that a step or a validation and its loader hold on the host */
    double longest;       /* seconds, of a clip that is heard whole */
    Corpus keeper;        /* of the rows of those passes */
} Forecast;

/* From the state's position to the last step. It goes through the splits that those steps use, and
 * ends with the same in hand. Free the forecast even after a failure. */
bool forecast_run(Trainer *trainer, Forecast *forecast, Error *error);
void forecast_free(Forecast *forecast);

/* These two need a device that is rehearsing, with the weights and the moments in its books. */

/* Adds the passes, fitted to the room, to `fit`. */
void rehearse_training(const Trainer *trainer, const Sketches *passes, size_t room, Fit *fit);

/* Raises the trainer's `validation_parts` until its batches fit the room or are single clips.
 * Returns their reach. */
size_t rehearse_validation(Trainer *trainer, size_t room);
