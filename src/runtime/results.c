#include "runtime/results.h"

#include <math.h>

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

json_object *transcript_to_json(const char *path, const Transcript *transcript)
{
    json_object *json = json_object_new_object();
    json_set_string(json, "audio_filepath", path);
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
    return json;
}

json_object *score_to_json(const Score *score, const char *normalizer)
{
    json_object *json = json_object_new_object();
    json_set_real(json, "wer", error_rate(&score->words));
    json_set_real(json, "cer", error_rate(&score->characters));
    json_set_real(json, "mer", error_rate(&score->mixed));
    json_set_int(json, "words", score->words.length);
    json_set_int(json, "substitutions", score->words.substitutions);
    json_set_int(json, "deletions", score->words.deletions);
    json_set_int(json, "insertions", score->words.insertions);
    json_set_int(json, "characters", score->characters.length);
    json_set_int(json, "character_substitutions", score->characters.substitutions);
    json_set_int(json, "character_deletions", score->characters.deletions);
    json_set_int(json, "character_insertions", score->characters.insertions);
    json_set_int(json, "mixed_tokens", score->mixed.length);
    json_set_int(json, "mixed_substitutions", score->mixed.substitutions);
    json_set_int(json, "mixed_deletions", score->mixed.deletions);
    json_set_int(json, "mixed_insertions", score->mixed.insertions);
    json_set_int(json, "utterances", score->utterances);
    json_set_string(json, "normalizer", normalizer);
    return json;
}
