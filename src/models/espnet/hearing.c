/* How a model hears: its steps, its rate and the sizes of its inputs, found, fitted and saved. */
#include "models/espnet/hearing.h"

#include "base/log.h"
#include "data/stored.h"
#include "models/espnet/augmentation.h"
#include "models/statistics.h"

/* Outside training, longer sound is decoded in pieces. LibriSpeech's tests reach 35 s. */
enum { DECODING_WINDOW_SECONDS = 40 };

static bool prepare(Hearing *hearing, Error *error)
{
    preprocess_free(hearing->preprocess);
    hearing->preprocess = steps_prepare(&hearing->steps, hearing->training, error);
    return hearing->preprocess;
}

/* ESPnet takes the sizes of the inputs from its validation set. */
static const Strings *sizing_lists(const Settings *settings)
{
    return settings->val.count ? &settings->val : &settings->train;
}

/* The shapes of the first row that can be read. Any audio of a corpus is heard at `rate`. */
static bool first_inputs(Espnet *espnet, const Settings *settings, int rate, SignalShape *shapes,
                         Error *error)
{
    const Strings *lists = sizing_lists(settings);
    CorpusOptions reading = settings->reading;
    reading.quiet = true;
    AUTO(corpus_free) Corpus corpus = {0};
    if (!corpus_read_all(&corpus, lists->items, MIN(lists->count, 1), &reading, error)) {
        return false;
    }
    const Utterance *first = corpus.utterances.items;
    if (corpus.utterances.count == 0 || !first->stored) {
        for (int i = 0; i < espnet->input_count; i++) {
            shapes[i] = (SignalShape){.columns = 1, .rate = rate};
        }
        return true;
    }
    AUTO(inputs_free) Inputs inputs = {0};
    bool ok = espnet_check_outputs(espnet, first, error) &&
              espnet_read_inputs(espnet, first, &inputs, error);
    for (int i = 0; ok && i < espnet->input_count; i++) {
        shapes[i] = inputs.of[i].shape;
        ok = !shapes[i].rate == !shapes->rate ||
             FAIL(error,
                  "its inputs mix sound with stored features, and pass through the same steps");
    }
    return ok || FAIL_WITHIN(error, "%s:%d", first->list, first->line);
}

static bool open_new(Espnet *espnet, const Settings *settings, int usual_rate, int *rate,
                     Error *error)
{
    Hearing *hearing = espnet->hearing;
    SignalShape shapes[MAX_INPUTS] = {0};
    if (!first_inputs(espnet, settings, usual_rate, shapes, error)) {
        return false;
    }
    if (shapes->rate && !steps_sound_rate(&hearing->steps, shapes->rate)) {
        (espnet->takes_spectra ? steps_make_spectra : steps_make_features)(&hearing->steps,
                                                                           shapes->rate);
        hearing->lacks_statistics = !espnet->takes_spectra;
    }
    bool follows_rows = shapes->rate && !espnet->takes_spectra;
    *rate = steps_sound_rate(&hearing->steps, follows_rows ? shapes->rate : usual_rate);
    if (!prepare(hearing, error)) {
        return false;
    }
    for (int i = 0; i < espnet->input_count; i++) {
        SignalShape shape = shapes[i];
        if (*rate) {
            shape = (SignalShape){10 * (size_t)*rate, 1, .rate = *rate, .channels = shape.channels};
        }
        if (!preprocess_shape(hearing->preprocess, NULL, PREPROCESS_EVALUATION, &shape, error)) {
            return false;
        }
        espnet->input_sizes[i] = (int)shape.columns;
        if (!hearing_check_result(espnet, i, shape, error)) {
            return FAIL_WITHIN(error, "%s: the first row", sizing_lists(settings)->items[0]);
        }
    }
    return true;
}

