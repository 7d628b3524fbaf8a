/* Copying and fingerprinting a row's hints. */
#pragma once

#include "data/corpus.h"

/* A copy that lasts as long as the corpus, or NULL if they say nothing. It is shared with the
 * corpus's last row if that has the same. */
const Hints *hints_keep(Corpus *corpus, const Hints *hints);

/* NULL leaves the checksum as it is. */
uint32_t hints_checksum(uint32_t checksum, const Hints *hints);
