/* The voices of a batch as one batch. A block may run only once in a pass, so the layers that they
 * share take them so. */
#pragma once

#include "models/espnet/network.h"

/* The first voice's sequences, and then the next one's, each with random draws of its own. */
Encoded voices_join(Graph *g, const Streams *voices);
/* Its inverse, for voices whose sequences have the same lengths. */
Streams voices_part(Graph *g, const Encoded *joined, int count);
