/* The fewest edits that turn one sequence into another. */
#pragma once

#include "base/tokens.h"
#include "text/error_rate.h"

/* Adds the reference's length and the edits. Symbols lie in [0, alphabet). Of the alignments that
 * are equally short this counts the one that rapidfuzz, and so jiwer, picks. Time grows with the
 * product of the lengths over 64; an hour of speech takes a few megabytes. */
void edits_add(Edits *edits, const Tokens *reference, const Tokens *hypothesis, size_t alphabet);

typedef ARRAY(Edit) EditScript;

/* Appends that alignment itself, from the first symbols to the last. */
void edits_list(EditScript *script, const Tokens *reference, const Tokens *hypothesis,
                size_t alphabet);
