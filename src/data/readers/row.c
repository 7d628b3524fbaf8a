#include "data/readers/row.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "data/readers/records.h"

#define ROUNDING_SECONDS 0.15 /* of three times that are each given to a tenth */

/* The trimmed value of an optional field, or NULL for each way of writing that there is none. */
static char *optional_value(const Row *row, Field field)
{
    static const char *const NOTHING[] = {"", "-", "nan", "na", "n/a", "#n/a", "null", "none"};
    char *value = row->values[field] ? cell_trim(row->values[field]) : NULL;
    for (size_t i = 0; value && !isdigit((unsigned char)value[0]) && i < COUNT_OF(NOTHING); i++) {
        if (strcasecmp(value, NOTHING[i]) == 0) {
            return NULL;
        }
    }
    return value;
}

/* Gives NaN where the row has no such time. */
static bool read_time(const Row *row, Field field, double *seconds, Error *error)
{
    *seconds = NAN;
    const char *written = optional_value(row, field);
    if (!written) {
        return true;
    }
    const char *comma = strchr(written, ',');
    if (comma && !row->decimal_comma && !strchr(written, ':') && strlen(comma + 1) == 3) {
        return FAIL(error,
                    "the comma in the %s \"%s\" could mark decimals or thousands; use a point",
                    field_name(field), written);
    }
    if (!clock_parse(written, seconds)) {
        return FAIL(error, "the %s \"%s\" is not a number of seconds", field_name(field), written);
    }
    *seconds /= row->columns[field].milliseconds ? 1000 : 1;
    return true;
}

static bool read_times(const Row *row, Excerpt *excerpt, double *seconds, Error *error)
{
    double duration;
    double offset;
    double end;
    if (!read_time(row, FIELD_DURATION, &duration, error) ||
        !read_time(row, FIELD_OFFSET, &offset, error) || !read_time(row, FIELD_END, &end, error)) {
        return false;
    }
    if (isnan(offset) && !isnan(end)) {
        offset = duration > 0 ? end - duration : 0;
    }
    if (fabs(end - offset - duration) > ROUNDING_SECONDS) {
        return FAIL(error,
                    "it runs from %g to %g, but its duration is %g; all three are read as seconds, "
                    "and --columns duration=none ignores the last",
                    offset, end, duration);
    }
    if (isnan(offset)) {
        *seconds = duration > 0 ? duration : 0;
        return true;
    }
    if (isnan(duration)) {
        duration = end - offset;
    }
    if (!excerpt_trim(excerpt, offset, duration, error)) {
        return false;
    }
    *seconds = excerpt->duration;
    return true;
}

static bool read_channel(const Row *row, Excerpt *excerpt, Error *error)
{
    const char *written = optional_value(row, FIELD_CHANNEL);
    return !written || channel_parse(written, &excerpt->channel) ||
           FAIL(error,
                "the channel \"%s\" is not " CHANNEL_FORMS "; if the column means something else, "
                "give --columns channel=none",
                written);
}

static bool read_row(List *list, const Row *row, Error *error)
{
    const char *written = row->values[FIELD_AUDIO] ? cell_trim(row->values[FIELD_AUDIO]) : "";
    if (!written[0]) {
        return FAIL(error, "the row names no audio file");
    }
    if (!row->values[FIELD_TEXT]) {
        return FAIL(error, "the row has no text");
    }
    Excerpt excerpt = WHOLE_FILE;
    double seconds = 0;
    if (!read_times(row, &excerpt, &seconds, error) || !read_channel(row, &excerpt, error)) {
        return false;
    }
    Utterance *utterance = list_add(list, row->line, &excerpt);
    list_locate(list, written, utterance);
    utterance->text = list_keep_text(list, row->values[FIELD_TEXT]);
    utterance->language = list_keep_label(list, optional_value(row, FIELD_LANGUAGE));
    utterance->speaker = list_keep_label(list, optional_value(row, FIELD_SPEAKER));
    utterance->hints = row->hints;
    utterance->seconds = seconds;
    utterance->shard = row->has_shard ? row->shard : NO_SHARD;
    return true;
}

void list_add_row(List *list, const Row *row)
{
    Error error;
    if (!read_row(list, row, &error)) {
        list_add_bad_row(list, row->line, error.message);
    }
}
