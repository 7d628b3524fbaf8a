/* ESPnet's dictionary: a token and its number on each line. */
#pragma once

#include "base/strings.h"

/* Fills an empty list with ESPnet's char_list: <blank>, the first word of each line, and <eos>.
 * The order of the lines gives the ids, as in ESPnet, with a notice if their numbers disagree.
 * Blank lines do not count. The caller frees the list even after a failure. */
bool dictionary_read(const char *path, Strings *tokens, Error *error);
