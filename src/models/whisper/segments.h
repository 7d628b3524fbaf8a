/* Cutting a window's tokens into segments at its timestamps. */
#pragma once

#include "models/whisper/whisper.h"
#include "search/nbest.h"

typedef struct TimedTokens {
    size_t start; /* samples into the window */
    size_t end;
    const int32_t *tokens; /* the hypothesis's own, with their timestamps */
    size_t count;
} TimedTokens;

typedef struct WindowSegments {
    ARRAY(TimedTokens) whole;
    size_t tokens;  /* that those take; the rest begin a segment that the window cuts off */
    size_t samples; /* that they account for, and so where the next window starts */
    bool cut;       /* the token limit has lost some text */
} WindowSegments;

/* `samples` is how many the window holds. */
WindowSegments segments_find(const Whisper *whisper, const BeamHypothesis *hypothesis,
                             size_t samples);
void segments_free(WindowSegments *segments);

/* The text of any number of segments, each after a space unless the language, a code or NULL, is
 * written without. The caller frees it. */
char *segments_text(const Whisper *whisper, const char *language, const int32_t *tokens,
                    size_t count);
