/* Rows to features: what a data.json has stored, or sound, passed through the model's steps. */
#include <string.h>

#include "audio/quiet.h"
#include "base/counted.h"
#include "base/path.h"
#include "base/random.h"
#include "data/stored.h"
#include "models/espnet/hearing.h"

void inputs_free(Inputs *inputs)
{
    for (size_t i = 0; i < COUNT_OF(inputs->of); i++) {
        features_free(&inputs->of[i]);
    }
}

char *hearing_id_of(const Utterance *utterance)
{
    const AudioClip *clip = &utterance->audio;
    return utterance->stored ? string_copy(utterance->stored->id)
                             : path_stem(clip->member.name ? clip->member.name : clip->path);
}

bool hearing_check_count(const Espnet *espnet, const Utterance *utterance, Error *error)
{
    int count = row_input_count(utterance);
    return count == espnet->input_count || splits_channels(espnet, utterance) ||
           FAIL(error, "it has %s, and the model has --num-encs %d", counted(count, "input").text,
                espnet->input_count);
}

bool hearing_check_channels(const Espnet *espnet, SignalShape shape, Error *error)
{
    return shape.channels == (size_t)espnet->input_count ||
           FAIL(error,
                "it gives %s, and the model has --num-encs %d; give sound with a channel for each, "
                "or a data.json with an input for each",
                counted(MAX(shape.channels, 1), "channel").text, espnet->input_count);
}

bool hearing_check_kind(const Hearing *hearing, const Utterance *utterance, int input, Error *error)
{
    if (hearing->from_sound) {
        return !row_input_has_features(utterance, input) ||
               FAIL(error, "these are stored features, and the model makes its own from sound");
    }
    return row_input_has_features(utterance, input) ||
           FAIL(error, "this is sound, and the model was trained on stored features; give it a "
                       "data.json of features that were made in the same way");
}

bool hearing_narrow(const Espnet *espnet, const Utterance *utterance, SignalShape *shape,
                    Error *error)
{
    const AudioClip *clip = &utterance->audio;
    if (clip->one_channel && shape->channels && (size_t)clip->channel >= shape->channels) {
        return FAIL(error, "there is no channel %d: it has %s, counted from 0", clip->channel,
                    counted(shape->channels, "channel").text);
    }
    if (clip->one_channel || clip->averaged ||
        !(utterance->stored || espnet->model.hears_channels)) {
        shape->channels = 0;
    }
    return true;
}

bool hearing_check_result(const Espnet *espnet, int input, SignalShape shape, Error *error)
{
    const char *when = espnet->hearing->steps.list ? " after preprocessing" : "";
    if (shape.is_complex != espnet->takes_spectra) {
        return shape.is_complex
                   ? FAIL(error,
                          "it is a complex spectrum%s, which only an RNN model with "
                          "--use-frontend takes",
                          when)
                   : FAIL(error,
                          "it has real features%s, and --use-frontend takes the complex "
                          "spectrum that stft gives",
                          when);
    }
    if (shape.channels && !espnet->takes_spectra) {
        return FAIL(error,
                    "it has %s, and the model has no --use-frontend; pick one with --channel or a "
                    "channel_selector step, or give --channel average",
                    counted(shape.channels, "channel").text);
    }
    return shape.columns == (size_t)espnet->input_sizes[input] ||
           FAIL(error, "it has %s a frame%s, and the model takes %d",
                counted(shape.columns, "feature").text, when, espnet->input_sizes[input]);
}

static void dither_silence(const Dither *dither, Features *sound)
{
    size_t shortest = sound->shape.rate / STORED_FRAMES_A_SECOND;
    for (size_t begin = 0, end = 0; end < sound->shape.rows; begin = ++end) {
        while (end < sound->shape.rows && sound->values[end] == 0) {
            end++;
        }
        if (end - begin >= shortest) {
            dither_add(dither, begin, sound->values + begin, end - begin);
        }
    }
}

/* The logarithm of digital silence lies tens of deviations below any recording, and would rule both
 * the statistics and the gradients. So it becomes the faintest noise that 16 bits can hold. */
static void fill_silence(const Hearing *hearing, Features *sound)
{
    if (!hearing->steps.filters || !sound->shape.rate) {
        return;
    }
    if (!sound->shape.channels) {
        dither_silence(&hearing->dither, sound);
    }
    for (size_t channel = 0; channel < sound->shape.channels; channel++) {
        AUTO(features_free) Features one = features_channel(sound, channel);
        dither_silence(&hearing->dither, &one);
        features_set_channel(sound, channel, &one);
    }
}

static bool read_clip(const Model *model, const AudioClip *clip, Features *sound, Error *error)
{
    AUTO(tracks_free) Tracks tracks = {.channels = 1, .rate = model->sample_rate};
    bool ok = model->hears_channels
                  ? audio_load_channels(clip, model->sample_rate, SIZE_MAX, &tracks, error)
                  : audio_load(clip, model->sample_rate, &tracks.samples, error);
    *sound = features_of_tracks(&tracks);
    return ok;
}

static bool read_stored(const Espnet *espnet, const Utterance *utterance, int input,
                        Features *features, Error *error)
{
    const StoredInput *stored = &utterance->stored->inputs[input];
    if (!features_load(espnet->hearing->files, stored->feat, stored->filetype, features, error)) {
        return false;
    }
    SignalShape heard = features->shape;
    if (!hearing_narrow(espnet, utterance, &heard, error)) {
        return FAIL_WITHIN(error, "%s", stored->feat);
    }
    if (heard.channels != features->shape.channels) {
        const AudioClip *clip = &utterance->audio;
        features_replace(features, clip->one_channel ? features_channel(features, clip->channel)
                                                     : features_mean_channel(features));
    }
    return true;
}

