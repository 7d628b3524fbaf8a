/* Mask-CTC (Higuchi et al., 2020): a decoder fills in the tokens of which CTC is unsure.
 *
 * Its networks have one class more than `espnet->classes`, for the mask. */
#pragma once

#include "models/espnet/method.h"

static inline int32_t mask_token(const Espnet *espnet)
{
    return espnet->classes;
}

/* mask_ctc.c */

/* Sets `masked`, which is all false, for the labels that the example with this key hides from the
 * decoder. There must be a label. */
void mask_ctc_draw(uint64_t key, const Tokens *labels, bool *masked);

/* mask_ctc_decode.c: these are the Method's. */

bool mask_ctc_open_search(Espnet *espnet, const Settings *settings, Error *error);
bool mask_ctc_decode(const Batch *batch, Error *error);
