#include "base/counted.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/strings.h"

Counted counted(int64_t count, const char *noun)
{
    bool hisses = string_ends_with(noun, "s") || string_ends_with(noun, "tch");
    const char *plural = hisses ? "es" : "s";
    Counted result;
    snprintf(result.text, sizeof result.text, "%" PRId64 " %s%s", count, noun,
             count == 1 ? "" : plural);
    return result;
}
