/* What a row will give, known without loading it: for batches, the memory plan and admission. */
#include <math.h>

#include "base/log.h"
#include "data/stored.h"
#include "models/espnet/front_end.h"
#include "models/espnet/hearing.h"

/* Only steps that start from sound change the number of frames. */
static int frames_of(const Espnet *espnet, size_t samples, PreprocessCase which)
{
    int rate = espnet->model.sample_rate;
    if (!espnet->hearing->from_sound) {
        return (int)(samples * STORED_FRAMES_A_SECOND / rate);
    }
    SignalShape shape = {.rows = samples, .columns = 1, .rate = rate};
    Error too_short;
    return preprocess_shape(espnet->hearing->preprocess, NULL, which, &shape, &too_short)
               ? (int)shape.rows
               : 0;
}

FeatureShape espnet_feature_shape(const Model *model, size_t samples)
{
    const Espnet *espnet = (const Espnet *)model;
    const Hearing *hearing = espnet->hearing;
    int plain = frames_of(espnet, samples, PREPROCESS_EVALUATION);
    int slowed = frames_of(espnet, samples, PREPROCESS_LONGEST_IN_TRAINING);
    SignalShape frame = {1, espnet->input_sizes[0], espnet->takes_spectra,
                         .channels = hearing->most_channels};
    FeatureShape shape = {MAX(plain, slowed), (int)feature_floats(frame), hearing->most_channels};
    for (int i = 1; i < espnet->input_count; i++) {
        double stretch = hearing->most_stretch[i] > 0 ? hearing->most_stretch[i] : 1;
        shape.other_frames[i - 1] = (int)fmin(ceil(shape.frames * stretch), MATRIX_MOST_NUMBERS);
        shape.other_floats += (size_t)shape.other_frames[i - 1] * espnet->input_sizes[i];
    }
    return shape;
}

/* Sound that never met a preprocess file declares its samples, which no limit is meant for. */
static bool declares_frames(const Espnet *espnet, const Utterance *utterance)
{
    enum { MOST_FRAMES_A_SECOND = 2000 };
    if (!utterance->stored || espnet->hearing->steps.filters) {
        return false;
    }
    if (row_has_features(utterance)) {
        return true;
    }
    return espnet->takes_spectra
               ? utterance->stored->inputs->bins == espnet->input_sizes[0]
               : utterance->stored->inputs->frames <= utterance->seconds * MOST_FRAMES_A_SECOND;
}

BatchItem espnet_batch_item(const Model *model, const Utterance *utterance)
{
    const Espnet *espnet = (const Espnet *)model;
    const StoredRow *row = utterance->stored;
    BatchItem item = {row ? row->id : utterance->written, row ? row->category : NULL};
    for (int voice = 1; row && voice < row->output_count; voice++) {
        item.other_tokens = MAX(item.other_tokens, row->outputs[voice].length);
    }
    if (row && declares_frames(espnet, utterance)) {
        item.frames = row->inputs->frames;
        /* ESPnet counts bins by the second axis, whichever that is. */
        item.features = row->inputs->channels ? row->inputs->channels : row->inputs->bins;
        item.tokens = row->output_count ? row->outputs->length : 0;
        item.classes = row->output_count ? row->outputs->classes : 0;
        return item;
    }
    AUTO(tokens_free) Tokens tokens = {0};
    espnet_voice_tokens(espnet, utterance, 0, &tokens);
    size_t samples = (size_t)llround(utterance->seconds * model->sample_rate);
    item.frames = frames_of(espnet, samples, PREPROCESS_EVALUATION);
    item.features = espnet->input_sizes[0];
    item.tokens = (int)tokens.count;
    item.classes = espnet->classes;
    return item;
}

/* One input of a row that is being judged. */
typedef struct Trial {
    Espnet *espnet;
    const Utterance *utterance;
    const Admission *admission;
    int input;
    SignalShape result; /* after the steps */
} Trial;

static bool try_shape(Trial *trial, SignalShape shape, Error *error)
{
    const Espnet *espnet = trial->espnet;
    AUTO_FREE char *id = hearing_id_of(trial->utterance);
    PreprocessCase which =
        trial->admission->training ? PREPROCESS_SHORTEST_IN_TRAINING : PREPROCESS_EVALUATION;
    trial->result = shape;
    return hearing_narrow(espnet, trial->utterance, &trial->result, error) &&
           preprocess_shape(espnet->hearing->preprocess, id, which, &trial->result, error) &&
           hearing_check_result(espnet, trial->input, trial->result, error);
}

/* A data.json's sound is never resampled, and unlike fbank, stft does not ask for its rate. */
static void compare_rate(Espnet *espnet, const Utterance *utterance, int rate)
{
    if (espnet->takes_spectra && rate != espnet->model.sample_rate &&
        !espnet->hearing->warned_of_rate) {
        notice("warning: %s:%d: the sound has %d Hz, and the model's --fbank-fs is %d; as in "
               "ESPnet, a data.json's sound is not resampled",
               utterance->list, utterance->line, rate, espnet->model.sample_rate);
        espnet->hearing->warned_of_rate = true;
    }
}

