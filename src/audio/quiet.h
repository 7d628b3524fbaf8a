/* Where to cut a long recording. */
#pragma once

#include <stddef.h>

/* Of the places `last`, `last - step` and so on that lie after `first`, the one with the least
 * energy within `reach` samples on either side, which must all exist. The latest wins a tie. */
size_t quietest_place(const float *samples, size_t first, size_t last, size_t step, size_t reach);
