/* set-aside/N/ in a run folder: what a run has turned away from, laid out as it was. */
#pragma once

#include "base/strings.h"

typedef struct Aside {
    const char *run;
    char *folder; /* NULL until something is put there */
} Aside;

void aside_free(Aside *aside);

/* The name is within the run folder. One that is missing is fine. */
bool aside_move(Aside *aside, const char *name, Error *error);
bool aside_copy(Aside *aside, const char *name, Error *error);
