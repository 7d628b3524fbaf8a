#include "cli/transcript_formats.h"

#include "cli/terminal.h"
#include "models/captions.h"
#include "runtime/results.h"

bool format_is_subtitles(const char *format)
{
    return string_equal(format, "srt") || string_equal(format, "vtt");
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
        AUTO_JSON json_object *json = transcript_to_json(recording->audio.path, transcript);
        return terminal_json(json);
    }
    Buffer lines = {0};
    for (const Transcript *voice = transcript; voice; voice = voice->second) {
        AUTO_FREE char *text = transcript_text(voice);
        AUTO_FREE char *line = terminal_line(text, keep_direction);
        buffer_printf(&lines, "%s\n", line);
    }
    return buffer_take(&lines);
}
