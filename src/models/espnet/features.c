/* Rows to features: what a data.json has stored, or sound, passed through the model's steps. */
#include <math.h>
#include <string.h>

#include "audio/dither.h"
#include "base/counted.h"
#include "base/log.h"
#include "base/path.h"
#include "data/stored.h"
#include "models/espnet/augmentation.h"
#include "models/espnet/espnet.h"
#include "models/espnet/steps.h"
#include "models/statistics.h"

/* ESPnet has no limit. Memory is planned by the rows, so this one costs nothing. */
enum { WINDOW_SECONDS = 3600 };
/* Outside training, longer sound is decoded in pieces. LibriSpeech's tests reach 35 s. */
enum { DECODING_WINDOW_SECONDS = 40 };

typedef struct Hearing {
    Steps steps;
    Preprocess *preprocess;
    FeatureFiles *files;
    bool training;
    bool from_sound;
    bool lacks_statistics;
    Dither dither;
    int declared_bins; /* of the last row that admit had to open */
    int held_bins;     /* and what its file held */
} Hearing;

/* The logarithm of digital silence lies tens of deviations below any recording, and would rule both
 * the statistics and the gradients. So it becomes the faintest noise that 16 bits can hold. */
static void fill_silence(const Hearing *hearing, Features *sound)
{
    size_t shortest = sound->shape.rate / STORED_FRAMES_A_SECOND;
    for (size_t begin = 0, end = 0; hearing->steps.filters && end < sound->shape.rows;
         begin = ++end) {
        while (end < sound->shape.rows && sound->values[end] == 0) {
            end++;
        }
        if (end - begin >= shortest) {
            dither_add(&hearing->dither, begin, sound->values + begin, end - begin);
        }
    }
}

static bool check_kind(const Hearing *hearing, const Utterance *utterance, Error *error)
{
    if (hearing->from_sound) {
        return !row_has_features(utterance) ||
               FAIL(error, "these are stored features, and the model makes its own from sound");
    }
    return row_has_features(utterance) ||
           FAIL(error, "this is sound, and the model was trained on stored features; give it a "
                       "data.json of features that were made in the same way");
}

bool espnet_read_input(const Espnet *espnet, const Utterance *utterance, Features *input,
                       Error *error)
{
    const StoredRow *row = utterance->stored;
    if (row && !features_load(espnet->hearing->files, row->feat, row->filetype, input, error)) {
        return false;
    }
    if (!row) {
        AUTO(samples_free) Samples samples = {0};
        if (!audio_load(&utterance->audio, espnet->model.sample_rate, &samples, error)) {
            return false;
        }
        *input = features_of_sound(&samples, espnet->model.sample_rate);
    }
    fill_silence(espnet->hearing, input);
    return true;
}

/* By which the steps' lists know a row. The caller frees it. */
static char *id_of(const Utterance *utterance)
{
    const AudioClip *clip = &utterance->audio;
    return utterance->stored ? string_copy(utterance->stored->id)
                             : path_stem(clip->member.name ? clip->member.name : clip->path);
}

static bool check_result(const Espnet *espnet, SignalShape shape, Error *error)
{
    if (shape.is_complex) {
        return FAIL(error, "the preprocessing ends in a complex spectrum, which only the front end "
                           "for several microphones takes; that is not supported");
    }
    return shape.columns == (size_t)espnet->input_sizes[0] ||
           FAIL(error, "it has %s a frame%s, and the model takes %d",
                counted(shape.columns, "feature").text,
                espnet->hearing->steps.list ? " after preprocessing" : "", espnet->input_sizes[0]);
}

bool espnet_process(const Espnet *espnet, Features *input, bool augment, Example *example,
                    Error *error)
{
    const Hearing *hearing = espnet->hearing;
    AUTO_FREE char *id = id_of(example->utterance);
    if (!check_kind(hearing, example->utterance, error) ||
        !preprocess_apply(hearing->preprocess, id, augment, example->key, input, error) ||
        !check_result(espnet, input->shape, error)) {
        audio_blame(&example->utterance->audio, error);
        return false;
    }
    example->frames = (int)input->shape.rows;
    example->features = TAKE(input->values);
    return true;
}

void espnet_featurize(const Model *model, const Samples *samples, bool augment, Example *example)
{
    const Espnet *espnet = (const Espnet *)model;
    AUTO(features_free) Features sound = features_of_sound(samples, model->sample_rate);
    fill_silence(espnet->hearing, &sound);
    Error error;
    if (!espnet_process(espnet, &sound, augment, example, &error)) {
        example->problem = string_copy(error.message);
    }
}

bool espnet_fetch(const Model *model, bool augment, Example *example, Error *error)
{
    const Espnet *espnet = (const Espnet *)model;
    AUTO(features_free) Features input = {0};
    if (!espnet_read_input(espnet, example->utterance, &input, error)) {
        return false;
    }
    example->seconds = stored_seconds(input.shape);
    bool outlasts = example->seconds * model->sample_rate > (double)model->window_samples;
    return outlasts || espnet_process(espnet, &input, augment, example, error);
}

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
    int plain = frames_of(espnet, samples, PREPROCESS_EVALUATION);
    int slowed = frames_of(espnet, samples, PREPROCESS_LONGEST_IN_TRAINING);
    return (FeatureShape){MAX(plain, slowed), espnet->input_sizes[0]};
}

