/* FunASR's rows: "source" and "target", or a chat in "messages". Their lengths are rough counts of
 * frames, and are not read. */
#pragma once

#include "data/readers/row.h"
#include "formats/json.h"

/* Gives the row whichever of its audio and its text it lacks, if the object holds them in one of
 * those ways. The caller frees the values. */
bool funasr_complete(json_object *object, Row *row, Error *error);

/* Whether an object with these keys may have hints. */
bool funasr_may_hint(const Strings *keys);

/* The object's hints, which the corpus owns, or NULL. What is wrong with them is their `fault`,
 * since most models can use the row all the same. */
const Hints *funasr_read_hints(json_object *object, Corpus *corpus);

/* Adds the keys that would be read as the utterance's hints. `clip` names its audio. */
void funasr_write_hints(const Utterance *utterance, const char *clip, json_object *object);
