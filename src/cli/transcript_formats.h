/* A transcript as txt, json, srt or vtt. */
#pragma once

#include "data/corpus.h"
#include "models/transcript.h"

bool format_is_subtitles(const char *format);

/* All that is written for one recording, with nothing in it that could steer a terminal but, if
 * `keep_direction`, the text's own changes of direction. The caller frees it. */
char *format_transcript(const char *format, const Utterance *recording,
                        const Transcript *transcript, bool keep_direction);
