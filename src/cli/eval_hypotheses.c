#include "cli/eval_hypotheses.h"

#include "base/path.h"
#include "cli/terminal.h"
#include "eval/matching.h"

static void add_counts(json_object *json, const Score *score)
{
    json_set_int(json, "words", score->words.length);
    json_set_int(json, "word_errors", edits_count(&score->words));
    json_set_int(json, "characters", score->characters.length);
    json_set_int(json, "character_errors", edits_count(&score->characters));
}

/* Gives `json` a reference and the transcript that goes with it, which it returns. */
static const Transcript *add_pair(json_object *json, const Matching *matching, bool scored,
                                  int voice, const Transcript *transcript)
{
    int partner = scored ? matching_partner(matching, UNIT_WORDS, voice) : voice;
    json_set_string(json, "text", scored ? matching->said[voice] : NULL);
    json_set_string(json, "pred_text", matching->heard[partner]);
    return partner > 0 && transcript->second ? transcript->second : transcript;
}

static json_object *list_pairs(const Matching *matching, bool scored, const Transcript *transcript)
{
    json_object *list = json_object_new_array();
    for (int voice = 0; voice < matching->count; voice++) {
        json_object *item = json_object_new_object();
        transcript_list_alternatives(add_pair(item, matching, scored, voice, transcript), item);
        json_object_array_add(list, item);
    }
    return list;
}

char *hypothesis_line(const Model *model, const Normalizer *normalizer, const Utterance *utterance,
                      const Transcript *transcript)
{
    AUTO(voices_free) Voices said = voices_said(model, utterance);
    AUTO(voices_free) Voices heard = voices_heard(transcript);
    AUTO(matching_free) Matching matching = matching_of(normalizer, &said, &heard);
    AUTO_JSON json_object *json = json_object_new_object();
    AUTO_FREE char *absolute = path_absolute(utterance->audio.path);
    AudioClip clip = utterance->audio;
    clip.path = absolute;
    AUTO_FREE char *path = audio_name(&clip);
    json_set_string(json, "audio_filepath", path);
    if (utterance->stored) {
        json_set_string(json, "id", utterance->stored->id);
    }
    if (utterance->audio.offset > 0 || utterance->audio.duration > 0) {
        json_set_real(json, "offset", utterance->audio.offset);
        json_set_real(json, "duration", utterance->seconds);
    }
    const Transcript *first = add_pair(json, &matching, said.count > 0, 0, transcript);
    if (said.count > 0) {
        Score score = matching_score(&matching);
        add_counts(json, &score);
    }
    if (transcript->tagged) {
        tags_list(&transcript->tags, "pred_", json);
    }
    transcript_list_alternatives(first, json);
    if (matching.count > 1) {
        json_object_object_add(json, "voices", list_pairs(&matching, said.count > 0, transcript));
    }
    return terminal_json(json); /* the file may be /dev/stdout */
}
