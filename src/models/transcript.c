#include "models/transcript.h"

#include "text/unicode.h"

static char *trimmed_copy(const char *text)
{
    AUTO_FREE char *copy = string_copy(text);
    return string_copy(string_trim(copy));
}

Transcript *transcript_voice(Transcript *transcript, int voice)
{
    if (voice > 0 && !transcript->second) {
        transcript->second = allocate(1, sizeof *transcript->second);
        *transcript->second =
            (Transcript){.timing = transcript->timing, .ranked = transcript->ranked};
    }
    return voice > 0 ? transcript->second : transcript;
}

void transcript_add(Transcript *transcript, double start, double end, const char *text)
{
    buffer_append_string(&transcript->untrimmed, text);
    AUTO_FREE char *trimmed = trimmed_copy(text);
    if (trimmed[0]) {
        array_push(&transcript->segments, (Segment){start, end, TAKE(trimmed), transcript->tags});
    }
}

/* Chinese and Japanese, with their own punctuation. */
static bool is_unspaced(int32_t point)
{
    return unicode_is_han_or_kana(point) || (point >= 0x3000 && point <= 0x303F) ||
           (point >= 0xFF01 && point <= 0xFF65);
}

static bool needs_space(const Buffer *before, const char *after)
{
    if (before->length == 0) {
        return false;
    }
    const char *end = before->data + before->length;
    return !is_unspaced(unicode_previous(before->data, &end)) || !is_unspaced(unicode_peek(after));
}

void transcript_join_words(Transcript *whole, const Transcript *piece, double start, bool spaced)
{
    whole->timing = MAX(whole->timing, piece->timing);
    for (size_t i = 0; i < piece->words.count; i++) {
        const TimedWord *word = &piece->words.items[i];
        array_push(&whole->words, (TimedWord){start + word->start, start + word->end,
                                              string_copy(word->text), i ? word->spaced : spaced});
    }
}

void transcript_join(Transcript *whole, const Transcript *piece, double start)
{
    if (whole->segments.count == 0) {
        whole->language = piece->language;
        whole->tagged = piece->tagged;
        whole->tags = piece->tags;
    }
    whole->cut |= piece->cut;
    const char *opening = piece->segments.count > 0 ? piece->segments.items[0].text : "";
    transcript_join_words(whole, piece, start, needs_space(&whole->untrimmed, opening));
    for (size_t i = 0; i < piece->segments.count; i++) {
        const Segment *segment = &piece->segments.items[i];
        buffer_printf(&whole->untrimmed, "%s%s",
                      needs_space(&whole->untrimmed, segment->text) ? " " : "", segment->text);
        array_push(&whole->segments, (Segment){start + segment->start, start + segment->end,
                                               string_copy(segment->text), segment->tags});
    }
}

void tags_list(const Tags *tags, const char *prefix, json_object *object)
{
    const char *const pairs[][2] = {
        {"language", tags->language}, {"emotion", tags->emotion}, {"event", tags->event}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        AUTO_FREE char *key = string_format("%s%s", prefix, pairs[i][0]);
        json_set_string(object, key, pairs[i][1]);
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
    for (size_t i = 0; i < transcript->words.count; i++) {
        free(transcript->words.items[i].text);
    }
    free(transcript->words.items);
    for (size_t i = 0; i < transcript->alternatives.count; i++) {
        free(transcript->alternatives.items[i].text);
        tokens_free(&transcript->alternatives.items[i].tokens);
    }
    free(transcript->alternatives.items);
    buffer_free(&transcript->untrimmed);
    if (transcript->second) {
        transcript_free(transcript->second);
        free(transcript->second);
    }
    *transcript = (Transcript){0};
}
