/* What the losses over alignments share. */
#pragma once

#include "ops/alignment.h"

/* The host's table of the utterances, which lasts until the graph is reset. The caller numbers
 * their cells. Fails the graph unless the frames cover `rows` and the labels are among the classes,
 * and not the blank. */
Lattice *lattices_describe(Graph *g, const Sequences *frames, int rows, Labels labels, int classes);

/* A copy on the device. */
Lattices lattices_upload(Graph *g, const Lattice *table, int count, Labels labels);
