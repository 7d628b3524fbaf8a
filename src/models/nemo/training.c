/* Labels, and the losses on them. */
#include <math.h>

#include "base/counted.h"
#include "base/log.h"
#include "base/random.h"
#include "models/nemo/nemo.h"
#include "models/new_vocabulary.h"
#include "ops/movement.h"

static bool learns(const Nemo *nemo, const Head *head)
{
    return head->present && nemo->model.losses[head->loss].share > 0;
}

static bool labels_fit(const Nemo *nemo, const Tokens *labels, int features, Error *cause)
{
    int frames = encoder_length(&nemo->encoder, features);
    int count = (int)labels->count;
    int least = learns(nemo, &nemo->ctc) ? MAX(ctc_least_frames(labels->items, count), 1) : 1;
    if (frames < least) {
        return FAIL(cause, "its %s %s %s, and its audio gives %d", counted(count, "token").text,
                    count == 1 ? "needs" : "need", counted(least, "frame").text, frames);
    }
    return !learns(nemo, &nemo->rnnt) || transducer_can_align(&nemo->rules, frames, count) ||
           FAIL(cause, "the model's durations cannot spread its %s over its %s",
                counted(count, "token").text, counted(frames, "frame").text);
}

/* Nearly every row fits with room to spare, which its words show without the vocabulary's help. */
static bool seems_to_fit(const Nemo *nemo, const char *text, int features, Admission *admission)
{
    Error doubt;
    admission_estimate(admission, nemo->vocabulary, text);
    return labels_fit(nemo, &admission->tokens, features, &doubt);
}

Verdict nemo_admit(Model *model, const Utterance *utterance, Admission *admission, Error *cause)
{
    Nemo *nemo = (Nemo *)model;
    if (!admission->training) {
        return ROW_USABLE;
    }
    double seconds = admission_seconds(admission, utterance);
    int features = front_end_frames(nemo->front_end, (size_t)llround(seconds * model->sample_rate));
    if (admission->final || !seems_to_fit(nemo, utterance->text, features, admission)) {
        admission_encode(admission, nemo->vocabulary, utterance->text);
        if (!labels_fit(nemo, &admission->tokens, features, cause)) {
            return ROW_TOO_MANY_TOKENS;
        }
    }
    coverage_note(&nemo->coverage, utterance->text, admission);
    return ROW_USABLE;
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
    if (!labels_fit(nemo, &example->labels, example->frames, &cause)) {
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

/* The examples of a batch whose labels fit. */
typedef struct Scored {
    Frames frames;
    Labels labels; /* with the scales of REDUCE_MEAN */
} Scored;

static Scored gather_scored(Graph *g, Frames frames, const Example *const *examples, int blank)
{
    const Sequences *all = frames.sequences;
    int32_t *label_counts = arena_allocate(&g->arena, all->count, sizeof *label_counts);
    float *scales = arena_allocate(&g->arena, all->count, sizeof *scales);
    AUTO_FREE int32_t *lengths = allocate(all->count, sizeof *lengths);
    AUTO(tokens_free) Tokens tokens = {0};
    AUTO(tokens_free) Tokens rows = {0};
    int count = 0;
    for (int i = 0; i < all->count; i++) {
        const Tokens *labels = &examples[i]->labels;
        if (examples[i]->misfit) {
            continue;
        }
        for (size_t t = 0; t < labels->count; t++) {
            array_push(&tokens, labels->items[t]);
        }
        for (int row = 0; row < all->lengths[i]; row++) {
            array_push(&rows, all->starts[i] + row);
        }
        label_counts[count] = (int32_t)labels->count;
        scales[count] = 1 / (float)MAX(labels->count, 1);
        lengths[count++] = all->lengths[i];
    }
    if (count < all->count) { /* only in validation, where nothing is drawn */
        frames.x = gather_rows(g, frames.x, rows.items, (int)rows.count);
        frames.sequences = sequences_new(g, count, lengths, NULL);
    }
    array_push(&tokens, blank); /* so that there is a list even with no labels */
    const int32_t *kept = arena_copy(&g->arena, tokens.items, tokens.count * sizeof *kept);
    return (Scored){frames, {kept, label_counts, scales, blank}};
}

static Labels labels_for(const Head *head, Labels labels)
{
    labels.scales = head->reduction == REDUCE_MEAN ? labels.scales : NULL;
    return labels;
}

static void add_transducer_loss(const Nemo *nemo, Graph *g, const Scored *scored, Loss loss)
{
    const Transducer *t = &nemo->transducer;
    Random random = {.key = random_key(g->step_key, RANDOM_PLAIN_LOSS, 0)};
    TransducerRules rules = nemo->rules;
    rules.ignore_durations = g->training && random_uniform(&random) < nemo->plain_chance;
    TransducerInputs inputs = {linear(g, &t->from_encoder, scored->frames.x),
                               scored->frames.sequences};
    inputs.predicted = transducer_predict(g, t, scored->labels, inputs.frames);
    transducer_loss(g, &t->joint, &rules, inputs, labels_for(&nemo->rnnt, scored->labels), loss);
}

void nemo_score(const Nemo *nemo, Graph *g, Frames frames, const Example *const *examples,
                const Loss *losses)
{
    Scope scope = scope_open(g);
    Scored scored = gather_scored(g, frames, examples, nemo->blank);
    const Sequences *sequences = scored.frames.sequences;
    if (sequences->count > 0 && learns(nemo, &nemo->rnnt)) {
        add_transducer_loss(nemo, g, &scored, losses[nemo->rnnt.loss]);
    }
    if (sequences->count > 0 && learns(nemo, &nemo->ctc)) {
        ctc_loss(g, linear(g, &nemo->ctc_output, scored.frames.x), sequences,
                 labels_for(&nemo->ctc, scored.labels), losses[nemo->ctc.loss]);
    }
    scope_close(g, scope, NULL);
}

void nemo_add_losses(const Model *model, Graph *g, const Example *examples, int count,
                     const Loss *losses)
{
    const Nemo *nemo = (const Nemo *)model;
    AUTO_FREE const Example **all = allocate(count, sizeof(const Example *));
    for (int i = 0; i < count; i++) {
        all[i] = &examples[i];
    }
    nemo_score(nemo, g, nemo_encode(nemo, g, all, count), all, losses);
}
