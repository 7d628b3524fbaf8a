/* The one table behind asr_train's flags, its YAML keys, its --help and its reference page. */
#pragma once

#include "settings/espnet_flags.h"
#include "settings/options.h"

#define ESPNET_RELEASE "202506"
#define ESPNET_CONVOLUTIONS "lightconv|lightconv2d|dynamicconv|dynamicconv2d|light-dynamicconv2d"

/* The model modules, as bits. */
typedef enum EspnetModule {
    MODULE_RNN = 1,
    MODULE_TRANSFORMER = 2,
    MODULE_CONFORMER = 4,
    MODULE_MIX = 8,
    MODULE_MIX_TRANSFORMER = 16,
    MODULE_MULENC = 32,
    MODULE_MASKCTC = 64,
    MODULE_TRANSDUCER = 128,

    ALL_MODULES = 255,
    MIX_MODULES = MODULE_MIX | MODULE_MIX_TRANSFORMER,
    RNN_MODULES = MODULE_RNN | MODULE_MIX | MODULE_MULENC, /* which decode with attention */
    CONFORMER_MODULES = MODULE_CONFORMER | MODULE_MASKCTC,
    TRANSFORMER_MODULES = MODULE_TRANSFORMER | MODULE_MIX_TRANSFORMER | CONFORMER_MODULES,
} EspnetModule;

typedef enum FlagType {
    FLAG_BARE,  /* a boolean that takes no value on the command line */
    FLAG_TRUTH, /* one that does */
    FLAG_INTEGER,
    FLAG_REAL,
    FLAG_TEXT,
    FLAG_PATH,
    FLAG_LIST,     /* of texts, written with commas between them */
    FLAG_INTEGERS, /* written as Python's list */
} FlagType;

typedef enum Standing {
    STANDING_WORKS,
    STANDING_NOTED,   /* accepted, with a notice */
    STANDING_REFUSED, /* by name */
} Standing;

typedef struct EspnetFlag {
    const char *name;
    FlagType type;
    const char *initial; /* as on the command line; NULL is null */
    const char *help;

    const char *group; /* starts a section of --help */
    unsigned modules;  /* those that have it; 0 is the script itself */
    const char *alias;
    char letter;
    bool optional;       /* its value may be left out, which means the default */
    bool per_encoder;    /* with several encoders it is repeated, and its value is a list */
    const char *choices; /* as "a|b|c" */
    double least;        /* as in Option */
    double most;

    Standing standing;
    const char *when; /* the values that have that standing; NULL is all but the default */
    const char *why;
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

/* A copy with each `old` turned into `new`. The caller frees it. */
char *with_replaced(const char *text, char old, char new);

/* Appends "a|b|c" as "a, b or c", with `prefix` before each word and `last` for the "or". */
void append_words(Buffer *text, const char *words, const char *prefix, const char *last);

bool espnet_flag_applies(const EspnetFlag *flag, EspnetModule module);
bool espnet_flag_repeats(const EspnetFlag *flag, EspnetModule module);

/* Its name in model.json. The caller frees it. */
char *espnet_flag_key(const EspnetFlag *flag);

/* Parses a value and stores it in the arguments; NULL text stores the default. Fails, as wrong
 * usage, on a value that is invalid or refused. */
bool espnet_flag_set(json_object *arguments, const EspnetFlag *flag, const char *text,
                     Error *error);

/* Likewise for one that repeats, whose values have commas between them. */
bool espnet_flag_set_each(json_object *arguments, const EspnetFlag *flag, const char *text,
                          Error *error);

/* Its value as on the command line, or NULL for null. The caller frees it. */
char *espnet_flag_text(json_object *arguments, const EspnetFlag *flag);

/* Whether it has another value than its default, for any encoder. */
bool espnet_flag_departs(json_object *arguments, const EspnetFlag *flag);

/* Whether its value is one that `standing` speaks of. */
bool espnet_flag_stands_out(json_object *arguments, const EspnetFlag *flag);

/* Reads a --model-module. Where it is NULL, the arguments' numbers of voices and of encoders
 * choose. */
bool espnet_module_find(const char *text, json_object *arguments, EspnetModule *module,
                        Error *error);

/* What model.json calls it. */
const char *espnet_module_name(EspnetModule module);

/* Their short names, as "e2e_asr or e2e_asr_mix". The caller frees them. */
char *espnet_module_list(unsigned modules);

/* Checks the numbers of voices and of encoders against the module, and leaves each flag that
 * repeats with one value for each encoder. `notices` may be NULL. */
bool espnet_arguments_arrange(json_object *arguments, EspnetModule module, Strings *notices,
                              Error *error);

/* Compares the arguments with a checkpoint's. Fails on the first change that a resumed run cannot
 * take, and appends a sentence for each that it should announce. */
bool espnet_arguments_compare(json_object *arguments, json_object *saved, Strings *changes,
                              Error *error);