/* What sound is taken to have where no step says. */
static bool read_usual_rate(const Espnet *espnet, int *rate, Error *error)
{
    *rate = USUAL_RATE;
    return !espnet->takes_spectra ||
           (json_get_int(espnet->arguments, "fbank_fs", rate, error) &&
            ((*rate >= AUDIO_LOWEST_RATE && *rate <= AUDIO_HIGHEST_RATE) ||
             FAIL(error, "--fbank-fs must be from %d to %d", AUDIO_LOWEST_RATE,
                  AUDIO_HIGHEST_RATE)));
}

bool espnet_open_hearing(Espnet *espnet, const char *folder, Settings *settings, Error *error)
{
    Hearing *hearing = espnet->hearing = allocate(1, sizeof *hearing);
    hearing->files = feature_files_new();
    hearing->training = settings->command == COMMAND_TRAIN;
    dither_prepare(&hearing->dither, 1);
    const char *named = NULL;
    bool needed = !folder || settings->regimen.arguments;
    int usual_rate;
    if (!read_usual_rate(espnet, &usual_rate, error) ||
        !json_get_string(espnet->arguments, "preprocess_conf", &named, error) ||
        !steps_read(&hearing->steps, named, folder, needed, error)) {
        return false;
    }
    int rate = steps_sound_rate(&hearing->steps, usual_rate);
    if (!(folder ? prepare(hearing, error)
                 : open_new(espnet, settings, usual_rate, &rate, error))) {
        return false;
    }
    hearing->from_sound = rate > 0;
    espnet->model.sample_rate = rate ? rate : USUAL_RATE;
    espnet->model.hears_channels =
        espnet->takes_spectra || espnet->input_count > 1 || steps_select_channel(&hearing->steps);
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
           augmentation_review(&espnet->model, &espnet->hearing->steps, training, settings, error);
}

typedef struct Measuring {
    const Espnet *espnet;
    const Preprocess *filters;
} Measuring;

/* ESPnet passes every input through the same steps, so their frames are pooled. */
static bool read_for_statistics(const void *context, const Utterance *utterance, Features *features,
                                Error *error)
{
    const Measuring *measuring = context;
    AUTO(inputs_free) Inputs inputs = {0};
    if (!espnet_read_inputs(measuring->espnet, utterance, &inputs, error)) {
        return false;
    }
    AUTO(samples_free) Samples pooled = {0};
    for (int i = 0; i < measuring->espnet->input_count; i++) {
        Features *input = &inputs.of[i];
        if (!preprocess_apply(measuring->filters, "", false, 0, input, error)) {
            return false;
        }
        samples_append(&pooled, input->values, feature_floats(input->shape));
    }
    *features = (Features){{pooled.count / MADE_BINS, MADE_BINS}, TAKE(pooled.items)};
    return true;
}

static void warn_of_idle_front_end(const Espnet *espnet)
{
    bool enhances = json_object_get_boolean(json_member(espnet->arguments, "use_wpe")) ||
                    json_object_get_boolean(json_member(espnet->arguments, "use_beamformer"));
    if (espnet->takes_spectra && enhances && espnet->hearing->most_channels == 0) {
        notice("warning: every row gives one channel, which passes WPE and the beamformer by, so "
               "they learn nothing");
    }
}

bool espnet_adapt_hearing(Espnet *espnet, const Corpus *training, const Settings *settings,
                          Error *error)
{
    Hearing *hearing = espnet->hearing;
    warn_of_idle_front_end(espnet);
    if (!hearing->lacks_statistics) {
        return true;
    }
    Preprocess *filters = steps_prepare_filters(&hearing->steps, error);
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
               theirs ? made : other,
               espnet->takes_spectra ? "the front end's features"
               : theirs              ? other
                                     : made);
    } else if (hearing->lacks_statistics) {
        notice("%s: the features' statistics are gathered afresh; --preprocess-conf %s keeps those "
               "that its encoder knows",
               lender, theirs);
    }
}

bool espnet_save_hearing(const Espnet *espnet, const char *folder, json_object *arguments,
                         Error *error)
{
    return steps_save(&espnet->hearing->steps, folder, arguments, error);
}
