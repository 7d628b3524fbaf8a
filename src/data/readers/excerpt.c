#include "data/readers/excerpt.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "audio/audio.h"
#include "base/strings.h"

enum { MOST_CHANNELS = 1024, LONGEST_CLOCK = 63 };

/* Thirty years. Sums of such times stay far from overflow, in samples too. */
static const double LATEST_SECONDS = 1e9;

bool excerpt_trim(Excerpt *excerpt, double start, double duration, Error *error)
{
    if (start < 0) {
        return FAIL(error, "the offset %g is negative", start);
    }
    if (duration <= 0) {
        return FAIL(error, "the stretch at %g s has a duration of %g s", start, duration);
    }
    if (!(start <= LATEST_SECONDS) || duration > LATEST_SECONDS) {
        return FAIL(error, "the stretch at %g s ends later than any recording", start);
    }
    if (excerpt->duration > 0) {
        double left = excerpt->duration - start;
        if (left <= 0 || duration > left + AUDIO_OVERSHOOT_SECONDS) {
            return FAIL(error, "the stretch at %g s ends after the %g s that a trim leaves", start,
                        excerpt->duration);
        }
        duration = fmin(duration, left);
    }
    excerpt->offset += start;
    excerpt->duration = isnan(duration) ? 0 : duration;
    return true;
}

bool excerpt_pick(Excerpt *excerpt, int channel, Error *error)
{
    if (excerpt->channel == CHANNEL_UNNAMED) {
        excerpt->channel = channel;
        return true;
    }
    return channel <= 0 || FAIL(error, "a further channel is asked for where only one is left");
}

void excerpt_resample(Excerpt *excerpt, double rate)
{
    excerpt->rate = excerpt->rate > 0 ? fmin(excerpt->rate, rate) : rate;
}

bool channel_parse(const char *text, int *channel)
{
    static const struct {
        const char *name;
        int channel;
    } NAMES[] = {{"a", 0},
                 {"b", 1},
                 {"l", 0},
                 {"r", 1},
                 {"left", 0},
                 {"right", 1},
                 {"average", CHANNEL_MEAN},
                 {"mean", CHANNEL_MEAN}};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (strcasecmp(text, NAMES[i].name) == 0) {
            *channel = NAMES[i].channel;
            return true;
        }
    }
    /* pandas writes 1.0 in a column that has gaps. */
    double number;
    if (!parse_real(text, &number) || number < 0 || number >= MOST_CHANNELS ||
        number != floor(number)) {
        return false;
    }
    *channel = (int)number;
    return true;
}

bool channel_read_flag(const char *text, int *channel, Error *error)
{
    *channel = CHANNEL_UNNAMED;
    return !text || channel_parse(text, channel) ||
           FAIL_USAGE(error, "--channel takes " CHANNEL_FORMS ", not \"%s\"", text);
}

bool clock_parse(const char *text, double *seconds)
{
    char copy[LONGEST_CLOCK + 1];
    size_t length = strlen(text);
    if (length > LONGEST_CLOCK) {
        return false;
    }
    memcpy(copy, text, length + 1);
    char *comma = strchr(copy, ',');
    if (comma) {
        *comma = '.';
    }
    bool clock = strchr(copy, ':');
    char *rest = copy;
    *seconds = 0;
    for (int parts = 0; parts < 3 && rest; parts++) {
        double part;
        if (!parse_real(strsep(&rest, ":"), &part) || (clock && signbit(part))) {
            return false;
        }
        *seconds = *seconds * 60 + part;
    }
    return !rest && isfinite(*seconds);
}
