/* The parts of the model with CTC and an attention decoder, which its variants build on. */
#pragma once

#include "models/espnet/method.h"

/* hybrid.c */

/* Sets `ctc`, once there is an encoder. */
void hybrid_declare_ctc(Espnet *espnet, const Blueprint *blueprint);

/* These are the Method's. */
void hybrid_count(const Espnet *espnet, Example *example);
void hybrid_settle_counts(const Espnet *espnet, double *counts);
Streams hybrid_encode(const Espnet *espnet, Graph *g, const Streams *features, Pictures *pictures);
bool hybrid_open_search(Espnet *espnet, const Settings *settings, Error *error); /* search.c */
bool hybrid_decode(const Batch *batch, Error *error); /* hybrid_decode.c */
