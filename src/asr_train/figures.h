/* The scores of ESPnet's log, and what metrics.jsonl calls them. */
#pragma once

#include "models/example.h"
#include "settings/espnet_flags_table.h"

typedef struct Figure {
    const char *ours;
    const char *espnets;
    const char *plot;   /* where it is drawn, or NULL */
    const char *flag;   /* the key of the one that asks for it, or NULL */
    const char *weight; /* the key of the factor that a transducer's log has multiplied it by */
    unsigned modules;   /* that have it; 0 is all */
    int encoder;        /* from 1, if it is of one among several */
} Figure;

enum { FIGURE_COUNT = 12 + 2 * MAX_INPUTS };

extern const Figure FIGURES[FIGURE_COUNT];

/* The figure under whose name metrics.jsonl has it: a model's only loss goes by "loss". */
const Figure *figure_source(const Figure *figure, json_object *arguments);

/* As ESPnet would log it, from a line of metrics.jsonl. NaN if the log is not to have it. */
double figure_in(const Figure *figure, json_object *line, json_object *arguments);

/* What a run must have to log it, or NULL if this one does. The caller frees it. */
char *figure_need(const Figure *figure, json_object *arguments, EspnetModule module);
