/* The optimiser's moments in safetensors files, one for each rank that saved them. A tensor that is
 * whole in a file has the peer's shape and layout. Where ranks meet within one, each has its piece
 * as NAME@FIRST: a vector of its elements from that one on, in our layout. */
#pragma once

#include "train/optimizer.h"

/* This rank's share. */
bool moments_save(const Optimizer *optimizer, const char *path, Error *error);

/* What this rank owns, from the files of any number of ranks. */
bool moments_load(Optimizer *optimizer, const Strings *paths, Error *error);
