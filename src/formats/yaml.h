/* YAML through libyaml, as JSON values, so that one set of look-ups serves both. */
#pragma once

#include "formats/json.h"

/* A file that holds one mapping; an empty file is an empty one. Plain scalars become null,
 * booleans (true and false only) and numbers, 4e-05 included; quoted ones stay strings. For a
 * number, json_object_get_string gives the text as written. A repeated key is an error. An
 * alias shares its anchor's value, and "<<" merges mappings. Errors name the file and line. */
json_object *yaml_read_mapping(const char *path, Error *error);

/* The same, but a repeated key keeps its last value, as in PyYAML, and is appended to the list. */
json_object *yaml_read_repeating(const char *path, Strings *repeated, Error *error);

/* In a key, this comes before the spelling of one that is no string: the key of `1: a`. */
#define YAML_TYPED_KEY "!!typed "

/* The same from text, with the types that OmegaConf gives: see yaml_scalar.h. A pathlib path
 * becomes a string. Errors start with `name`. */
json_object *yaml_parse_omegaconf(const char *name, const Buffer *text, Error *error);

/* Appends what yaml_write would write. */
bool yaml_format(json_object *mapping, Buffer *text, Error *error);

/* Written atomically, so that yaml_read_mapping and PyYAML both read the same values and types. */
bool yaml_write(const char *path, json_object *mapping, Error *error);
