/* channel_selector: one channel of sound, of a spectrum or of features. */
#include "audio/steps/step.h"
#include "base/counted.h"

enum { DRAWN = -AUDIO_MOST_CHANNELS - 1 };

typedef struct Selector {
    json_object *written; /* train_channel */
    int in_training;      /* or DRAWN. As in Python, -1 is the last */
    int otherwise;
    int axis;
} Selector;

static bool prepare(void *settings, Error *error)
{
    Selector *selector = settings;
    if (selector->axis != 1) {
        return FAIL(error, "\"axis\" must be 1, where the channels are");
    }
    if (!selector->written || string_equal(json_object_get_string(selector->written), "random")) {
        return true;
    }
    int channel = selector->in_training = json_object_get_int(selector->written);
    return (json_object_is_type(selector->written, json_type_int) && channel > DRAWN) ||
           FAIL(error, "\"train_channel\" must be a channel's number or random");
}

static int wanted(const Selector *selector, const StepCall *call)
{
    return call->training ? selector->in_training : selector->otherwise;
}

static bool select_shape(const void *settings, const StepCall *call, SignalShape *shape,
                         Error *error)
{
    int channel = wanted(settings, call);
    int channels = (int)MAX(shape->channels, 1);
    shape->channels = 0;
    return !call->id || channel == DRAWN || (channel >= -channels && channel < channels) ||
           FAIL(error, "there is no channel %d: it gets %s, counted from 0", channel,
                counted(channels, "channel").text);
}

static bool apply(const void *settings, StepCall *call, Features *features, Error *error)
{
    (void)error;
    int channel = wanted(settings, call);
    int channels = (int)MAX(features->shape.channels, 1);
    channel = channel == DRAWN ? (int)random_below(&call->random, channels)
                               : (channel + channels) % channels;
    features_replace(features, features_channel(features, channel));
    return true;
}

const StepType CHANNEL_SELECTOR_STEP = {
    .name = "channel_selector",
    .channels = CHANNELS_TOGETHER,
    .keys = (const StepKey[]){{"train_channel", KEY_ANY, offsetof(Selector, written)},
                              {"eval_channel", KEY_INT, offsetof(Selector, otherwise),
                               -AUDIO_MOST_CHANNELS, AUDIO_MOST_CHANNELS},
                              {"axis", KEY_INT, offsetof(Selector, axis), -2, 2},
                              {0}},
    .defaults = &(const Selector){.in_training = DRAWN, .axis = 1},
    .size = sizeof(Selector),
    .prepare = prepare,
    .shape = select_shape,
    .apply = apply,
};
