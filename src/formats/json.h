/* JSON through json-c: strict parsing, typed look-ups whose errors name the key, stable output. */
#pragma once

#include <json-c/json.h>

#include "base/strings.h"

#define AUTO_JSON AUTO(json_release_at)
void json_release_at(json_object **value);

/* One value and nothing after it. A byte-order mark is skipped; Python's NaN is accepted. A
 * bare null is an error, so NULL always means failure. */
json_object *json_parse(const char *text, size_t length, Error *error);

/* A file that holds one object. Errors name the file and the line. */
json_object *json_read_object(const char *path, Error *error);

/* Indented, with a final newline, written atomically. */
bool json_write(const char *path, json_object *value, Error *error);

/* On one line, spaced as Python does it: {"a": 1, "b": [2, 3]}. The caller frees it. */
char *json_line(json_object *value);

/* The member, borrowed; NULL if it is absent or null, or if `object` is NULL or no object. */
json_object *json_member(json_object *object, const char *key);

/* Whether it is an object or an array. */
bool json_is_container(json_object *value);
/* An array's length; 0 for any other value, and for NULL. */
size_t json_length(json_object *value);

/* These leave `*value` alone when the member is absent or null, so that it can hold the default.
 * A member of another type is an error that names the key. The string is borrowed. */
bool json_get_int(json_object *object, const char *key, int *value, Error *error);
bool json_get_int64(json_object *object, const char *key, int64_t *value, Error *error);
bool json_get_real(json_object *object, const char *key, double *value, Error *error);
bool json_get_bool(json_object *object, const char *key, bool *value, Error *error);
bool json_get_string(json_object *object, const char *key, const char **value, Error *error);

/* These add or replace a member. A real is written in the fewest digits that read back the same,
 * and as null if it is not finite. A NULL string is null; invalid UTF-8 becomes U+FFFD. */
void json_set_int(json_object *object, const char *key, int64_t value);
void json_set_real(json_object *object, const char *key, double value);
void json_set_bool(json_object *object, const char *key, bool value);
void json_set_string(json_object *object, const char *key, const char *value);
