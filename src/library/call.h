/* What every entry to the library does on the way in and on the way out. */
#pragma once

#include <fenv.h>
#include <locale.h>

#include "base/log.h"
#include "base/memory.h"
#include "stapes.h"

/* While one lasts, numbers are read, written and rounded as in the program, whatever the caller's
 * locale and floating-point mode are, and notices go to its audience. It holds what was before. */
typedef struct Call {
    locale_t locale;
    fenv_t arithmetic;
    Audience audience;
} Call;

Call call_begin(Audience audience);
void call_end(const Call *call);

/* For the rest of the block. */
#define IN_CALL(audience) AUTO(call_end) Call call = call_begin(audience)

/* NULL if `ok`. */
StapesError *outcome(bool ok, const Error *error);

/* Fails, as wrong usage, if an argument of the function is NULL. */
#define GIVEN(argument, error) \
    ((argument) || FAIL_USAGE(error, "%s: `%s` is NULL", __func__, #argument))
/* The same for a result, which it clears. */
#define CLEARED(result, error) (GIVEN(result, error) && (*(result) = NULL, true))
