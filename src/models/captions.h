/* Cutting a transcript into cues that can be read in the time that they are shown. */
#pragma once

#include "models/transcript.h"
#include "text/subtitles.h"

typedef ARRAY(Cue) CueList;

/* From the words, if they are timed; otherwise a cue for each segment. The cues are in order, none
 * overlaps the next, and all lie within the recording's `seconds`. Their text is the model's, and
 * may hold control characters. Two voices are cut apart, and their cues do overlap. */
CueList captions_of(const Transcript *transcript, double seconds);
void captions_free(CueList *captions);