BatchItem espnet_batch_item(const Model *model, const Utterance *utterance)
{
    const Espnet *espnet = (const Espnet *)model;
    const StoredRow *row = utterance->stored;
    /* Sound that never met a preprocess file declares its samples, which no limit is meant for. */
    if (row && !espnet->hearing->steps.filters) {
        return (BatchItem){row->id,   row->category, row->frames,
                           row->bins, row->length,   row->classes};
    }
    AUTO(tokens_free) Tokens tokens = {0};
    espnet_tokens_of(espnet, utterance, &tokens);
    size_t samples = (size_t)llround(utterance->seconds * model->sample_rate);
    return (BatchItem){.name = row ? row->id : utterance->written,
                       .category = row ? row->category : NULL,
                       .frames = frames_of(espnet, samples, PREPROCESS_EVALUATION),
                       .features = espnet->input_sizes[0],
                       .tokens = (int)tokens.count,
                       .classes = espnet->classes};
}

static bool check_shape(const Espnet *espnet, const Utterance *utterance, SignalShape shape,
                        bool training, Error *error)
{
    AUTO_FREE char *id = id_of(utterance);
    PreprocessCase which = training ? PREPROCESS_SHORTEST_IN_TRAINING : PREPROCESS_EVALUATION;
    return preprocess_shape(espnet->hearing->preprocess, id, which, &shape, error) &&
           check_result(espnet, shape, error);
}

/* A row may declare the width of its file, or that after preprocessing, or a wrong one. So the file
 * is asked before a row is refused, and its answer stands for the rows that declare the same. */
static bool check_input(Espnet *espnet, const Utterance *utterance, bool training, Error *error)
{
    Hearing *hearing = espnet->hearing;
    if (hearing->from_sound) {
        int rate = espnet->model.sample_rate;
        SignalShape sound = {(size_t)llround(utterance->seconds * rate), 1, .rate = rate};
        return check_shape(espnet, utterance, sound, training, error);
    }
    const StoredRow *row = utterance->stored;
    int bins = row->bins == hearing->declared_bins ? hearing->held_bins : row->bins;
    if (check_shape(espnet, utterance, (SignalShape){row->frames, bins}, training, error)) {
        return true;
    }
    AUTO(features_free) Features held = {0};
    if (!espnet_read_input(espnet, utterance, &held, error) ||
        !check_shape(espnet, utterance, held.shape, training, error)) {
        return false;
    }
    hearing->declared_bins = row->bins;
    hearing->held_bins = (int)held.shape.columns;
    return true;
}

static bool cuts_recordings(const Hearing *hearing)
{
    return hearing->from_sound && !hearing->training;
}

Verdict espnet_admit_row(Espnet *espnet, const Utterance *utterance, Admission *admission,
                         Error *cause)
{
    if (utterance->seconds > WINDOW_SECONDS && !cuts_recordings(espnet->hearing)) {
        error_set(cause, "%.2f s is longer than the model's window of %d s", utterance->seconds,
                  WINDOW_SECONDS);
        return admission->training ? ROW_TOO_LONG : ROW_UNREADABLE_AUDIO;
    }
    if (!check_kind(espnet->hearing, utterance, cause) ||
        !check_input(espnet, utterance, admission->training, cause)) {
        return ROW_UNREADABLE_AUDIO;
    }
    if (utterance->stored && espnet->model.trim_silence) {
        error_set(cause, "--trim-silence cannot cut a data.json's rows for an ESPnet model");
        return ROW_MALFORMED;
    }
    return espnet_admit_text(espnet, utterance, admission, cause);
}

static bool prepare(Hearing *hearing, Error *error)
{
    preprocess_free(hearing->preprocess);
    hearing->preprocess = steps_prepare(&hearing->steps, hearing->training, error);
    return hearing->preprocess;
}

/* The shape of the first row that can be read. Any audio of a corpus is heard at the usual rate. */
static bool first_input(Espnet *espnet, const Settings *settings, SignalShape *shape, Error *error)
{
    const Strings *lists = settings->val.count ? &settings->val : &settings->train;
    CorpusOptions reading = settings->reading;
    reading.quiet = true;
    AUTO(corpus_free) Corpus corpus = {0};
    if (!corpus_read_all(&corpus, lists->items, MIN(lists->count, 1), &reading, error)) {
        return false;
    }
    *shape = (SignalShape){.columns = 1, .rate = USUAL_RATE};
    const Utterance *first = corpus.utterances.items;
    if (corpus.utterances.count == 0 || !first->stored) {
        return true;
    }
    AUTO(features_free) Features input = {0};
    bool ok = espnet_check_classes(espnet, first->stored, error) &&
              espnet_read_input(espnet, first, &input, error);
    *shape = input.shape;
    return ok || FAIL_WITHIN(error, "%s:%d", first->list, first->line);
}

