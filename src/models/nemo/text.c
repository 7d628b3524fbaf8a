/* From tokens to a stream's text as they arrive, or to a recording's segments and words. */
#include <string.h>

#include "models/nemo/nemo.h"
#include "text/piece_model.h"
#include "text/unicode.h"

/* The tokens that are kept to tell how the next ones are written. */
enum { TOKENS_OF_CONTEXT = 16 };

#define PAUSE_SECONDS 0.8
#define LONG_SEGMENT_SECONDS 15.0
#define LONGEST_SEGMENT_SECONDS 30.0

/* The length of the text without what later tokens may still change: a space, which punctuation
 * would swallow, or a character of which only some bytes have come. */
static size_t settled_length(const char *text, bool last)
{
    const char *end = text + strlen(text);
    for (const char *before = end; before > text; end = before) {
        int32_t point = unicode_previous(text, &before);
        if (!unicode_is_separator(point) && (last || point != REPLACEMENT_CHARACTER)) {
            break;
        }
    }
    return (size_t)(end - text);
}

void speller_tell(Speller *speller, const Nemo *nemo, bool last, Buffer *out)
{
    Tokens *tokens = &speller->tokens;
    AUTO_FREE char *text = nemo_text(nemo, tokens->items, tokens->count);
    size_t length = settled_length(text, last);
    if (length <= speller->told) {
        return;
    }
    size_t start = speller->begun ? speller->told : MIN(strspn(text, " "), length);
    buffer_append(out, text + start, length - start);
    speller->told = length;
    speller->begun = true;
    if (tokens->count > TOKENS_OF_CONTEXT) {
        const int32_t *latest = tokens->items + tokens->count - TOKENS_OF_CONTEXT;
        AUTO_FREE char *context = nemo_text(nemo, latest, TOKENS_OF_CONTEXT);
        size_t settled = settled_length(context, false);
        if (settled > 0 && string_equal(context + settled, text + length)) {
            memmove(tokens->items, latest, TOKENS_OF_CONTEXT * sizeof *latest);
            tokens->count = TOKENS_OF_CONTEXT;
            speller->told = settled;
        }
    }
}

typedef struct Scribe {
    const Nemo *nemo;
    Transcript *transcript;
    double seconds; /* of the recording */
    Speller speller;
    bool open; /* a segment has begun, and has these frames so far */
    FrameSpan span;
    bool spaced; /* the latest token was a lone space */
} Scribe;

static void close_segment(Scribe *scribe, bool last)
{
    AUTO(buffer_free) Buffer text = {0};
    speller_tell(&scribe->speller, scribe->nemo, last, &text);
    if (text.length > 0) {
        transcript_add_frames(scribe->transcript, scribe->span, nemo_word_source(scribe->nemo),
                              scribe->seconds, text.data);
    }
    scribe->open = false;
}

/* The longer a segment, the less it takes to end it: some scripts have no spaces, and some speakers
 * make no pause. */
static bool ends_segment(const Scribe *scribe, double time, bool begins_word)
{
    double end = nemo_seconds(scribe->nemo, scribe->span.end);
    if (time < end) { /* several tokens at one frame */
        return false;
    }
    bool paused = time - end >= PAUSE_SECONDS;
    double length = time - nemo_seconds(scribe->nemo, scribe->span.first);
    if (length < LONG_SEGMENT_SECONDS) {
        return paused && begins_word;
    }
    return paused || begins_word || length >= LONGEST_SEGMENT_SECONDS;
}

static void take_token(Scribe *scribe, int32_t token, int64_t frame)
{
    const Nemo *nemo = scribe->nemo;
    const char *piece = vocabulary_piece(nemo->vocabulary, token);
    /* A lone space may come at either end of a pause, so it tells nothing of the time. */
    bool space = string_equal(piece, " ") || string_equal(piece, WORD_MARK);
    if (!space) {
        double time = nemo_seconds(nemo, frame);
        bool begins_word = scribe->spaced || string_starts_with(piece, WORD_MARK);
        if (scribe->open && ends_segment(scribe, time, begins_word)) {
            close_segment(scribe, false);
        }
        scribe->span = (FrameSpan){scribe->open ? scribe->span.first : frame, frame + 1};
        scribe->open = true;
    }
    scribe->spaced = space;
    array_push(&scribe->speller.tokens, token);
}

static char *spell(const void *nemo, const int32_t *tokens, size_t count)
{
    return nemo_text(nemo, tokens, count);
}

WordSource nemo_word_source(const Nemo *nemo)
{
    return (WordSource){nemo, spell, nemo_seconds(nemo, 1)};
}

void nemo_write_long(const Nemo *nemo, const Walk *walk, double seconds, Transcript *transcript)
{
    Scribe scribe = {nemo, transcript, seconds};
    for (size_t i = 0; i < walk->tokens.count; i++) {
        take_token(&scribe, walk->tokens.items[i], walk->spans.items[i].first);
    }
    close_segment(&scribe, true);
    tokens_free(&scribe.speller.tokens);
    words_from_walk(transcript, walk, nemo_word_source(nemo));
}
