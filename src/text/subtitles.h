/* Writing SubRip and WebVTT, so that players and data/readers/cues.c take the text for text. */
#pragma once

#include "base/strings.h"

/* SubRip has no escapes. So a word joiner, which is invisible, is put after any of these characters
 * that would begin a tag, an entity, a SubStation code or a line of times. */
#define SUBTITLE_GUARD "\u2060"
#define SUBTITLE_GUARDED "<&{\\-:"

typedef enum SubtitleFormat { SUBTITLES_SRT, SUBTITLES_VTT } SubtitleFormat;

typedef struct Cue {
    int64_t start; /* milliseconds */
    int64_t end;
    char *text;  /* valid, without control characters, and more than spaces */
    int speaker; /* from 1, where there are several; their cues may overlap */
} Cue;

/* Whether the text goes into two lines of 42 columns. Lines are broken only at spaces, since a
 * reader takes a break for one. */
bool subtitle_fits(const char *text);

/* The whole file, which the caller frees. */
char *subtitles_write(SubtitleFormat format, const Cue *cues, size_t count);
