#include "models/whisper/policy.h"

bool policy_read(DecodingPolicy *policy, const Settings *settings, Error *error)
{
    (void)error;
    *policy = (DecodingPolicy){.beam_size = (int)settings->beam_size};
    return true;
}
