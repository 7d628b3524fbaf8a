/* Forced alignment: where in the frames CTC puts tokens that another search has found. */
#pragma once

#include "search/ctc_prefix.h"
#include "search/frames.h"

/* Walks the likeliest of the paths that spell the tokens. False if there is none, as when the
 * frames are too few. It needs a byte for each frame and each token, twice. */
bool ctc_align(const CtcScorer *scorer, const Tokens *tokens, Walk *walk);
