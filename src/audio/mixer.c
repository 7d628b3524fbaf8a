#include "audio/mixer.h"

#include <pthread.h>

#include "base/counted.h"
#include "base/log.h"
#include "base/strings.h"

enum { MOST_WARNINGS = 3 };

/* Of the energy that the mean would have if the channels were unrelated: 10 dB less. */
static const double CANCELLED_SHARE = 0.1;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Strings warned;

bool mixer_start(Mixer *mixer, const AudioClip *clip, int channels, Error *error)
{
    *mixer = (Mixer){channels, clip->one_channel, clip->channel};
    if (clip->one_channel && (clip->channel < 0 || clip->channel >= channels)) {
        return FAIL(error, "there is no channel %d: the file has %s, counted from 0", clip->channel,
                    counted(channels, "channel").text);
    }
    return true;
}

static void average(Mixer *mixer, float *frames, int64_t count)
{
    int channels = mixer->channels;
    double channel_energy = 0;
    double mean_energy = 0;
    for (int64_t frame = 0; frame < count; frame++) {
        float sum = 0;
        float squares = 0;
        for (int channel = 0; channel < channels; channel++) {
            float sample = frames[frame * channels + channel];
            sum += sample;
            squares += sample * sample;
        }
        frames[frame] = sum / channels;
        channel_energy += squares;
        mean_energy += frames[frame] * frames[frame];
    }
    mixer->channel_energy += channel_energy;
    mixer->mean_energy += mean_energy;
}

void mixer_mix(Mixer *mixer, float *frames, int64_t count)
{
    if (mixer->channels > 1 && mixer->one_channel) {
        for (int64_t frame = 0; frame < count; frame++) {
            frames[frame] = frames[frame * mixer->channels + mixer->channel];
        }
    } else if (mixer->channels > 1) {
        average(mixer, frames, count);
    }
}

bool mixer_cancels(const Mixer *mixer)
{
    double if_unrelated = mixer->channel_energy / mixer->channels / mixer->channels;
    return mixer->mean_energy < CANCELLED_SHARE * if_unrelated;
}

void mixer_warn(const Mixer *mixer, const char *name)
{
    if (!mixer_cancels(mixer)) {
        return;
    }
    pthread_mutex_lock(&lock);
    if (warned.count < MOST_WARNINGS && !strings_contain(&warned, name)) {
        strings_add(&warned, name);
        notice("warning: %s: its channels cancel when they are averaged; pick one with --channel%s",
               name, warned.count == MOST_WARNINGS ? " (`stapes check` finds any others)" : "");
    }
    pthread_mutex_unlock(&lock);
}

void mixer_forget_warnings(void)
{
    pthread_mutex_lock(&lock);
    strings_free(&warned);
    pthread_mutex_unlock(&lock);
}