static bool read_channels(const Espnet *espnet, const AudioClip *clip, Inputs *inputs, Error *error)
{
    AUTO(features_free) Features sound = {0};
    if (!read_clip(&espnet->model, clip, &sound, error)) {
        return false;
    }
    if (!hearing_check_channels(espnet, sound.shape, error)) {
        audio_blame(clip, error);
        return false;
    }
    fill_silence(espnet->hearing, &sound);
    for (int i = 0; i < espnet->input_count; i++) {
        inputs->of[i] = features_channel(&sound, i);
    }
    return true;
}

bool espnet_read_inputs(const Espnet *espnet, const Utterance *utterance, Inputs *inputs,
                        Error *error)
{
    if (splits_channels(espnet, utterance)) {
        return read_channels(espnet, &utterance->audio, inputs, error);
    }
    if (!hearing_check_count(espnet, utterance, error)) {
        audio_blame(&utterance->audio, error);
        return false;
    }
    for (int i = 0; i < espnet->input_count; i++) {
        Features *input = &inputs->of[i];
        if (!(utterance->stored ? read_stored(espnet, utterance, i, input, error)
                                : read_clip(&espnet->model, &utterance->audio, input, error))) {
            return false;
        }
        fill_silence(espnet->hearing, input);
    }
    return true;
}

static Features copy_rows(const Features *whole, size_t begin, size_t end)
{
    SignalShape shape = whole->shape;
    shape.rows = end - begin;
    Features part = features_new(shape);
    size_t width = feature_floats(whole->shape) / whole->shape.rows;
    memcpy(part.values, whole->values + begin * width, feature_floats(shape) * sizeof(float));
    return part;
}

/* The first channel says where it is quiet. Further inputs are cut at the same share of their
 * length, so that none runs out before the others. */
Inputs espnet_cut_piece(const Inputs *whole, size_t begin, int seconds)
{
    SignalShape first = whole->of[0].shape;
    size_t most = (size_t)seconds * first.rate;
    size_t left = first.rows - begin;
    AUTO(features_free)
    Features ahead = copy_rows(whole->of, begin, begin + MIN(left, 2 * most + 1));
    features_replace(&ahead, features_channel(&ahead, 0));
    size_t end = begin + quiet_piece_length(ahead.values, ahead.shape.rows, most, first.rate);
    Inputs piece = {0};
    for (size_t i = 0; i < COUNT_OF(whole->of) && whole->of[i].values; i++) {
        size_t rows = whole->of[i].shape.rows;
        piece.of[i] =
            copy_rows(&whole->of[i], begin * rows / first.rows, CEIL_DIV(end * rows, first.rows));
    }
    return piece;
}

static bool process_input(const Espnet *espnet, const Example *example, int input, bool augment,
                          Features *features, Error *error)
{
    const Hearing *hearing = espnet->hearing;
    AUTO_FREE char *id = hearing_id_of(example->utterance);
    /* Each input has draws of its own. The steps' numbers count up from 0. */
    uint64_t key =
        input ? random_key(example->key, RANDOM_PREPROCESS, UINT32_MAX - input) : example->key;
    return hearing_check_count(espnet, example->utterance, error) &&
           hearing_check_kind(hearing, example->utterance, input, error) &&
           preprocess_apply(hearing->preprocess, id, augment, key, features, error) &&
           hearing_check_result(espnet, input, features->shape, error);
}

bool espnet_process_inputs(const Espnet *espnet, Inputs *inputs, bool augment, Example *example,
                           Error *error)
{
    for (int i = 0; i < espnet->input_count; i++) {
        if (!process_input(espnet, example, i, augment, &inputs->of[i], error)) {
            row_blame_input(example->utterance, i, error);
            return false;
        }
    }
    example->frames = (int)inputs->of[0].shape.rows;
    example->channels = (int)inputs->of[0].shape.channels;
    example->features = TAKE(inputs->of[0].values);
    for (int i = 1; i < espnet->input_count; i++) {
        Features *other = &inputs->of[i];
        example->other_inputs[i - 1] = (OtherInput){TAKE(other->values), (int)other->shape.rows};
    }
    return true;
}

void espnet_featurize(const Model *model, const Samples *samples, bool augment, Example *example)
{
    const Espnet *espnet = (const Espnet *)model;
    AUTO(inputs_free) Inputs inputs = {{features_of_sound(samples, model->sample_rate)}};
    fill_silence(espnet->hearing, inputs.of);
    Error error;
    if (!espnet_process_inputs(espnet, &inputs, augment, example, &error)) {
        example->problem = string_copy(error.message);
    }
}

bool espnet_fetch(const Model *model, bool augment, Example *example, Error *error)
{
    const Espnet *espnet = (const Espnet *)model;
    AUTO(inputs_free) Inputs inputs = {0};
    if (!espnet_read_inputs(espnet, example->utterance, &inputs, error)) {
        return false;
    }
    example->seconds = stored_seconds(inputs.of[0].shape);
    bool outlasts = example->seconds * model->sample_rate > (double)model->window_samples;
    return outlasts || espnet_process_inputs(espnet, &inputs, augment, example, error);
}
