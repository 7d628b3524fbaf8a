#include "models/search_options.h"

bool check_nbest_option(const Settings *settings, Error *error)
{
    if (settings->nbest <= 1) {
        return true;
    }
    if (settings->beam_size == 0) {
        return FAIL_USAGE(error, "--nbest needs --beam-size");
    }
    if (settings->command == COMMAND_EVAL) {
        return settings->hyps || FAIL_USAGE(error, "--nbest needs --hyps, where the lists go");
    }
    return string_equal(settings->format, "json") ||
           FAIL_USAGE(error, "--nbest needs --format json, where the lists go");
}
