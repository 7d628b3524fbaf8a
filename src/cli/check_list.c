#include <math.h>
#include <string.h>

#include "base/path.h"
#include "base/utf8.h"
#include "cli/check_output.h"
#include "cli/terminal.h"
#include "data/readers/funasr.h"
#include "data/stored.h"

/* A stretch is cut at whole samples, rounding down, so its measured length could lose one when it
 * is read back. A sample lasts at most a millisecond, and more than a microsecond. */
static double stretch_duration(const Utterance *utterance)
{
    double asked = utterance->audio.duration;
    return asked > 0 && asked - utterance->seconds < 1e-3
               ? asked
               : floor(utterance->seconds * 1e6 + 1.5) / 1e6;
}

bool check_print_row(const Utterance *utterance, Error *error)
{
    if (!row_has_clip(utterance)) {
        return FAIL(error, "%s:%d: --list writes a manifest of audio files, and %s is none",
                    utterance->list, utterance->line, utterance->written);
    }
    if (row_input_count(utterance) > 1 || row_output_count(utterance) > 1) {
        return FAIL(error,
                    "%s:%d: --list writes a manifest, whose rows cannot have several inputs "
                    "or outputs",
                    utterance->list, utterance->line);
    }
    AUTO_FREE char *absolute = path_absolute(utterance->audio.path);
    AudioClip clip = utterance->audio;
    clip.path = absolute;
    AUTO_FREE char *name = audio_name(&clip);
    if (!utf8_valid(name, strlen(name))) {
        return FAIL(error, "%s:%d: a manifest cannot name %s, because the path is not UTF-8",
                    utterance->list, utterance->line, name);
    }
    bool stretch = clip.offset > 0 || clip.duration > 0;
    AUTO_JSON json_object *json = json_object_new_object();
    json_set_string(json, "audio_filepath", name);
    json_set_real(json, "duration", stretch ? stretch_duration(utterance) : utterance->seconds);
    json_set_string(json, "text", utterance->text);
    if (stretch) {
        json_set_real(json, "offset", clip.offset);
    }
    if (clip.one_channel) {
        json_set_int(json, "channel_selector", clip.channel);
    }
    if (utterance->language) {
        json_set_string(json, "lang", utterance->language);
    }
    if (utterance->speaker) {
        json_set_string(json, "speaker", utterance->speaker);
    }
    funasr_write_hints(utterance, name, json);
    terminal_print_json(json);
    return true;
}
