/* Decoding with a transducer: greedily, or with the default beam search of asr_recog.py. */
#include "base/log.h"
#include "models/espnet/language_model.h"
#include "models/espnet/rnn_encoder.h"
#include "models/espnet/transducer.h"
#include "models/search_options.h"
#include "models/transducer_greedy.h"
#include "ops/movement.h"

enum { REPORTING_BEAM = 2 }; /* ESPnet's for --report-cer, whatever --beam-size says */

/* The first that is given of the options that only an attention decoder's search has, or NULL. */
static const char *first_foreign_option(const Settings *settings)
{
    return settings_given(settings, &settings->decode_ctc_weight) ? "decode-ctc-weight"
           : settings->penalty != 0                               ? "penalty"
           : settings->max_length_ratio != 0                      ? "max-length-ratio"
           : settings->min_length_ratio != 0                      ? "min-length-ratio"
                                                                  : NULL;
}

static bool follow_options(Espnet *espnet, const Settings *settings, Error *error)
{
    TransducerBeamRules *beam = &((EspnetTransducer *)espnet->own)->beam;
    const char *foreign = first_foreign_option(settings);
    if (foreign) {
        return FAIL_USAGE(error, "--%s has no effect on a transducer", foreign);
    }
    if (settings->beam_size <= 1 && (settings->lm || settings->nbest > 1)) {
        return FAIL_USAGE(error, "--%s needs a --beam-size of 2 or more for a transducer",
                          settings->lm ? "lm" : "nbest");
    }
    beam->size = (int)settings->beam_size;
    beam->nbest = espnet->search->rules.nbest = (int)MAX(settings->nbest, 1);
    beam->language_weight = settings->lm ? settings->lm_weight : 0;
    return check_language_options(settings, error) && check_nbest_option(settings, error) &&
           open_named_language_model(espnet, settings, error);
}

/* It thins the features, and still gives the encoder their whole length. */
static void warn_of_asr_recog(const Section *arguments)
{
    RnnShape shape = rnn_shape_of_encoder(arguments);
    rnn_read_strides(arguments, &shape);
    if (shape.strides[0] > 1) {
        notice("warning: ESPnet's asr_recog.py fails on a transducer whose --subsample does not "
               "begin with 1; Stapes decodes it");
    }
}

bool transducer_open_search(Espnet *espnet, const Settings *settings, Error *error)
{
    EspnetTransducer *own = espnet->own;
    ConfigReader reader = {0};
    Section arguments = {&reader, espnet->arguments};
    own->beam = (TransducerBeamRules){.size = reports_error_rates(espnet) ? REPORTING_BEAM : 1,
                                      .nbest = 1,
                                      .normalise = section_flag(&arguments, "score_norm", true)};
    if (settings->regimen.arguments) {
        warn_of_asr_recog(&arguments);
    }
    espnet->model.heads[0] = "rnnt";
    espnet->search->walks = true; /* either search tells when each token was written */
    return config_reader_finish(&reader, error) &&
           (settings->regimen.arguments || follow_options(espnet, settings, error));
}

/* As in ESPnet, a frame gives at most one token. */
static void search_greedily(const Batch *batch)
{
    const Transducer *t = &((const EspnetTransducer *)batch->espnet->own)->networks;
    const Encoded *encoded = &batch->encoded.items[0];
    AUTO_FREE Walk *walks = allocate(batch->count, sizeof *walks);
    AUTO_FREE int64_t *ends = allocate(batch->count, sizeof *ends);
    for (int i = 0; i < batch->count; i++) {
        ends[i] = encoded->sequences->lengths[i];
    }
    Predictions predictions = predictions_new(batch->g, &t->predictor, batch->count);
    GreedyTransducer greedy = {t, &(TransducerRules){0}, BLANK, 1, &predictions};
    transducer_feed(batch->g, &greedy, encoded->frames, encoded->sequences, walks, ends);
    predictions_free(batch->g, &predictions);
    for (int i = 0; i < batch->count; i++) {
        espnet_write_walk(batch, i, &walks[i]);
        walk_free(&walks[i]);
    }
}

/* The networks' side of the beam search, for one utterance at a time. */
typedef struct Networks {
    /* Its own, which is reset at each step: a graph remembers every tensor until then, and the
     * steps are many. */
    Graph *g;
    const Transducer *transducer;
    const Predictor *language; /* or NULL */
    Predictions predictions;   /* these two have a row for each slot */
    Predictions readings;
    Tensor *frames; /* the batch's, at the joint's width */
    int first_frame;
} Networks;

/* As in ESPnet, the language model too starts from the blank, and not from <eos>. */
static void advance(void *context, int32_t from, int32_t to, int32_t token)
{
    Networks *n = context;
    predictions_advance(n->g, &n->transducer->predictor, &n->predictions, &from, &to, &token, 1);
    if (n->language) {
        predictions_advance(n->g, n->language, &n->readings, &from, &to, &token, 1);
    }
}

static bool score(void *context, int frame, int32_t slot, float *joint, float *language,
                  Error *error)
{
    const Networks *n = context;
    Graph *g = n->g;
    int32_t row = n->first_frame + frame;
    download_log_probabilities(
        g, transducer_logits(g, n->transducer, n->frames, &row, n->predictions.predicted, &slot, 1),
        joint);
    if (n->language) {
        download_log_probabilities(g, gather_rows(g, n->readings.predicted, &slot, 1), language);
    }
    graph_reset(g);
    return graph_check(g, error);
}

static bool search_utterance(const Batch *batch, int i, Networks *networks, Error *error)
{
    const Espnet *espnet = batch->espnet;
    const Sequences *sequences = batch->encoded.items[0].sequences;
    networks->first_frame = sequences->starts[i];
    TransducerBeamScorer scorer = {networks, advance, score, espnet->classes};
    /* Every frame takes the same memory. */
    int frames = batch->g->device->rehearsing ? 1 : sequences->lengths[i];
    AUTO(nbest_free) NBest list = {0};
    AUTO(walk_free) Walk best = {0};
    if (!transducer_beam_search(&((const EspnetTransducer *)espnet->own)->beam, &scorer, frames,
                                &list, &best, error)) {
        return false;
    }
    espnet_write_walk(batch, i, &best);
    espnet_write_alternatives(batch, i, &list);
    return true;
}

static bool search_beams(const Batch *batch, Error *error)
{
    const EspnetTransducer *own = batch->espnet->own;
    LanguageModel *language = batch->espnet->search->language;
    Graph *g = batch->g;
    int slots = transducer_beam_slots(&own->beam, batch->espnet->classes);
    Networks networks = {graph_new(g->device), &own->networks};
    networks.frames = linear(g, &own->networks.from_encoder, batch->encoded.items[0].frames);
    networks.predictions = predictions_hold(g, &own->networks.predictor, slots);
    if (language) {
        networks.language = language_model_load(language, g);
        networks.readings = predictions_hold(g, networks.language, slots);
    }
    bool ok = graph_check(g, error);
    for (int i = 0; ok && i < batch->count; i++) {
        ok = search_utterance(batch, i, &networks, error);
    }
    graph_free(networks.g);
    predictions_free(g, &networks.readings);
    predictions_free(g, &networks.predictions);
    if (language) {
        language_model_unload(language);
    }
    return ok;
}

bool transducer_decode(const Batch *batch, Error *error)
{
    if (((const EspnetTransducer *)batch->espnet->own)->beam.size > 1) {
        return search_beams(batch, error);
    }
    search_greedily(batch);
    return true;
}
