#include "data/readers/lhotse.h"

#include <math.h>
#include <string.h>

#include "data/readers/pipeline.h"

/* Lhotse rounds times to samples, and some of its recipes to hundredths of a second. */
static const double ROUNDING_SECONDS = 0.02;

static const char *type_of(json_object *object)
{
    json_object *type = json_member(object, "type");
    return json_object_is_type(type, json_type_string) ? json_object_get_string(type) : "";
}

bool lhotse_is_cut(json_object *object)
{
    return string_ends_with(type_of(object), "Cut") ||
           (json_member(object, "supervisions") && json_member(object, "recording"));
}

const char *lhotse_part(json_object *object)
{
    if (json_member(object, "sources") && json_member(object, "num_samples")) {
        return "recordings";
    }
    static const char *const KEYS[] = {"id",      "recording_id", "start",    "duration",
                                       "channel", "text",         "language", "speaker",
                                       "gender",  "custom",       "alignment"};
    int known = 0;
    for (size_t i = 0; i < COUNT_OF(KEYS); i++) {
        known += json_object_object_get_ex(object, KEYS[i], NULL);
    }
    bool supervision = json_member(object, "recording_id") && json_member(object, "start") &&
                       known == json_object_object_length(object);
    return supervision ? "supervisions" : NULL;
}

static bool apply_transforms(json_object *recording, Excerpt *excerpt, Error *error)
{
    json_object *transforms = json_member(recording, "transforms");
    for (size_t i = 0; i < json_length(transforms); i++) {
        json_object *transform = json_object_array_get_idx(transforms, i);
        const char *name = "";
        double rate = 0;
        if (!json_get_string(transform, "name", &name, error)) {
            return false;
        }
        if (!string_equal(name, "Resample")) {
            return FAIL(error, "Stapes does not reproduce the recording's transform \"%s\"", name);
        }
        if (!json_get_real(json_member(transform, "kwargs"), "target_sampling_rate", &rate,
                           error)) {
            return false;
        }
        excerpt_resample(excerpt, rate);
    }
    return true;
}

/* Where a channel's number stands among a source's, or -1. */
static int place_of(json_object *channel, json_object *channels)
{
    for (size_t i = 0; i < json_length(channels); i++) {
        if (json_object_equal(channel, json_object_array_get_idx(channels, i))) {
            return (int)i;
        }
    }
    return -1;
}

/* `wanted` is a channel's number or a list of them. The numbers run across the sources. */
static json_object *find_source(json_object *recording, json_object *wanted, int *channel,
                                Error *error)
{
    json_object *sources = json_member(recording, "sources");
    size_t count = MAX(json_length(wanted), (size_t)1);
    json_object *first = json_length(wanted) ? json_object_array_get_idx(wanted, 0) : wanted;
    for (size_t i = 0; i < json_length(sources); i++) {
        json_object *source = json_object_array_get_idx(sources, i);
        json_object *channels = json_member(source, "channels");
        int place = place_of(first, channels);
        if (place < 0) {
            continue;
        }
        if (count > 1 && !json_object_equal(wanted, channels)) {
            error_set(error, "the %zu channels are neither one, nor all of one file", count);
            return NULL;
        }
        *channel = count > 1 ? CHANNEL_UNNAMED : json_length(channels) > 1 ? place : CHANNEL_MEAN;
        return source;
    }
    error_set(error, "no source of the recording has the channel");
    return NULL;
}

/* The caller frees the path. */
static char *read_source(json_object *source, Excerpt *excerpt, Error *error)
{
    const char *type = type_of(source);
    const char *text = "";
    bool command = string_equal(type, "command");
    if (!command && !string_equal(type, "file")) {
        error_set(error, "the audio's source is of the type \"%s\", and Stapes reads files", type);
        return NULL;
    }
    if (!json_get_string(source, "source", &text, error)) {
        return NULL;
    }
    if (!text[0]) {
        error_set(error, "the source names no audio file");
        return NULL;
    }
    return command ? pipeline_read(text, excerpt, error) : string_copy(text);
}

static bool apply_times(json_object *cut, json_object *supervision, Excerpt *excerpt, Error *error)
{
    double cut_start = NAN;
    double cut_duration = NAN;
    double start = NAN;
    double duration = NAN;
    if (!json_get_real(cut, "start", &cut_start, error) ||
        !json_get_real(cut, "duration", &cut_duration, error) ||
        !json_get_real(supervision, "start", &start, error) ||
        !json_get_real(supervision, "duration", &duration, error)) {
        return false;
    }
    if (isnan(cut_start + cut_duration + start + duration)) {
        return FAIL(error, "the supervision or its cut lacks a time");
    }
    if (start < -ROUNDING_SECONDS || start + duration > cut_duration + ROUNDING_SECONDS) {
        return FAIL(error,
                    "the supervision from %g s to %g s reaches out of its cut of %g s, which so "
                    "holds only a part of the text",
                    start, start + duration, cut_duration);
    }
    return excerpt_trim(excerpt, cut_start + fmax(start, 0), duration, error);
}

static bool add_supervision(List *list, int line, json_object *cut, json_object *supervision,
                            Error *error)
{
    const char *text = NULL;
    const char *language = NULL;
    json_object *recording = json_member(cut, "recording");
    if (!recording) {
        return FAIL(error, "the cut has no recording, and Stapes does not read features");
    }
    if (!json_get_string(supervision, "text", &text, error) ||
        !json_get_string(supervision, "language", &language, error)) {
        return false;
    }
    if (!text) {
        return FAIL(error, "the supervision has no text");
    }
    /* A cut of one channel is heard through it, whichever its supervisions name. */
    json_object *wanted = json_member(cut, "channel");
    if (json_length(wanted) > 1 && json_member(supervision, "channel")) {
        wanted = json_member(supervision, "channel");
    }
    int channel = CHANNEL_UNNAMED;
    Excerpt excerpt = WHOLE_FILE;
    json_object *source = find_source(recording, wanted, &channel, error);
    AUTO_FREE char *file = source ? read_source(source, &excerpt, error) : NULL;
    if (!file || !apply_transforms(recording, &excerpt, error) ||
        !excerpt_pick(&excerpt, channel, error) ||
        !apply_times(cut, supervision, &excerpt, error)) {
        return false;
    }
    AUTO_FREE char *copy = string_copy(text);
    Utterance *utterance = list_add(list, line, &excerpt);
    list_locate(list, file, utterance);
    utterance->text = list_keep_text(list, copy);
    utterance->language = list_keep_label(list, language);
    utterance->speaker =
        list_keep_label(list, json_object_get_string(json_member(supervision, "speaker")));
    return true;
}

bool lhotse_add_cut(List *list, int line, json_object *cut, Error *error)
{
    if (json_member(cut, "tracks")) {
        return FAIL(error,
                    "the cut is mixed or padded from tracks, which Stapes does not reproduce");
    }
    json_object *supervisions = json_member(cut, "supervisions");
    size_t count = json_length(supervisions);
    for (size_t i = 0; i < count; i++) {
        if (!add_supervision(list, line, cut, json_object_array_get_idx(supervisions, i), error)) {
            if (count > 1) {
                error_prefix(error, "supervision %zu", i + 1);
            }
            list_add_bad_row(list, line, error->message);
        }
    }
    return count > 0 || FAIL(error, "the cut has no supervision, and so no text");
}
