/* The caller's settings, as those of a command. */
#pragma once

#include "library/call.h"
#include "settings/options.h"

/* Which of a command's options a function takes. Names are listed as "a|b". */
typedef struct Purpose {
    const char *function;
    Command command;
    const char *only;   /* NULL for all, */
    const char *except; /* or for all but these */
} Purpose;

/* `given` may be NULL. The settings must be freed even after a failure. */
bool settings_from_caller(Settings *settings, const StapesSettings *given, Purpose purpose,
                          Error *error);

/* Whoever the settings send notices to, or else `otherwise`. */
Audience audience_of(const StapesSettings *given, Audience otherwise);
