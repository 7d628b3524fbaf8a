/* Which rows a model can learn from, their labels, and the way from examples to losses. */
#include <math.h>

#include "base/log.h"
#include "models/espnet/losses.h"
#include "models/espnet/method.h"

/* A row counts once for each token that it has, the end token included. */
static void count_tokens(Espnet *espnet, const Tokens *labels)
{
    for (size_t i = 0; i < labels->count; i++) {
        size_t first = 0;
        while (labels->items[first] != labels->items[i]) {
            first++;
        }
        espnet->unigram[labels->items[i]] += first == i;
    }
    espnet->unigram[espnet->classes - 1]++;
}

/* If so, labels that it cannot align teach nothing. */
static bool has_only_ctc(const Espnet *espnet)
{
    const Model *model = &espnet->model;
    for (int i = 0; i < model->loss_count; i++) {
        if (!model->losses[i].gauge && i != espnet->terms.ctc && i != espnet->terms.intermediate) {
            return false;
        }
    }
    return true;
}

static bool labels_fit(const Espnet *espnet, const Tokens *labels, int frames, Error *cause)
{
    return has_only_ctc(espnet) ? ctc_labels_fit(labels, frames, cause)
                                : labels_have_frames(labels, 1, frames, cause);
}

/* The fewest that any encoder will give. A further input is taken to be as long as it declares. */
static int expected_frames(const Espnet *espnet, const Utterance *utterance)
{
    size_t samples = (size_t)llround(utterance->seconds * espnet->model.sample_rate);
    Example example = {.frames = espnet_feature_shape(&espnet->model, samples).frames};
    for (int i = 1; i < espnet->input_count; i++) {
        const StoredRow *row = utterance->stored; /* or else the inputs are a file's channels */
        double stretch = row ? (double)row->inputs[i].frames / MAX(row->inputs->frames, 1) : 1;
        example.other_inputs[i - 1].frames = (int)fmin(example.frames * stretch, 0.5 * INT_MAX);
    }
    return fewest_encoded_frames(espnet->encoder, &example);
}

/* Rows whose labels do not fit stay, as the batches are made of all. They are left out as they
 * load. */
Verdict espnet_admit(Model *model, const Utterance *utterance, Admission *admission, Error *cause)
{
    Espnet *espnet = (Espnet *)model;
    Verdict verdict = espnet_admit_row(espnet, utterance, admission, cause);
    if (verdict != ROW_USABLE || !admission->training) {
        return verdict;
    }
    int frames = expected_frames(espnet, utterance);
    Tokens *labels = &admission->tokens;
    bool unalignable = false;
    for (int voice = espnet->voices - 1; voice >= 0; voice--) {
        labels->count = 0;
        espnet_voice_tokens(espnet, utterance, voice, labels);
        unalignable |= espnet->terms.ctc != ABSENT && !ctc_can_align(labels, frames);
        if (unalignable && admission->final && has_only_ctc(espnet) &&
            !labels_fit(espnet, labels, frames, cause)) {
            return ROW_TOO_MANY_TOKENS;
        }
    }
    espnet->unalignable += unalignable;
    if (espnet->unigram) { /* as in ESPnet, only of the first voice */
        count_tokens(espnet, labels);
    }
    return ROW_USABLE;
}

bool espnet_admit_set(Model *model, Error *error)
{
    (void)error;
    Espnet *espnet = (Espnet *)model;
    if (espnet->unalignable > 0 && !has_only_ctc(espnet)) {
        notice("warning: %zu of the training rows have too few frames for CTC, and train only the "
               "%s",
               espnet->unalignable,
               espnet->terms.attention == ABSENT ? "other losses" : "attention decoder");
    }
    espnet->unalignable = 0;
    espnet_report_texts(espnet);
    return true;
}

void espnet_label(const Model *model, Example *example)
{
    const Espnet *espnet = (const Espnet *)model;
    int frames = fewest_encoded_frames(espnet->encoder, example);
    Error cause;
    for (int voice = 0; voice < espnet->voices && !example->misfit; voice++) {
        Tokens *labels = voice ? &example->second_labels : &example->labels;
        espnet_voice_tokens(espnet, example->utterance, voice, labels);
        if (example->utterance->stored && labels->count == 0) {
            example->misfit =
                string_copy(voice ? "its second output has no tokens" : "it has no tokens");
            example->labels.count = 0; /* which tells this from a text that is too long */
        } else if (!labels_fit(espnet, labels, frames, &cause)) {
            example->misfit = string_copy(cause.message);
        }
    }
    if (!example->misfit) {
        espnet->method->count(espnet, example);
    }
}

void espnet_settle_counts(const Model *model, double *counts)
{
    const Espnet *espnet = (const Espnet *)model;
    if (espnet->method->settle_counts) {
        espnet->method->settle_counts(espnet, counts);
    }
}

Streams espnet_encode(const Espnet *espnet, Graph *g, const Example *examples, int count,
                      Pictures *pictures)
{
    Streams features = espnet_inputs(espnet, g, examples, count);
    return espnet->method->encode(espnet, g, &features, pictures);
}

void espnet_add_losses(const Model *model, Graph *g, const Example *examples, int count,
                       const Loss *losses)
{
    const Espnet *espnet = (const Espnet *)model;
    Scope scope = scope_open(g);
    Streams encoded = espnet_encode(espnet, g, examples, count, NULL);
    espnet->method->add_losses(espnet, g, &encoded, examples, losses);
    scope_close(g, scope, NULL);
}

bool espnet_draw(const Model *model, Graph *g, const Example *example, Pictures *attention,
                 Pictures *ctc, Error *error)
{
    const Espnet *espnet = (const Espnet *)model;
    if (!espnet->method->draw || fewest_encoded_frames(espnet->encoder, example) == 0) {
        return true;
    }
    g->training = g->recording = false;
    Streams encoded = espnet_encode(espnet, g, example, 1, attention);
    espnet->method->draw(espnet, g, &encoded, example, attention, ctc);
    graph_reset(g);
    return graph_check(g, error);
}
