/* What a run's metrics.jsonl tells: its curves and its diagnoses, in bounded memory. */
#pragma once

#include "models/model.h"
#include "report/plot.h"
#include "text/error_rate.h"

typedef struct Timeline {
    const Model *model; /* these two name the curves */
    const Strings *sets;

    int64_t bytes_read;
    double elapsed;
    Plot loss;
    Plot learning_rate;
    Plot errors[UNIT_COUNT];
    Strings diagnoses; /* the latest few, as items of a list */
    size_t earlier_diagnoses;
} Timeline;

/* Takes the lines that the file has gained since the last call. */
bool timeline_read(Timeline *timeline, const char *path, Error *error);
void timeline_free(Timeline *timeline);

/* Each writes a section, or nothing if it would be empty. `frame` gives the two steps. */
void timeline_write_diagnoses(Buffer *html, const Timeline *timeline);
void timeline_write_curves(Buffer *html, const Timeline *timeline, Unit unit, PlotFrame frame);
