/* A codec library behind one interface. Errors leave the path to the caller. */
#pragma once

#include "audio/audio_file.h"

enum { FRAMES_UNKNOWN = -1, BLOCK_FRAMES = 4096 };

typedef struct Decoder Decoder;

struct Decoder {
    void *handle;
    int rate;
    int channels;
    int64_t frames; /* what the file promises, or FRAMES_UNKNOWN */
    bool scanned;   /* and it has been counted */
    /* NULL where the encoding has no seeks. */
    bool (*seek)(Decoder *decoder, int64_t frame);
    /* Decodes up to `wanted` interleaved frames. `*count` is 0 only at the end. */
    bool (*read)(Decoder *decoder, float *frames, int64_t wanted, int64_t *count, Error *error);
    void (*close)(Decoder *decoder);
};

/* The file must outlive the decoder. Whenever `close` is set, even after a failure, call it. The
 * length may be left unknown unless it is needed. */
bool sndfile_decoder_open(Decoder *decoder, AudioFile *file, bool needs_length, Error *error);
bool ffmpeg_decoder_open(Decoder *decoder, AudioFile *file, bool needs_length, Error *error);
bool mp3_decoder_open(Decoder *decoder, AudioFile *file, Error *error);
/* For one that has passed sound_check. */
void sound_decoder_open(Decoder *decoder, const Sound *sound);

/* Fails past the limits that audio.h states. Whatever counts frames calls it as it goes. */
bool audio_check_limits(int rate, int channels, int64_t frames, Error *error);
