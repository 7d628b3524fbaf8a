#include "data/readers/funasr.h"

#include <string.h>

#include "base/counted.h"
#include "data/hints.h"

static const char SPEECH_START[] = "<|startofspeech|>";
static const char SPEECH_END[] = "<|endofspeech|>";

/* The path follows an exclamation mark. Two stand for the message's own "audio". */
static bool read_clips(json_object *message, const char *content, Strings *clips, Error *error)
{
    for (const char *at = strstr(content, SPEECH_START); at; at = strstr(at, SPEECH_START)) {
        at += strlen(SPEECH_START);
        const char *end = strstr(at, SPEECH_END);
        if (!end) {
            return FAIL(error, "%s is never closed", SPEECH_START);
        }
        at += at[0] == '!';
        const char *attached = "";
        if (at[0] == '!' && !json_get_string(message, "audio", &attached, error)) {
            return false;
        }
        array_push(clips, at[0] == '!' ? string_copy(attached) : string_slice(at, end - at));
        at = end;
    }
    return true;
}

/* Either is NULL where the message lacks it. */
static bool read_message(json_object *message, const char **role, const char **content,
                         Error *error)
{
    *role = *content = NULL;
    return json_get_string(message, "role", role, error) &&
           json_get_string(message, "content", content, error);
}

static bool complete_from_chat(json_object *messages, Row *row, Error *error)
{
    AUTO(strings_free) Strings clips = {0};
    const char *answer = NULL;
    size_t answers = 0;
    for (size_t i = 0; i < json_object_array_length(messages); i++) {
        json_object *message = json_object_array_get_idx(messages, i);
        const char *role;
        const char *content;
        if (!read_message(message, &role, &content, error) ||
            (content && string_equal(role, "user") &&
             !read_clips(message, content, &clips, error))) {
            return false;
        }
        if (content && string_equal(role, "assistant")) {
            answer = content;
            answers++;
        }
    }
    size_t clip_count = clips.count ? clips.count : row->values[FIELD_AUDIO] != NULL;
    if (clip_count != 1 || answers != 1) {
        return FAIL(error,
                    "a chat must hold one clip and one answer to be an utterance, not %zu and %zu",
                    clip_count, answers);
    }
    if (!row->values[FIELD_AUDIO]) {
        row->values[FIELD_AUDIO] = TAKE(clips.items[0]);
    }
    if (!row->values[FIELD_TEXT]) {
        row->values[FIELD_TEXT] = string_copy(answer);
    }
    return true;
}

static bool complete_field(json_object *object, const char *key, Field field, Row *row,
                           Error *error)
{
    const char *value = NULL;
    /* A key of a known name that holds null is not overruled. */
    if (row->columns[field].present) {
        return true;
    }
    if (!json_get_string(object, key, &value, error)) {
        return false;
    }
    row->values[field] = value ? string_copy(value) : NULL;
    return true;
}

bool funasr_complete(json_object *object, Row *row, Error *error)
{
    json_object *messages = json_member(object, "messages");
    if (json_object_is_type(messages, json_type_array)) {
        return complete_from_chat(messages, row, error);
    }
    return complete_field(object, "source", FIELD_AUDIO, row, error) &&
           complete_field(object, "target", FIELD_TEXT, row, error);
}

bool funasr_may_hint(const Strings *keys)
{
    static const char *const KEYS[] = {"emo_target",   "event_target",   "with_or_wo_itn",
                                       "messages",     "hotwords",       "asr_hotwords",
                                       "hist_context", "one_pass_result"};
    bool found = false;
    for (size_t i = 0; !found && i < COUNT_OF(KEYS); i++) {
        found = strings_contain(keys, KEYS[i]);
    }
    return found;
}

/* An empty text says nothing. */
static bool read_hint(json_object *object, const char *key, const char **hint, Error *error)
{
    const char *text = "";
    bool ok = json_get_string(object, key, &text, error);
    *hint = text[0] ? text : *hint;
    return ok;
}

/* Hands a text to `made`, and lends it. */
static const char *lend(Strings *made, char *text)
{
    array_push(made, text);
    return text;
}

