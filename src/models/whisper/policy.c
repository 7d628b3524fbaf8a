#include "models/whisper/policy.h"

#include "models/search_options.h"

#define USUAL_NO_SPEECH 0.6

bool policy_read(DecodingPolicy *policy, const Settings *settings, Error *error)
{
    *policy = (DecodingPolicy){0};
    if (!(settings->command & (COMMAND_EVAL | COMMAND_TRANSCRIBE))) {
        return true;
    }
    if (!check_nbest_option(settings, error)) {
        return false;
    }
    policy->beam_size = (int)settings->beam_size;
    policy->nbest = (int)settings->nbest;
    if (policy->nbest > MAX(policy->beam_size, 1)) {
        return FAIL_USAGE(error, "--nbest %d is more than the %d that --beam-size keeps",
                          policy->nbest, policy->beam_size);
    }
    bool subtitles = string_equal(settings->format, "srt") || string_equal(settings->format, "vtt");
    policy->timestamps =
        settings_given(settings, &settings->timestamps) ? settings->timestamps : subtitles;
    policy->previous_text = settings->previous_text;

    policy->part = (Guards){.falls_back = true, .skips_silence = true};
    policy->no_speech = USUAL_NO_SPEECH;
    if (settings_given(settings, &settings->fallback)) {
        policy->whole.falls_back = policy->part.falls_back = settings->fallback;
    }
    if (settings_given(settings, &settings->no_speech)) {
        policy->whole.skips_silence = policy->part.skips_silence = settings->no_speech < 1;
        policy->no_speech = settings->no_speech;
    }
    return true;
}
