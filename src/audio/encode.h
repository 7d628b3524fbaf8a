/* Mono samples as the bytes of a file that any browser plays. */
#pragma once

#include "audio/audio.h"
#include "base/strings.h"

typedef enum AudioEncoding {
    AUDIO_AS_WAV, /* of 16 bits */
    AUDIO_AS_MP3, /* at a rate for speech; libsndfile may have been built without it */
} AudioEncoding;

/* Fills an empty buffer, which stays empty after a failure. */
bool audio_encode(const Samples *samples, int rate, AudioEncoding encoding, Buffer *file,
                  Error *error);
