/* For a method that starts some of its weights in a way of its own. */
#pragma once

#include "models/espnet/espnet.h"

/* After espnet_choose_fills: another fill for the parameters whose names match the shell pattern,
 * as in "dec.decoder.*.bias_*". */
void espnet_fill(Espnet *espnet, const char *pattern, Fill fill, double scale);
