/* Telling the name of an audio file from other text. No file is opened. */
#pragma once

#include "base/strings.h"

/* Whether some cell ends as the name of an audio file does. */
bool cells_name_audio(const Strings *cells);
bool cell_names_audio(const char *cell);

/* The place of its extension among those of audio files, lossless ones first; or -1. */
int audio_extension_rank(const char *name);
