#include "models/transcript.h"

static char *trimmed_copy(const char *text)
{
    AUTO_FREE char *copy = string_copy(text);
    return string_copy(string_trim(copy));
}

void transcript_add(Transcript *transcript, double start, double end, const char *text)
{
    buffer_append_string(&transcript->untrimmed, text);
    AUTO_FREE char *trimmed = trimmed_copy(text);
    if (trimmed[0]) {
        array_push(&transcript->segments, (Segment){start, end, TAKE(trimmed)});
    }
}

void transcript_add_alternative(Transcript *transcript, const char *text, const Tokens *tokens,
                                double score)
{
    Alternative alternative = {trimmed_copy(text), .score = score};
    for (size_t i = 0; i < tokens->count; i++) {
        array_push(&alternative.tokens, tokens->items[i]);
    }
    array_push(&transcript->alternatives, alternative);
}

void transcript_list_alternatives(const Transcript *transcript, json_object *object)
{
    if (!transcript->ranked) {
        return;
    }
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < transcript->alternatives.count; i++) {
        const Alternative *alternative = &transcript->alternatives.items[i];
        json_object *tokens = json_object_new_array();
        for (size_t j = 0; j < alternative->tokens.count; j++) {
            json_object_array_add(tokens, json_object_new_int(alternative->tokens.items[j]));
        }
        json_object *item = json_object_new_object();
        json_set_string(item, "text", alternative->text);
        json_object_object_add(item, "tokens", tokens);
        json_set_real(item, "score", alternative->score);
        json_object_array_add(list, item);
    }
    json_object_object_add(object, "nbest", list);
}

char *transcript_text(const Transcript *transcript)
{
    return trimmed_copy(transcript->untrimmed.data ? transcript->untrimmed.data : "");
}

void transcript_free(Transcript *transcript)
{
    for (size_t i = 0; i < transcript->segments.count; i++) {
        free(transcript->segments.items[i].text);
    }
    free(transcript->segments.items);
    for (size_t i = 0; i < transcript->alternatives.count; i++) {
        free(transcript->alternatives.items[i].text);
        tokens_free(&transcript->alternatives.items[i].tokens);
    }
    free(transcript->alternatives.items);
    buffer_free(&transcript->untrimmed);
    *transcript = (Transcript){0};
}