static bool open_new(Espnet *espnet, const Settings *settings, int *rate, Error *error)
{
    Hearing *hearing = espnet->hearing;
    SignalShape shape;
    if (!first_input(espnet, settings, &shape, error)) {
        return false;
    }
    if (shape.rate && !steps_sound_rate(&hearing->steps, shape.rate)) {
        steps_make_features(&hearing->steps, shape.rate);
        hearing->lacks_statistics = true;
    }
    *rate = steps_sound_rate(&hearing->steps, shape.rate ? shape.rate : USUAL_RATE);
    if (*rate) {
        shape = (SignalShape){.rows = 10 * (size_t)*rate, .columns = 1, .rate = *rate};
    }
    if (!prepare(hearing, error) ||
        !preprocess_shape(hearing->preprocess, NULL, PREPROCESS_EVALUATION, &shape, error)) {
        return false;
    }
    espnet->input_sizes[0] = (int)shape.columns;
    return check_result(espnet, shape, error);
}

bool espnet_open_hearing(Espnet *espnet, const char *folder, Settings *settings, Error *error)
{
    Hearing *hearing = espnet->hearing = allocate(1, sizeof *hearing);
    hearing->files = feature_files_new();
    hearing->training = settings->command == COMMAND_TRAIN;
    dither_prepare(&hearing->dither, 1);
    const char *named = NULL;
    bool needed = !folder || settings->regimen.arguments;
    if (!json_get_string(espnet->arguments, "preprocess_conf", &named, error) ||
        !steps_read(&hearing->steps, named, folder, needed, error)) {
        return false;
    }
    int rate = steps_sound_rate(&hearing->steps, USUAL_RATE);
    if (!(folder ? prepare(hearing, error) : open_new(espnet, settings, &rate, error))) {
        return false;
    }
    hearing->from_sound = rate > 0;
    espnet->model.sample_rate = rate ? rate : USUAL_RATE;
    size_t window = cuts_recordings(hearing) ? DECODING_WINDOW_SECONDS : WINDOW_SECONDS;
    espnet->model.window_samples = window * espnet->model.sample_rate;
    if (hearing->training) {
        settings_default(settings, &settings->maxdur, "%d", WINDOW_SECONDS);
    }
    return true;
}

void espnet_close_hearing(Espnet *espnet)
{
    Hearing *hearing = TAKE(espnet->hearing);
    if (hearing) {
        preprocess_free(hearing->preprocess);
        steps_free(&hearing->steps);
        feature_files_free(hearing->files);
        free(hearing);
    }
}

bool espnet_review_augmentation(const Espnet *espnet, const Corpus *training,
                                const Settings *settings, Error *error)
{
    return settings->regimen.arguments ||
           augmentation_review(&espnet->hearing->steps, training, settings, error);
}

typedef struct Measuring {
    const Espnet *espnet;
    const Preprocess *filters;
} Measuring;

static bool read_for_statistics(const void *context, const Utterance *utterance, Features *features,
                                Error *error)
{
    const Measuring *measuring = context;
    return espnet_read_input(measuring->espnet, utterance, features, error) &&
           preprocess_apply(measuring->filters, "", false, 0, features, error);
}

bool espnet_adapt_hearing(Espnet *espnet, const Corpus *training, const Settings *settings,
                          Error *error)
{
    Hearing *hearing = espnet->hearing;
    if (!hearing->lacks_statistics) {
        return true;
    }
    AUTO_JSON json_object *list = json_object_new_array();
    json_object_array_add(list, json_object_get(hearing->steps.filters));
    Preprocess *filters = preprocess_new(hearing->steps.name, list, error);
    Measuring measuring = {espnet, filters};
    StatisticsJob job = {training, read_for_statistics, &measuring, MADE_BINS,
                         (int)settings->workers};
    AUTO(matrix_free) StoredMatrix sums = {0};
    bool ok = filters && statistics_gather(&job, &sums, error);
    preprocess_free(filters);
    if (!ok) {
        return false;
    }
    notice("features: %d filter banks, normalised by %.0f frames of the training rows", MADE_BINS,
           sums.values[MADE_BINS]);
    steps_set_statistics(&hearing->steps, &sums);
    hearing->lacks_statistics = false;
    return prepare(hearing, error);
}

void espnet_compare_hearing(const Espnet *espnet, const char *lender, const char *folder)
{
    const char *made = "the filter banks that Stapes makes";
    const char *other = "stored features or those of a --preprocess-conf";
    const Hearing *hearing = espnet->hearing;
    AUTO_FREE char *theirs = steps_made_in(folder);
    if (!theirs != !hearing->steps.filters) {
        notice("warning: %s: its encoder has heard %s, and will now hear %s", lender,
               theirs ? made : other, theirs ? other : made);
    } else if (hearing->lacks_statistics) {
        notice("%s: the features' statistics are gathered afresh; --preprocess-conf %s keeps those "
               "that its encoder knows",
               lender, theirs);
    }
}

bool espnet_save_hearing(const Espnet *espnet, const char *folder, json_object *arguments,
                         Error *error)
{
    return steps_save(&espnet->hearing->steps, folder, arguments, error) &&
           espnet_save_dictionary(espnet, folder, error);
}
