/* Fixtures whose tensors each count up from 0. */
#pragma once

#include "formats/tensor_file.h"

/* Whether the file, which may be NULL, can be read; it is then closed. Unless `counting` is 0, it
 * must have that many tensors, and each must count up. */
bool read_and_close(TensorFile *file, size_t counting, Error *error);
