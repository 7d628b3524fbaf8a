#include "library/call.h"

#include <pthread.h>

#include "audio/mixer.h"

struct StapesError {
    Error cause;
};

static locale_t plain_locale;

static void make_plain_locale(void)
{
    plain_locale = newlocale(LC_ALL_MASK, "C", NULL);
}

Call call_begin(Audience audience)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_plain_locale);
    Call call = {uselocale(plain_locale), log_audience()};
    log_set_audience(audience);
    mixer_forget_warnings(); /* or the first few files of the process would be the last to get one
                              */
    return call;
}

void call_end(Call *call)
{
    log_set_audience(call->audience_before);
    uselocale(call->callers_locale);
}

StapesError *outcome(bool ok, const Error *error)
{
    if (ok) {
        return NULL;
    }
    StapesError *kept = allocate(1, sizeof *kept);
    kept->cause = *error;
    return kept;
}

const char *stapes_version(void)
{
    return STAPES_VERSION;
}

const char *stapes_error_message(const StapesError *error)
{
    return error ? error->cause.message : "";
}

bool stapes_error_is_usage(const StapesError *error)
{
    return error && error->cause.usage;
}

void stapes_error_free(StapesError *error)
{
    free(error);
}
