/* One input as several files, in the form that `tail -v -n +1 FILE...` prints:
 *
 *     ==> wav.scp <==
 *     a a.wav
 *     ==> text <==
 *     a hello
 *
 * So that no checksum stands between a changed byte and its parser, a folder named like a tar
 * (.tar, .nemo) or a zip (.pt, .ckpt, .bin, .npz) is then packed into one, and a file named .gz is
 * compressed unless it already is. */
#pragma once

#include "base/strings.h"

/* Writes the files into the working directory, and lists what is there at the top, in the input's
 * order. An input without a heading is the one file `only`. Unusable names are passed over. */
void bundle_unpack(const Buffer *input, const char *only, Strings *names);

/* Writes one file as it is. False if that name cannot be written. */
bool bundle_write(const char *path, const void *bytes, size_t size);

/* A file's contents, which are empty if there is no such file. */
Buffer bundle_read(const char *path);
