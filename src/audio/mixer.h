/* From a file's channels to the one signal that is heard. */
#pragma once

#include "audio/audio.h"

typedef struct Mixer {
    int channels;
    bool one_channel;
    int channel;
    double channel_energy; /* of all channels together; kept only where several are averaged */
    double mean_energy;
} Mixer;

/* Fails if the clip asks for a channel that the file lacks. */
bool mixer_start(Mixer *mixer, const AudioClip *clip, int channels, Error *error);

/* Replaces `count` interleaved frames by as many samples, at the start of the same memory. */
void mixer_mix(Mixer *mixer, float *frames, int64_t count);

/* Whether the mean of what has been mixed so far is far weaker than its channels. */
bool mixer_cancels(const Mixer *mixer);

/* Gives a notice if so: once for a name, and only for the first few names in the process. */
void mixer_warn(const Mixer *mixer, const char *name);
/* Starts that count again, for a process that does one piece of work after another. */
void mixer_forget_warnings(void);
