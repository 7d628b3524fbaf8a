/* Finding the text of encoded windows: greedily or with a beam, and by sampling where that fails.
 */
#pragma once

#include "models/whisper/decode.h"

typedef struct WindowSearch {
    int32_t language;
    const Tokens *previous; /* the text to prompt it with; may be NULL */
    Guards guards;
    uint64_t key; /* of its draws */

    /* Best first, each scored by its mean log probability; empty if the window was found to have no
     * speech. The caller frees them. */
    NBest found;
    bool troubled; /* it had to be sampled so freely that its text should prompt no other */
} WindowSearch;

/* Takes one for each of the decoder's windows. Errors are the graph's. */
void search_windows(Decoder *decoder, WindowSearch *windows, bool timestamps);

/* How many times shorter zlib makes the text. */
double compression_ratio(const char *text);
