/* Reading the lines of a run's metrics. */
#pragma once

#include <stdio.h>

#include "formats/json.h"

#define METRICS_FILE "metrics.jsonl"

/* Replaces `*line`, which is NULL or the one before, by the next: NULL if that is no JSON. Returns
 * false at the end of the file, and at a line that is still being written or was cut short. */
bool line_read(FILE *file, json_object **line);

/* These take NULL for a line without members. */
bool line_is(json_object *line, const char *event);
int64_t line_step(json_object *line);
/* NULL and NaN for what it lacks. */
const char *line_text(json_object *line, const char *key);
double line_figure(json_object *line, const char *key);