static bool read_words(json_object *object, const char *key, const char **hint, Strings *made,
                       Error *error)
{
    json_object *list = json_member(object, key);
    if (!json_object_is_type(list, json_type_array)) {
        return read_hint(object, key, hint, error);
    }
    AUTO(buffer_free) Buffer joined = {0};
    for (size_t i = 0; i < json_object_array_length(list); i++) {
        json_object *word = json_object_array_get_idx(list, i);
        if (!json_object_is_type(word, json_type_string)) {
            return FAIL(error, "item %zu of \"%s\" is not a string", i + 1, key);
        }
        buffer_printf(&joined, "%s%s", i ? ", " : "", json_object_get_string(word));
    }
    *hint = joined.length ? lend(made, buffer_take(&joined)) : *hint;
    return true;
}

static bool read_request(const char *content, Hints *hints, Strings *made, Error *error)
{
    const char *start = strstr(content, SPEECH_START);
    const char *end = start ? strstr(start, SPEECH_END) : NULL;
    if (!end || strstr(end, SPEECH_START)) {
        return FAIL(error, "the user's message must hold one %s!PATH%s", SPEECH_START, SPEECH_END);
    }
    hints->before = lend(made, string_slice(content, start - content));
    hints->after = end + strlen(SPEECH_END);
    return true;
}

static bool read_prompt(json_object *messages, Hints *hints, Strings *made, Error *error)
{
    const char *request = NULL;
    size_t requests = 0;
    size_t answers = 0;
    for (size_t i = 0; i < json_object_array_length(messages); i++) {
        json_object *message = json_object_array_get_idx(messages, i);
        const char *role;
        const char *content;
        if (!read_message(message, &role, &content, error)) {
            return false;
        }
        if (json_member(message, "prev_content")) {
            return FAIL(error, "\"prev_content\", a given start of the answer, is not supported");
        }
        if (content && !string_equal(role, "system") && !string_equal(role, "user") &&
            !string_equal(role, "assistant")) {
            return FAIL(error, "a message's role is \"%s\", and not system, user or assistant",
                        role ? role : "");
        }
        if (content && string_equal(role, "user")) {
            request = content;
            requests++;
        }
        answers += content && string_equal(role, "assistant");
        hints->system = !hints->system && string_equal(role, "system") ? content : hints->system;
    }
    if (requests != 1 || answers > 1) {
        return FAIL(error,
                    "a chat must have one turn, and this has %s from the user and %zu "
                    "from the assistant",
                    counted(requests, "message").text, answers);
    }
    return read_request(request, hints, made, error);
}

const Hints *funasr_read_hints(json_object *object, Corpus *corpus)
{
    AUTO(strings_free) Strings made = {0};
    json_object *messages = json_member(object, "messages");
    Hints hints = {0};
    Error fault;
    bool ok = read_hint(object, "emo_target", &hints.emotion, &fault) &&
              read_hint(object, "event_target", &hints.event, &fault) &&
              read_hint(object, "with_or_wo_itn", &hints.text_form, &fault) &&
              read_hint(object, "hist_context", &hints.history, &fault) &&
              read_hint(object, "one_pass_result", &hints.first_pass, &fault) &&
              read_words(object, "hotwords", &hints.hot_words, &made, &fault) &&
              read_words(object, "asr_hotwords", &hints.hot_words, &made, &fault) &&
              (!json_object_is_type(messages, json_type_array) ||
               read_prompt(messages, &hints, &made, &fault));
    return hints_keep(corpus, ok ? &hints : &(Hints){.fault = fault.message});
}

static void write_hint(json_object *object, const char *key, const char *hint)
{
    if (hint) {
        json_set_string(object, key, hint);
    }
}

static void write_message(json_object *messages, const char *role, const char *content)
{
    if (content) {
        json_object *message = json_object_new_object();
        json_set_string(message, "role", role);
        json_set_string(message, "content", content);
        json_object_array_add(messages, message);
    }
}

void funasr_write_hints(const Utterance *utterance, const char *clip, json_object *object)
{
    const Hints *hints = utterance->hints ? utterance->hints : &(Hints){0};
    write_hint(object, "emo_target", hints->emotion);
    write_hint(object, "event_target", hints->event);
    write_hint(object, "with_or_wo_itn", hints->text_form);
    write_hint(object, "hist_context", hints->history);
    write_hint(object, "one_pass_result", hints->first_pass);
    write_hint(object, "hotwords", hints->hot_words);
    if (hints->before) {
        AUTO_FREE char *request = string_format("%s%s!%s%s%s", hints->before, SPEECH_START, clip,
                                                SPEECH_END, hints->after);
        json_object *messages = json_object_new_array();
        write_message(messages, "system", hints->system);
        write_message(messages, "user", request);
        write_message(messages, "assistant", utterance->text);
        json_object_object_add(object, "messages", messages);
    }
}
