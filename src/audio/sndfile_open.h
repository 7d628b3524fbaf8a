#pragma once

#include <sndfile.h>

#include "base/error.h"

/* sf_open_virtual, safe on many threads. The error is the library's own words. */
SNDFILE *sndfile_open(SF_VIRTUAL_IO *io, int mode, SF_INFO *info, void *context, Error *error);
