/* What a model heard in one recording. */
#pragma once

#include "base/strings.h"
#include "base/tokens.h"
#include "formats/json.h"

typedef struct Segment {
    double start; /* seconds from the start of the clip */
    double end;
    char *text; /* trimmed, never empty */
} Segment;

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
    const char *language; /* the code that it was decoded with, or NULL; the model owns it */
    bool cut;             /* the token limit ended a window */
    bool ranked;          /* an n-best list was asked for; it is empty if nothing was heard */
    ARRAY(Alternative) alternatives; /* best first */
} Transcript;

/* `text` is as the tokenizer wrote it, with any space before its first word. */
void transcript_add(Transcript *transcript, double start, double end, const char *text);
void transcript_add_alternative(Transcript *transcript, const char *text, const Tokens *tokens,
                                double score);
/* Gives the object an "nbest" list, if the transcript is ranked. */
void transcript_list_alternatives(const Transcript *transcript, json_object *object);
/* All of the text, trimmed. The caller frees it. */
char *transcript_text(const Transcript *transcript);
void transcript_free(Transcript *transcript);
