/* The one table behind asr_train's flags, its YAML keys, its --help and its reference page. */
#pragma once

#include "settings/espnet_flags.h"
#include "settings/options.h"

#define ESPNET_RELEASE "202506"

/* The model modules, as bits. */
typedef enum EspnetModule {
    MODULE_RNN = 1,
    MODULE_TRANSFORMER = 2,
    MODULE_CONFORMER = 4,
    ALL_MODULES = 7,
} EspnetModule;

typedef enum FlagType {
    FLAG_BARE,  /* a boolean that takes no value on the command line */
    FLAG_TRUTH, /* one that does */
    FLAG_INTEGER,
    FLAG_REAL,
    FLAG_TEXT,
    FLAG_PATH,
    FLAG_LIST, /* of texts, written with commas between them */
} FlagType;

typedef enum Standing {
    STANDING_WORKS,
    STANDING_NOTED,   /* accepted, with a notice */
    STANDING_REFUSED, /* by name */
    STANDING_DORMANT, /* it matters only under a refused one */
} Standing;

typedef struct EspnetFlag {
    const char *name;
    FlagType type;
    const char *initial; /* as on the command line; NULL is null */
    const char *help;    /* a dormant flag has none */

    const char *group; /* starts a section of --help */
    unsigned modules;  /* those that have it; 0 is the script itself */
    const char *alias;
    char letter;
    bool optional;       /* its value may be left out, which means the default */
    const char *choices; /* as "a|b|c" */
    double least;        /* as in Option */
    double most;

    Standing standing;
    const char *when; /* the values that have that standing; NULL is all but the default */
    const char *why;  /* or, for a dormant flag, what it is for */
    OnChange on_change;
} EspnetFlag;

extern const EspnetFlag ESPNET_FLAGS[];
extern const size_t ESPNET_FLAG_COUNT;

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define EACH_ESPNET_FLAG(flag) \
    for (const EspnetFlag *flag = ESPNET_FLAGS; flag < ESPNET_FLAGS + ESPNET_FLAG_COUNT; flag++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Those options of `stapes train` that asr_train takes too. They are never abbreviated, so that
 * they cannot change what a recipe's abbreviation means. */
#define ESPNET_OWN_OPTIONS                                                                   \
    "tars|columns|encoding|audio-root|channel|max-bad-share|mindur|maxdur|memory|max-steps|" \
    "keep-last|time-limit|profile|device|precision|threads|recompute|devices|shard"

bool espnet_flag_applies(const EspnetFlag *flag, EspnetModule module);

/* Its name in model.json. The caller frees it. */
char *espnet_flag_key(const EspnetFlag *flag);

/* Parses a value and stores it in the arguments; NULL text stores the default. Fails, as wrong
 * usage, on a value that is invalid or refused. */
bool espnet_flag_set(json_object *arguments, const EspnetFlag *flag, const char *text,
                     Error *error);

/* Its value as on the command line, or NULL for null. The caller frees it. */
char *espnet_flag_text(json_object *arguments, const EspnetFlag *flag);

/* Whether its value is one that `standing` speaks of. */
bool espnet_flag_stands_out(json_object *arguments, const EspnetFlag *flag);

/* Reads a --model-module, of which NULL is the default. `*name` is what model.json calls it. */
bool espnet_module_find(const char *text, EspnetModule *module, const char **name, Error *error);

/* Compares the arguments with a checkpoint's. Fails on the first change that a resumed run cannot
 * take, and appends a sentence for each that it should announce. */
bool espnet_arguments_compare(json_object *arguments, json_object *saved, Strings *changes,
                              Error *error);
