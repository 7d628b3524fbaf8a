/* How windows are decoded, as the options have it. */
#pragma once

#include "settings/settings.h"

typedef struct DecodingPolicy {
    int beam_size;
} DecodingPolicy;

bool policy_read(DecodingPolicy *policy, const Settings *settings, Error *error);
