/* Options that are given by name, on the command line or through the library. */
#pragma once

#include "settings/options.h"

typedef struct Flag {
    const Option *option; /* NULL for --config */
    const char *value;
} Flag;

/* Sets the flag's option, and leaves its value. */
bool flag_find(Command command, const char *name, Flag *flag, Error *error);

/* Reads the config files in their order, and then lets the other flags win. */
bool flags_apply(Settings *settings, const Flag *flags, size_t count, Error *error);
