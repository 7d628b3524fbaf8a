/* --profile: a Chrome trace of a few steps, and a table of their time and memory by op. Each rank
 * writes its own. NULL profiles nothing. */
#pragma once

#include "tensor/graph.h"

typedef struct Profiler Profiler;

/* The first steps are slow, and are left out as far as the run's `steps` allow. */
Profiler *profiler_new(Graph *g, const char *folder, int64_t steps);
void profiler_free(Profiler *profiler);

void profiler_begin_step(Profiler *profiler);
/* What the host has done from `began`, by clock_seconds, until now. */
void profiler_note(Profiler *profiler, const char *name, double began);
void profiler_end_step(Profiler *profiler);

bool profiler_write_if_full(Profiler *profiler, Error *error);
/* Writes what there is, if that has not been done. */
bool profiler_finish(Profiler *profiler, Error *error);
