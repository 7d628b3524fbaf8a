/* The batches of a run that will ask the most of the memory. No audio is read. */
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

/* Lists the heaviest of validation's batches, as the trainer's `validation_parts` cuts them. */
void forecast_validation(const Trainer *trainer, Sketches *heavy);
