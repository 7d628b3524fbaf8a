/* Where text may be cut. No dictionary is used, so these go by scripts and punctuation alone. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether it is of Thai, Lao, Tibetan, Burmese or Khmer, in which a space ends a phrase. */
bool script_spaces_phrases(int32_t point);

/* Whether a script that is written without spaces may be cut between two characters. `letter` is
 * the last up to `before` that is no punctuation. */
bool breaks_without_space(int32_t letter, int32_t before, int32_t after);

/* From the worst place to cut to the best. */
typedef enum Break { BREAK_BEFORE_MARK, BREAK_WORD, BREAK_CLAUSE, BREAK_SENTENCE } Break;

/* What lies between two words of valid text. */
Break break_between(const char *word, const char *next);
