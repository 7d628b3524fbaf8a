/* Audio files as samples at the rate that a model wants. Safe to use from many threads. */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "formats/tar.h"

/* A file beyond these is refused. */
enum {
    AUDIO_LOWEST_RATE = 1000,
    AUDIO_HIGHEST_RATE = 1536000,
    AUDIO_MOST_CHANNELS = 256,
    AUDIO_MOST_HOURS = 100,
};

/* The most that all readers together keep of where to seek in long recordings. */
enum { AUDIO_INDEX_BYTES = 32 << 20 };

/* Full scale is 1. */
typedef ARRAY(float) Samples;

void samples_append(Samples *samples, const float *more, size_t count);
/* Removes the first `count`, which it must have. */
void samples_drop(Samples *samples, size_t count);
void samples_free(Samples *samples);

/* One channel that lies in memory. */
typedef struct Sound {
    const float *samples;
    size_t count;
    int rate;
} Sound;

/* Fails, as wrong usage, on a rate or a length beyond the limits, and on samples that are not
 * finite, or so far past full scale that they must have another. It may have none. */
bool sound_check(const Sound *sound, Error *error);

/* Lists round their times, so a stretch may run this far past the end of its file, and then stops
 * there. It is Kaldi's limit. */
#define AUDIO_OVERSHOOT_SECONDS 0.5

/* A whole file, or a stretch of one. */
typedef struct AudioClip {
    const char *path;
    double offset;      /* seconds */
    double duration;    /* seconds; 0 reads to the end */
    TarMember member;   /* if it has a name, the file is these bytes of the tar at `path` */
    bool one_channel;   /* rather than the mean of all */
    int channel;        /* from 0 */
    bool averaged;      /* the mean was asked for, so it is taken even where all could be heard */
    const Sound *sound; /* if set, it stands for the file, and `path` only names it */
} AudioClip;

/* The path, or "path:member". The caller frees it. */
char *audio_name(const AudioClip *clip);
/* Puts that name before an error's message. */
void audio_blame(const AudioClip *clip, Error *error);

/* The clip's length, from the file's header where that can be trusted. It finds a file that is
 * missing, cut or not audio; damage in the middle may show only when the clip is read. */
bool audio_measure(const AudioClip *clip, double *seconds, Error *error);

/* What decoding a whole clip shows. */
typedef struct AudioFacts {
    double seconds;
    int rate; /* these two are the file's */
    int channels;
    bool silent;          /* every sample that is heard is zero */
    bool cancels;         /* the channels' mean is heard, and it is far weaker than they are */
    uint64_t fingerprint; /* of the samples that are heard, whatever file they lie in */
} AudioFacts;

/* As audio_measure, with the rate and the channels. The other facts are zero. */
bool audio_outline(const AudioClip *clip, AudioFacts *facts, Error *error);

/* Finds all that audio_measure does, and damage anywhere in the clip. It gives no notice. */
bool audio_inspect(const AudioClip *clip, AudioFacts *facts, Error *error);

typedef struct AudioReader AudioReader;

/* Reads the kinds that docs/audio.md lists, some through the ffmpeg program. Channels that cancel
 * give a notice. Every error begins with the clip's name. audio_close accepts NULL. */
AudioReader *audio_open(const AudioClip *clip, int rate, Error *error);
void audio_close(AudioReader *reader);

/* Appends `count` samples, or fewer only at the end of the clip. The samples do not depend on how
 * the reads are cut, and memory does not grow with the length of the file. */
bool audio_read(AudioReader *reader, size_t count, Samples *samples, Error *error);

/* Appends the whole clip. */
bool audio_load(const AudioClip *clip, int rate, Samples *samples, Error *error);

/* All zeros is empty. */
typedef struct Tracks {
    Samples samples; /* of each moment's channels in turn */
    int channels;
    int rate;
} Tracks;

void tracks_free(Tracks *tracks);

/* Fills empty tracks with every channel of the clip, unless that asks for one or their mean.
 * A rate of 0 keeps the file's. It stops soon after `most` samples. The caller frees the tracks
 * even after a failure. */
bool audio_load_channels(const AudioClip *clip, int rate, size_t most, Tracks *tracks,
                         Error *error);
