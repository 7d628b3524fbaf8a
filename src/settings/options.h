/* The one table behind the flags, the YAML keys, --help, config.yaml and the reference page. */
#pragma once

#include "settings/settings.h"

typedef enum OptionType {
    OPTION_FLAG,     /* bool; takes no value on the command line */
    OPTION_SWITCH,   /* bool; on or off */
    OPTION_INTEGER,  /* int64_t */
    OPTION_INTERVAL, /* int64_t; or "epoch" */
    OPTION_REAL,     /* double */
    OPTION_PAIR,     /* double[2] */
    OPTION_TEXT,     /* char * */
    OPTION_CHOICE,   /* char *; one of the words in `value` */
    OPTION_PATH,     /* char * */
    OPTION_MODEL,    /* char *; a path or a hub name */
    OPTION_PATHS,    /* Strings; repeats */
    OPTION_WORDS,    /* Strings; repeats, or is separated by commas */
} OptionType;

/* What happens when a run is resumed with another value. */
typedef enum OnChange {
    CHANGE_ANNOUNCED,
    CHANGE_REFUSED,
    CHANGE_BY_CONTENT, /* names files, which are compared by their checksums */
    CHANGE_FREE,       /* it cannot alter the result, and no checkpoint holds it */
} OnChange;

typedef struct Option {
    const char *name;
    size_t offset; /* in Settings */
    OptionType type;
    const char *value; /* how --help writes it */
    unsigned commands;
    const char *help;

    const char *group;       /* starts a section of --help */
    const char *initial;     /* the default, as on the command line */
    const char *otherwise;   /* or, for --help, how the default is found */
    const char *alternative; /* another way to say the same thing, which this one replaces */
    bool by_family;    /* it is refused unless the model's family lists it among its `options` */
    unsigned required; /* by which of its commands */
    double least;      /* the range of a number, ends included; a `most` of 0 is no limit */
    double most;
    OnChange on_change;
    bool phrases; /* its words may hold spaces */
} Option;

extern const Option OPTIONS[];
extern const size_t OPTION_COUNT;

/* Underscores may stand for dashes. An unknown name is a usage error that suggests the nearest. */
const Option *option_find(Command command, const char *name, Error *error);

/* Parses and stores one value; NULL text takes the value away. A list grows when the same source
 * sets it again. */
bool option_set(Settings *settings, const Option *option, const char *text, Source source,
                Error *error);

/* Fails, as wrong usage, if a required option has no value. */
bool options_complete(const Settings *settings, Error *error);

/* Fails, as wrong usage, on a value outside the option's range. `text` is how it was written. */
bool option_check_range(const Option *option, double value, const char *text, Error *error);

/* Whether `word` is one of the words in "a|b|c". */
bool word_is_among(const char *word, const char *choices);

/* "a, b or c" for "a|b|c". The caller frees it. */
char *choices_text(const char *choices);

/* Appends the words that commas or spaces part. */
void add_words(Strings *list, const char *text);

/* The nearest of `candidates` to a mistyped word, or NULL if none is near. */
const char *nearest_word(const char *word, const char *const *candidates, size_t count);
