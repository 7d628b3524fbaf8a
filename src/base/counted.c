#include "base/counted.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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

TimeText time_text(double seconds)
{
    TimeText time;
    if (seconds >= 3600) {
        snprintf(time.text, sizeof time.text, "%.2f h", seconds / 3600);
    } else if (seconds >= 60) {
        snprintf(time.text, sizeof time.text, "%.1f min", seconds / 60);
    } else {
        snprintf(time.text, sizeof time.text, "%.1f s", seconds);
    }
    return time;
}

const char *article(const char *word)
{
    return word[0] && strchr("aeio", word[0]) ? "an" : "a";
}
