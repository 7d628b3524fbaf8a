#include "models/example.h"

#include <math.h>

#include "audio/augment.h"
#include "audio/quiet.h"
#include "base/random.h"
#include "data/stored.h"
#include "models/model.h"

bool example_read(const Model *model, const AudioClip *clip, size_t most, Samples *samples,
                  Error *error)
{
    AudioReader *reader = audio_open(clip, model->sample_rate, error);
    if (!reader) {
        return false;
    }
    bool ok = audio_read(reader, most + 1, samples, error);
    audio_close(reader);
    return ok;
}

static void describe(const Model *model, const Samples *samples, ExampleRecipe recipe,
                     Example *example)
{
    model->family->featurize(model, samples, recipe.augment, example);
    if (recipe.labels && !example->problem) {
        model->family->label(model, example);
    }
}

double example_speed(uint64_t key)
{
    return speed_draw(random_key(key, RANDOM_SPEED, 0));
}

/* Leaves the example without features where the speed stays, as it does if the clip would outgrow
 * the window or become too short for its labels. */
static bool try_other_speed(const Model *model, const Samples *samples, ExampleRecipe recipe,
                            Example *example, Error *error)
{
    double factor = example_speed(example->key);
    if (factor == 1 || (double)samples->count / factor + 1 >= (double)model->window_samples) {
        return true;
    }
    AUTO(samples_free) Samples changed = {0};
    samples_append(&changed, samples->items, samples->count);
    if (!speed_change(&changed, factor, error)) {
        return false;
    }
    Example trial = *example;
    describe(model, &changed, recipe, &trial);
    if (trial.misfit || trial.problem) {
        example_free(&trial);
    } else {
        *example = trial;
    }
    return true;
}

bool example_is_fetched(const Model *model, const Utterance *utterance)
{
    return model->family->fetch && (utterance->stored || model->hears_channels);
}

bool example_check_kind(const Model *model, const Utterance *utterance, bool training, Error *error)
{
    int inputs = row_input_count(utterance);
    int outputs = row_output_count(utterance);
    if (outputs > MAX_VOICES) {
        return FAIL(error, "it has %d outputs, and the limit is %d voices", outputs, MAX_VOICES);
    }
    if (example_is_fetched(model, utterance)) {
        return true;
    }
    if (inputs > 1) {
        return FAIL(error, "it has %d inputs, and a %s model hears one", inputs,
                    model->family->name);
    }
    if (outputs > 1 && training) {
        return FAIL(error, "it has %d outputs, and a %s model learns one", outputs,
                    model->family->name);
    }
    return row_has_clip(utterance) ||
           FAIL(error,
                "a %s model takes audio files, and not ESPnet's filetype %s; give the Kaldi "
                "folder with wav.scp that the data.json was made from",
                model->family->name, utterance->stored->inputs->filetype);
}

static bool fetch(const Model *model, ExampleRecipe recipe, size_t most, Example *example,
                  Error *error)
{
    if (!model->family->fetch(model, recipe.augment, example, error)) {
        return false;
    }
    if (example->seconds * model->sample_rate > (double)most) {
        free(TAKE(example->features));
        example->frames = 0;
    } else if (recipe.labels) {
        model->family->label(model, example);
    }
    return true;
}

static bool fill(const Model *model, ExampleRecipe recipe, Example *example, Error *error)
{
    AUTO(samples_free) Samples samples = {0};
    size_t most = model->window_samples;
    if (recipe.most_seconds > 0) {
        most = (size_t)fmin(recipe.most_seconds * model->sample_rate, (double)most);
    }
    if (example_is_fetched(model, example->utterance)) {
        return fetch(model, recipe, most, example, error);
    }
    if (!example_check_kind(model, example->utterance, false, error) ||
        !example_read(model, &example->utterance->audio, most, &samples, error)) {
        return false;
    }
    if (samples.count > most) {
        return audio_measure(&example->utterance->audio, &example->seconds, error);
    }
    example->seconds = (double)samples.count / model->sample_rate;
    if (model->trim_silence) {
        trim_silence(&samples);
    }
    if (recipe.perturb_speed && !try_other_speed(model, &samples, recipe, example, error)) {
        return false;
    }
    if (!example->features) {
        describe(model, &samples, recipe, example);
    }
    return true;
}

Example example_load(const Model *model, const Utterance *utterance, uint64_t key,
                     ExampleRecipe recipe)
{
    Example example = {.utterance = utterance, .key = key};
    Error error;
    if (!fill(model, recipe, &example, &error)) {
        example.problem = string_copy(error.message);
    }
    return example;
}

bool example_is_labelled(const Example *example)
{
    bool counted = false;
    for (size_t i = 0; i < COUNT_OF(example->counts); i++) {
        counted |= example->counts[i] > 0;
    }
    return counted;
}

void example_free(void *example)
{
    Example *own = example;
    free(own->problem);
    free(own->misfit);
    free(own->features);
    for (size_t i = 0; i < COUNT_OF(own->other_inputs); i++) {
        free(own->other_inputs[i].features);
    }
    tokens_free(&own->labels);
    tokens_free(&own->second_labels);
    *own = (Example){0};
}
