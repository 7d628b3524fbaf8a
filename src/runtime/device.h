/* The device that the options ask for. */
#pragma once

#include "comm/ranks.h"
#include "settings/settings.h"

/* As it is, for the self-test. */
bool open_backend(const Settings *settings, Backend *backend, Error *error);

/* A GPU must first pass the kernel cases, once for each card, driver and build. Where only its
 * fused kernels fail, it is opened without them. Collective, if there are ranks. */
Device *open_device(const Settings *settings, Ranks *ranks, Error *error);
