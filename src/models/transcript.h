/* What a model heard in one recording. */
#pragma once

#include "base/strings.h"
#include "base/tokens.h"
#include "formats/json.h"

/* What SenseVoice says of a stretch of sound. The model owns these; each may be NULL. */
typedef struct Tags {
    const char *language;
    const char *emotion;
    const char *event;
} Tags;

typedef struct Segment {
    double start; /* seconds from the start of the clip */
    double end;
    char *text; /* trimmed, never empty */
    Tags tags;
} Segment;

typedef struct TimedWord {
    double start;
    double end;
    char *text;
    bool spaced; /* white space parts it from the word before */
} TimedWord;

typedef enum Timing {
    TIMING_SEGMENTS, /* the search does not tell when a word was said */
    TIMING_WORDS,
    TIMING_FAILED, /* it should, but this text could not be placed; ignore the words */
} Timing;

/* An entry of an n-best list. */
typedef struct Alternative {
    char *text;
    Tokens tokens;
    double score;
} Alternative;

/* All zeros is an empty transcript. */
typedef struct Transcript {
    Buffer untrimmed;
    ARRAY(Segment) segments;
    Timing timing;
    ARRAY(TimedWord) words;
    const char *language; /* the code that it was decoded with, or NULL; the model owns it */
    bool cut;             /* the token limit ended a window */
    bool ranked;          /* an n-best list was asked for; it is empty if nothing was heard */
    ARRAY(Alternative) alternatives; /* best first */
    bool tagged;                     /* it and its segments have tags */
    Tags tags;                       /* a new segment gets these too */
    struct Transcript *second;       /* what another voice said meanwhile, or NULL */
} Transcript;

/* Voice 0 is the transcript itself. Voice 1 is made if it has none, to be timed and ranked alike.
 */
Transcript *transcript_voice(Transcript *transcript, int voice);
/* `text` is as the tokenizer wrote it, with any space before its first word. */
void transcript_add(Transcript *transcript, double start, double end, const char *text);
/* Appends the transcript of a piece that begins at `start` seconds. The whole has the language and
 * the tags of its first piece with any text. */
void transcript_join(Transcript *whole, const Transcript *piece, double start);
/* The part of that which appends the words. `spaced` is for the first of them. */
void transcript_join_words(Transcript *whole, const Transcript *piece, double start, bool spaced);
/* Gives the object a "language", an "emotion" and an "event", each key after `prefix`. */
void tags_list(const Tags *tags, const char *prefix, json_object *object);
void transcript_add_alternative(Transcript *transcript, const char *text, const Tokens *tokens,
                                double score);
/* Gives the object an "nbest" list, if the transcript is ranked. */
void transcript_list_alternatives(const Transcript *transcript, json_object *object);
/* All of the text of its own voice, trimmed. The caller frees it. */
char *transcript_text(const Transcript *transcript);
void transcript_free(Transcript *transcript);
