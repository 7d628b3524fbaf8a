/* Reading a peer's configuration so that nothing in it is passed over in silence. The first error
 * is kept, and from then on every value is a harmless one, so that a reader runs straight through.
 */
#pragma once

#include <limits.h>

#include "base/string_map.h"
#include "formats/json.h"
#include "settings/settings.h"

/* All zeros, with `training` set as need be, is ready. */
typedef struct ConfigReader {
    bool training;
    StringMap read; /* the whole names of the keys that were looked at */
    bool failed;
    Error error;
} ConfigReader;

/* False, with the first error, if there was one. Frees the reader. */
bool config_reader_finish(ConfigReader *reader, Error *error);

/* A mapping; one that is absent reads as empty. */
typedef struct Section {
    ConfigReader *reader;
    json_object *json;
    char prefix[96]; /* "" at the top, or like "joint.jointnet." */
} Section;

Section section_within(const Section *section, const char *key);
Section section_at(const Section *section, const char *key, size_t index);

/* "KEY " and the message. */
PRINTF_LIKE(3) void section_fail(const Section *section, const char *key, const char *format, ...);
/* For an option that does not suit the model. */
void section_fail_usage(const Section *section, const char *message);
/* Fails, quoting the key's value as one that is not supported. */
void section_refuse(const Section *section, const char *key);

/* The value, borrowed; NULL if it is absent or null. */
json_object *section_get(const Section *section, const char *key);
/* Whether it is there and null, where that differs from leaving it out. */
bool section_is_null(const Section *section, const char *key);

enum { REQUIRED = INT_MIN };

/* Each gives `fallback` for a value that is absent or null. A list of one integer counts as it. */
int section_int(const Section *section, const char *key, int fallback, int least, int most);
double section_real(const Section *section, const char *key, double fallback, double least,
                    double most);
bool section_flag(const Section *section, const char *key, bool fallback);
const char *section_text(const Section *section, const char *key, const char *fallback);
/* The value's place among the words of "a|b|c". */
int section_choice(const Section *section, const char *key, int fallback, const char *words);

/* A rate from the configuration, or --dropout in its place unless it is 0 and not `main`. */
float section_dropout(const Section *section, const char *key, double fallback, bool main,
                      const Settings *settings);

/* Refuses any value but null and those in "a|b|c", which are numbers, words or JSON. */
void section_only(const Section *section, const char *key, const char *values);
/* The same for a setting that matters only in training. */
void section_only_in_training(const Section *section, const char *key, const char *values);
/* Accepts the keys in "a|b|c", which cannot alter the results. */
void section_pass(const Section *section, const char *keys);

/* Refuses any key with a value that nothing has looked at. */
void section_close(const Section *section);
