#include "library/call.h"

#include <pthread.h>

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
    Call call = {.locale = uselocale(plain_locale), .audience = log_audience()};
    fegetenv(&call.arithmetic);
    fesetenv(FE_DFL_ENV);
    log_set_audience(audience);
    return call;
}

void call_end(const Call *call)
{
    log_set_audience(call->audience);
    fesetenv(&call->arithmetic);
    uselocale(call->locale);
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
