/* Tokenizers differ in the white space that they put between tokens, but not in the rest. So the
 * nth visible character of the text belongs to the token that spells the nth on its own. */
#include "models/words.h"

#include <math.h>
#include <string.h>

#include "text/breaks.h"
#include "text/unicode.h"

enum { LONGEST_CHARACTER = 4 }; /* in bytes, each of which may be a token */

/* Goes through the tokens, as the text is read. */
typedef struct Cursor {
    const Transcript *transcript;
    const Walk *walk;
    WordSource source;
    size_t next;    /* token */
    size_t segment; /* of the token in hand */
    size_t left;    /* its visible characters that the text has yet to show */
    double start;
    double end;
    bool ran_out; /* of tokens */
} Cursor;

static size_t count_visible(const char *text)
{
    size_t count = 0;
    while (*text) {
        count += !unicode_is_separator(unicode_next(&text));
    }
    return count;
}

static char *spell_next(const Cursor *cursor, size_t count)
{
    const WordSource *source = &cursor->source;
    return source->spell(source->model, cursor->walk->tokens.items + cursor->next, count);
}

/* How many of the next tokens are the bytes of one character; 1 if none are. */
static size_t count_bytes(const Cursor *cursor)
{
    size_t most = MIN((size_t)LONGEST_CHARACTER, cursor->walk->tokens.count - cursor->next);
    size_t broken = 1; /* or they spell U+FFFD itself */
    for (size_t count = 2; count <= most; count++) {
        AUTO_FREE char *text = spell_next(cursor, count);
        if (unicode_is_single(text) && unicode_peek(text) != REPLACEMENT_CHARACTER) {
            return count;
        }
        broken = unicode_is_single(text) ? count : broken;
    }
    return broken;
}

static void set_times(Cursor *cursor, FrameSpan span)
{
    const WordSource *source = &cursor->source;
    double start = (double)(span.first - source->frames_before) * source->frame_seconds;
    double end = (double)(span.end - source->frames_before) * source->frame_seconds;
    const Segment *segments = cursor->transcript->segments.items;
    while (cursor->segment + 1 < cursor->transcript->segments.count &&
           segments[cursor->segment + 1].start < start + source->frame_seconds / 2) {
        cursor->segment++;
    }
    const Segment *segment = &segments[cursor->segment];
    cursor->start = fmin(fmax(start, segment->start), segment->end);
    cursor->end = fmin(fmax(end, segment->start), segment->end);
}

/* Moves on by a visible character, and tells whether that is the first of its token. */
static bool advance(Cursor *cursor)
{
    bool first = cursor->left == 0;
    while (cursor->left == 0 && cursor->next < cursor->walk->tokens.count) {
        AUTO_FREE char *alone = spell_next(cursor, 1);
        size_t count = unicode_peek(alone) == REPLACEMENT_CHARACTER ? count_bytes(cursor) : 1;
        AUTO_FREE char *joined = count > 1 ? spell_next(cursor, count) : NULL;
        cursor->left = count_visible(joined ? joined : alone);
        const FrameSpan *spans = cursor->walk->spans.items + cursor->next;
        set_times(cursor, (FrameSpan){spans[0].first, spans[count - 1].end});
        cursor->next += count;
    }
    cursor->ran_out |= cursor->left == 0;
    cursor->left -= cursor->left > 0;
    return first;
}

/* A model writes punctuation when it is sure of it, which may be long after the word. */
static bool is_spoken(int32_t point)
{
    return unicode_class(point) != 'P' || (point < 0x80 && strchr("%&@#", point));
}

/* Reads the word that begins at `*text`, with whose first character the cursor stands. It leaves
 * both at the next. */
static TimedWord read_word(Cursor *cursor, const char **text)
{
    const char *begin = *text;
    TimedWord word = {.start = cursor->start, .end = cursor->end};
    int32_t spoken = 0; /* the latest such character */
    for (;;) {
        int32_t point = unicode_next(text);
        if (is_spoken(point)) {
            word.start = spoken ? word.start : cursor->start;
            word.end = cursor->end;
            spoken = point;
        }
        int32_t next = unicode_peek(*text);
        if (!next || unicode_is_separator(next) ||
            (advance(cursor) && spoken && breaks_without_space(spoken, point, next))) {
            word.text = string_slice(begin, *text - begin);
            return word;
        }
    }
}

void words_from_walk(Transcript *transcript, const Walk *walk, WordSource source)
{
    if (transcript->segments.count == 0) {
        return;
    }
    Cursor cursor = {transcript, walk, source};
    const char *text = transcript->untrimmed.data;
    for (bool spaced = true; *text;) {
        if (unicode_is_separator(unicode_peek(text))) {
            unicode_next(&text);
            spaced = true;
            continue;
        }
        if (spaced) {
            advance(&cursor);
        }
        TimedWord word = read_word(&cursor, &text);
        word.spaced = spaced;
        array_push(&transcript->words, word);
        spaced = false;
    }
    bool text_is_longer = cursor.ran_out;
    advance(&cursor);
    if (text_is_longer || !cursor.ran_out) { /* as when SentencePiece has rules to denormalise */
        transcript->timing = TIMING_FAILED;
    }
}

/* Counted from the sound's first frame, without the tokens that lie wholly before that. */
static FrameSpan extent_in_sound(const Walk *walk, int frames_before)
{
    int64_t end = MAX(walk_extent(walk).end - frames_before, 0);
    for (size_t i = 0; i < walk->spans.count; i++) {
        FrameSpan span = walk->spans.items[i];
        if (span.end > frames_before) {
            return (FrameSpan){MAX(span.first - frames_before, 0), end};
        }
    }
    return (FrameSpan){end, end};
}

void transcript_add_frames(Transcript *transcript, FrameSpan span, WordSource source,
                           double seconds, const char *text)
{
    transcript_add(transcript, fmin((double)span.first * source.frame_seconds, seconds),
                   fmin((double)span.end * source.frame_seconds, seconds), text);
}

void transcript_from_walk(Transcript *transcript, const Walk *walk, WordSource source,
                          double seconds)
{
    AUTO_FREE char *text = source.spell(source.model, walk->tokens.items, walk->tokens.count);
    transcript_add_frames(transcript, extent_in_sound(walk, source.frames_before), source, seconds,
                          text);
    words_from_walk(transcript, walk, source);
}
