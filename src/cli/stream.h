/* transcribe --stream: printing text as it is heard. */
#pragma once

#include "runtime/runtime.h"

/* The operand that means raw PCM on standard input. */
#define STANDARD_INPUT "-"

/* Prints one line for the recording. The runtime's model is loaded. */
bool stream_transcribe(const Runtime *runtime, const AudioClip *clip, Error *error);
