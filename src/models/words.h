/* From tokens and their frames to words and their times, for every CTC and transducer model. */
#pragma once

#include "models/transcript.h"
#include "search/frames.h"

typedef struct WordSource {
    const void *model;
    /* The text of any run of tokens, which the caller frees. */
    char *(*spell)(const void *model, const int32_t *tokens, size_t count);
    double frame_seconds;
    int frames_before; /* that the walk passed before the sound's first */
} WordSource;

/* Adds a segment over some of the sound's frames, within a recording of so many seconds. */
void transcript_add_frames(Transcript *transcript, FrameSpan span, WordSource source,
                           double seconds, const char *text);

/* Gives its words to a transcript whose segments hold the text of the walk's tokens. The words are
 * cut from that text, so they spell it, and their tokens' times are kept within the segments. The
 * timing fails if the tokenizer writes other letters for tokens together than for each alone. */
void words_from_walk(Transcript *transcript, const Walk *walk, WordSource source);

/* Gives an empty transcript the walk through a clip of so many seconds: one segment from its first
 * token to its last, and its words. */
void transcript_from_walk(Transcript *transcript, const Walk *walk, WordSource source,
                          double seconds);