static bool try_sound(Trial *trial, Error *error)
{
    const Utterance *utterance = trial->utterance;
    const InputFacts *opened = trial->admission->inputs;
    bool split = splits_channels(trial->espnet, utterance);
    const InputFacts *facts = opened ? &opened[split ? 0 : trial->input] : NULL;
    int rate = trial->espnet->model.sample_rate;
    double seconds = facts ? facts->audio.seconds : utterance->seconds;
    SignalShape shape = {(size_t)llround(seconds * rate), 1, .rate = rate,
                         .channels = facts ? facts->shape.channels : 0};
    if (facts && utterance->stored) {
        compare_rate(trial->espnet, utterance, facts->shape.rate);
        shape = facts->shape;
    }
    if (split && facts &&
        !(hearing_narrow(trial->espnet, utterance, &shape, error) &&
          hearing_check_channels(trial->espnet, shape, error))) {
        return false;
    }
    shape.channels = split ? 0 : shape.channels;
    if (cuts_recordings(trial->espnet->hearing)) {
        shape.rows = MIN(shape.rows, trial->espnet->model.window_samples);
    }
    return try_shape(trial, shape, error);
}

/* A row may declare the shape of its file, or that after preprocessing, or a wrong one. So the file
 * is asked before a row is refused, and its answer stands for the rows that declare the same. */
static bool try_features(Trial *trial, Error *error)
{
    Hearing *hearing = trial->espnet->hearing;
    if (trial->admission->inputs) {
        return try_shape(trial, trial->admission->inputs[trial->input].shape, error);
    }
    const StoredInput *input = &trial->utterance->stored->inputs[trial->input];
    Correction *last = &hearing->corrections[trial->input];
    SignalShape declared = {input->frames, input->bins, .channels = input->channels};
    SignalShape shape = declared;
    if (declared.columns == last->declared.columns &&
        !declared.channels == !last->declared.channels) {
        shape = last->held;
        shape.rows = declared.rows;
        shape.channels = declared.channels ? declared.channels : shape.channels;
    }
    if (try_shape(trial, shape, error)) {
        return true;
    }
    InputFacts held;
    if (!row_inspect(hearing->files, trial->utterance, trial->input, true, &held, error) ||
        !try_shape(trial, held.shape, error)) {
        return false;
    }
    *last = (Correction){declared, held.shape};
    return true;
}

static bool try_inputs(Espnet *espnet, const Utterance *utterance, const Admission *admission,
                       SignalShape *results, Error *error)
{
    const Hearing *hearing = espnet->hearing;
    bool several = row_input_count(utterance) > 1;
    for (int i = 0; i < espnet->input_count; i++) {
        Trial trial = {espnet, utterance, admission, i};
        if (!hearing_check_kind(hearing, utterance, i, error) ||
            !(hearing->from_sound ? try_sound : try_features)(&trial, error)) {
            return several && FAIL_WITHIN(error, "input %d", i + 1);
        }
        results[i] = trial.result;
    }
    return true;
}

/* Loaders read these, but by then every row has been seen once, and none is a new record. */
static void note_sizes(Espnet *espnet, const SignalShape *results)
{
    Hearing *hearing = espnet->hearing;
    if ((int)results->channels > hearing->most_channels) {
        hearing->most_channels = (int)results->channels;
    }
    for (int i = 1; i < espnet->input_count; i++) {
        double stretch = (double)results[i].rows / (double)MAX(results->rows, 1);
        if (stretch > hearing->most_stretch[i]) {
            hearing->most_stretch[i] = stretch;
        }
    }
}

Verdict espnet_admit_row(Espnet *espnet, const Utterance *utterance, Admission *admission,
                         Error *cause)
{
    if (utterance->seconds > WINDOW_SECONDS && !cuts_recordings(espnet->hearing)) {
        error_set(cause, "%.2f s is longer than the model's window of %d s", utterance->seconds,
                  WINDOW_SECONDS);
        return admission->training ? ROW_TOO_LONG : ROW_UNREADABLE_AUDIO;
    }
    if (!hearing_check_count(espnet, utterance, cause)) {
        return ROW_MALFORMED;
    }
    SignalShape results[MAX_INPUTS] = {0};
    if (!try_inputs(espnet, utterance, admission, results, cause) ||
        (espnet->front_end &&
         !array_front_end_takes(espnet->front_end, (int)results->channels, cause))) {
        return ROW_UNREADABLE_AUDIO;
    }
    if (espnet->model.trim_silence && (utterance->stored || espnet->model.hears_channels)) {
        error_set(cause, "--trim-silence cannot cut %s for an ESPnet model",
                  utterance->stored ? "a data.json's rows" : "the channels of an array");
        return ROW_MALFORMED;
    }
    Verdict verdict = espnet_admit_text(espnet, utterance, admission, cause);
    if (verdict == ROW_USABLE) {
        note_sizes(espnet, results);
    }
    return verdict;
}
