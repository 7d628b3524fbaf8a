/* Labels, and the losses on them. */

#include "base/counted.h"
#include "base/log.h"
#include "base/random.h"
#include "models/nemo/nemo.h"
#include "models/new_vocabulary.h"

static bool learns(const Nemo *nemo, const Head *head)
{
    return head->present && nemo->model.losses[head->loss].share > 0;
}

static bool labels_fit(const Model *model, Tokens *labels, int features, Error *cause)
{
    const Nemo *nemo = (const Nemo *)model;
    int frames = encoder_length(&nemo->encoder, features);
    int count = (int)labels->count;
    if (!(learns(nemo, &nemo->ctc) ? ctc_labels_fit(labels, frames, cause)
                                   : labels_have_frames(labels, 1, frames, cause))) {
        return false;
    }
    return !learns(nemo, &nemo->rnnt) || transducer_can_align(&nemo->rules, frames, count) ||
           FAIL(cause, "the model's durations cannot spread its %s over its %s",
                counted(count, "token").text, counted(frames, "frame").text);
}

Verdict nemo_admit(Model *model, const Utterance *utterance, Admission *admission, Error *cause)
{
    Nemo *nemo = (Nemo *)model;
    if (!admission->training) {
        return ROW_USABLE;
    }
    return coverage_admit(&nemo->coverage, model, nemo->vocabulary, labels_fit, utterance,
                          admission, cause);
}

bool nemo_admit_set(Model *model, Error *error)
{
    Nemo *nemo = (Nemo *)model;
    return coverage_judge(&nemo->coverage, nemo->vocabulary,
                          nemo->subword ? "learned as <unk>" : "left out", error);
}

static void warn_of_idle_heads(const Nemo *nemo)
{
    if (nemo->ctc.present && !learns(nemo, &nemo->ctc)) {
        notice("warning: with a --ctc-weight of 0 the CTC head learns nothing, while the encoder "
               "under it changes");
    }
    if (nemo->rnnt.present && !learns(nemo, &nemo->rnnt)) {
        notice(
            "warning: with a --ctc-weight of 1 the transducer learns nothing. NeMo still decodes "
            "with it, until change_decoding_strategy(decoder_type=\"ctc\")");
    }
}

bool nemo_adapt(Model *model, Graph *g, const Corpus *training, Settings *settings, Error *error)
{
    (void)g;
    (void)training;
    (void)settings;
    (void)error;
    const Nemo *nemo = (const Nemo *)model;
    if (nemo->vocabulary_replaced && model->weights) {
        model_list_fresh_tensors(model, nemo->blank);
    }
    warn_of_idle_heads(nemo);
    return true;
}

void nemo_label(const Model *model, Example *example)
{
    const Nemo *nemo = (const Nemo *)model;
    vocabulary_encode(nemo->vocabulary, example->utterance->text, &example->labels, NULL);
    Error cause;
    if (!labels_fit(model, &example->labels, example->frames, &cause)) {
        example->misfit = string_copy(cause.message);
        return;
    }
    /* An empty text counts as one label, or a batch of them would divide by zero. */
    double labels = (double)MAX(example->labels.count, 1);
    const Head *heads[] = {&nemo->rnnt, &nemo->ctc};
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        if (learns(nemo, heads[i])) {
            bool by_label = heads[i]->reduction == REDUCE_MEAN_VOLUME;
            example->counts[heads[i]->loss] = by_label ? labels : 1;
        }
    }
}

static Labels labels_for(const Nemo *nemo, Graph *g, const Head *head, const Labelled *batch)
{
    Labels labels = labels_join(g, batch->texts, batch->count, nemo->blank);
    if (head->reduction == REDUCE_MEAN) {
        float *scales = arena_allocate(&g->arena, batch->count, sizeof *scales);
        for (int i = 0; i < batch->count; i++) {
            scales[i] = 1 / (float)MAX(labels.lengths[i], 1);
        }
        labels.scales = scales;
    }
    return labels;
}

static void add_transducer_loss(const Nemo *nemo, Graph *g, const Labelled *batch, Loss loss)
{
    const Transducer *t = &nemo->transducer;
    Random random = {.key = random_key(g->step_key, RANDOM_PLAIN_LOSS, 0)};
    TransducerRules rules = nemo->rules;
    rules.ignore_durations = g->training && random_uniform(&random) < nemo->plain_chance;
    Labels labels = labels_for(nemo, g, &nemo->rnnt, batch);
    TransducerInputs inputs = {linear(g, &t->from_encoder, batch->frames.x),
                               batch->frames.sequences};
    inputs.predicted = transducer_predict(g, t, labels, inputs.frames);
    transducer_loss(g, &t->joint, &rules, inputs, labels, loss);
}

void nemo_score(const Nemo *nemo, Graph *g, Frames frames, const Example *examples,
                const Loss *losses)
{
    Scope scope = scope_open(g);
    Labelled batch = labelled_gather(g, frames, examples);
    if (batch.count > 0 && learns(nemo, &nemo->rnnt)) {
        add_transducer_loss(nemo, g, &batch, losses[nemo->rnnt.loss]);
    }
    if (learns(nemo, &nemo->ctc)) {
        ctc_head_loss(g, &nemo->ctc_head, batch.frames, labels_for(nemo, g, &nemo->ctc, &batch),
                      losses[nemo->ctc.loss]);
    }
    scope_close(g, scope, NULL);
}

void nemo_add_losses(const Model *model, Graph *g, const Example *examples, int count,
                     const Loss *losses)
{
    const Nemo *nemo = (const Nemo *)model;
    nemo_score(nemo, g, nemo_encode(nemo, g, examples, count), examples, losses);
}
