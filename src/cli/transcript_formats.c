#include "cli/transcript_formats.h"

#include <math.h>

#include "cli/terminal.h"
#include "models/captions.h"

bool format_is_subtitles(const char *format)
{
    return string_equal(format, "srt") || string_equal(format, "vtt");
}

static void set_times(json_object *item, double start, double end)
{
    json_set_real(item, "start", round(start * 1000) / 1000);
    json_set_real(item, "end", round(end * 1000) / 1000);
}

static json_object *list_segments(const Transcript *transcript)
{
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < transcript->segments.count; i++) {
        const Segment *segment = &transcript->segments.items[i];
        json_object *item = json_object_new_object();
        set_times(item, segment->start, segment->end);
        json_set_string(item, "text", segment->text);
        if (transcript->tagged) {
            tags_list(&segment->tags, "", item);
        }
        json_object_array_add(list, item);
    }
    return list;
}

static json_object *list_words(const Transcript *transcript)
{
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < transcript->words.count; i++) {
        const TimedWord *word = &transcript->words.items[i];
        json_object *item = json_object_new_object();
        json_set_string(item, "word", word->text);
        set_times(item, word->start, word->end);
        json_object_array_add(list, item);
    }
    return list;
}

static json_object *describe_voice(const Transcript *transcript, json_object *json)
{
    AUTO_FREE char *text = transcript_text(transcript);
    json_set_string(json, "text", text);
    json_object_object_add(json, "segments", list_segments(transcript));
    if (transcript->timing == TIMING_WORDS) {
        json_object_object_add(json, "words", list_words(transcript));
    }
    transcript_list_alternatives(transcript, json);
    return json;
}

static char *as_json(const Utterance *recording, const Transcript *transcript)
{
    AUTO_JSON json_object *json = json_object_new_object();
    json_set_string(json, "audio_filepath", recording->audio.path);
    json_set_string(json, "language", transcript->language);
    if (transcript->tagged) {
        tags_list(&transcript->tags, "", json);
    }
    describe_voice(transcript, json);
    if (transcript->second) {
        json_object *voices = json_object_new_array();
        for (const Transcript *voice = transcript; voice; voice = voice->second) {
            json_object_array_add(voices, describe_voice(voice, json_object_new_object()));
        }
        json_object_object_add(json, "voices", voices);
    }
    return terminal_json(json);
}

static char *as_subtitles(SubtitleFormat format, const Transcript *transcript, double seconds,
                          bool keep_direction)
{
    AUTO(captions_free) CueList captions = captions_of(transcript, seconds);
    for (size_t i = 0; i < captions.count; i++) {
        AUTO_FREE char *raw = captions.items[i].text;
        captions.items[i].text = terminal_line(raw, keep_direction);
    }
    return subtitles_write(format, captions.items, captions.count);
}

char *format_transcript(const char *format, const Utterance *recording,
                        const Transcript *transcript, bool keep_direction)
{
    if (format_is_subtitles(format)) {
        return as_subtitles(string_equal(format, "srt") ? SUBTITLES_SRT : SUBTITLES_VTT, transcript,
                            recording->seconds, keep_direction);
    }
    if (string_equal(format, "json")) {
        return as_json(recording, transcript);
    }
    Buffer lines = {0};
    for (const Transcript *voice = transcript; voice; voice = voice->second) {
        AUTO_FREE char *text = transcript_text(voice);
        AUTO_FREE char *line = terminal_line(text, keep_direction);
        buffer_printf(&lines, "%s\n", line);
    }
    return buffer_take(&lines);
}
