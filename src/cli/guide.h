/* What people are told of a command, from the tables of commands and options. --help, the man page
 * and the shells' completion are all written from it. */
#pragma once

#include "cli/commands.h"
#include "settings/options.h"

typedef enum PathKind { NO_PATH, ANY_PATH, FOLDER_PATH } PathKind;

typedef struct GuideFlag {
    const char *group; /* starts a section; or NULL */
    const char *name;
    char *value;     /* how it is written; NULL if the flag takes none */
    char *text;      /* with its default */
    Strings choices; /* the values that are fixed words */
    PathKind path;
} GuideFlag;

struct Guide {
    char *usage; /* what follows the command's name */
    char *description;
    ARRAY(GuideFlag) flags;
};

Guide guide_of(const CommandEntry *entry);
void guide_free(Guide *guide);

/* For a command that fills its own guide. `group` may be NULL. */
void guide_add_option(Guide *guide, const char *group, const Option *option);
