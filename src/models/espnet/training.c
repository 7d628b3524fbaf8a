/* Labels, and the losses on them. */
#include <math.h>
#include <string.h>

#include "base/counted.h"
#include "base/log.h"
#include "models/espnet/espnet.h"
#include "ops/alignment.h"
#include "ops/decoding.h"
#include "ops/movement.h"
#include "ops/pointwise.h"
#include "search/frames.h"
#include "text/error_rate.h"

static int add_term(Model *model, LossKind kind)
{
    model->losses[model->loss_count] = kind;
    return model->loss_count++;
}

static int add_loss(Model *model, const char *name, double share)
{
    return share > 0 ? add_term(model, (LossKind){name, share}) : ABSENT;
}

/* Intermediate CTC takes its share from attention, or in a model without that from CTC. */
void espnet_declare_losses(Espnet *espnet, const Section *arguments)
{
    Model *model = &espnet->model;
    bool recurrent = espnet->design == DESIGN_RNN;
    double ctc = section_real(arguments, "mtlalpha", 0.5, 0, 1);
    double attention = 1 - ctc;
    double smoothing = section_real(arguments, "lsm_weight", 0, 0, 0.99);
    double intermediate = 0;
    double unigram = 0;
    if (recurrent && section_text(arguments, "lsm_type", "")[0]) {
        unigram = attention * smoothing;
        attention -= unigram;
    } else if (!recurrent) {
        espnet->smoothing = (float)smoothing;
        espnet->per_token = section_flag(arguments, "transformer_length_normalized_loss", true);
        intermediate = ctc > 0 ? section_real(arguments, "intermediate_ctc_weight", 0, 0, 1) : 0;
        double *giver = attention > 0 ? &attention : &ctc;
        if (intermediate > 0 && intermediate >= *giver) {
            section_fail(arguments, "intermediate_ctc_weight", "must be below %g", *giver);
        }
        *giver -= intermediate;
    }
    Terms *terms = &espnet->terms;
    terms->ctc = add_loss(model, "ctc", ctc);
    terms->attention = add_loss(model, "attention", attention);
    terms->intermediate =
        add_loss(model, "intermediate", espnet->encoder->tap_count ? intermediate : 0);
    terms->smoothing = add_loss(model, "smoothing", unigram);
    terms->accuracy = attention > 0 ? add_term(model, (LossKind){"acc", .gauge = true}) : ABSENT;
    terms->ctc_errors = ctc > 0 ? add_term(model, (LossKind){"ctc_cer", .gauge = true}) : ABSENT;
    espnet->unigram = unigram > 0 ? allocate(espnet->classes, sizeof *espnet->unigram) : NULL;
}

static bool ctc_can_align(const Tokens *labels, int frames)
{
    return frames >= ctc_least_frames(labels->items, (int)labels->count);
}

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

/* Rows whose labels do not fit stay, as the batches are made of all. They are left out as they
 * load. */
Verdict espnet_admit(Model *model, const Utterance *utterance, Admission *admission, Error *cause)
{
    Espnet *espnet = (Espnet *)model;
    Verdict verdict = espnet_admit_row(espnet, utterance, admission, cause);
    if (verdict != ROW_USABLE || !admission->training) {
        return verdict;
    }
    Tokens *labels = &admission->tokens;
    labels->count = 0;
    espnet_tokens_of(espnet, utterance, labels);
    size_t samples = (size_t)llround(utterance->seconds * model->sample_rate);
    int frames =
        espnet->encoder->length(espnet->encoder, espnet_feature_shape(model, samples).frames);
    if (espnet->terms.ctc != ABSENT && !ctc_can_align(labels, frames)) {
        if (admission->final && espnet->terms.attention == ABSENT) {
            error_set(cause, "its %s %s not fit its %s", counted(labels->count, "token").text,
                      labels->count == 1 ? "does" : "do", counted(frames, "frame").text);
            return ROW_TOO_MANY_TOKENS;
        }
        espnet->unalignable++;
    }
    if (espnet->unigram) {
        count_tokens(espnet, labels);
    }
    return ROW_USABLE;
}

bool espnet_admit_set(Model *model, Error *error)
{
    (void)error;
    Espnet *espnet = (Espnet *)model;
    if (espnet->unalignable > 0 && espnet->terms.attention != ABSENT) {
        notice("warning: %zu of the training rows have too few frames for CTC, and train only the "
               "attention decoder",
               espnet->unalignable);
    }
    espnet->unalignable = 0;
    espnet_report_texts(espnet);
    return true;
}

/* ESPnet's character error rate passes over spaces. */
static Edits letter_edits(const Espnet *espnet, const Tokens *labels, const Tokens *heard)
{
    AUTO_FREE char *reference = espnet_text_of(espnet, labels->items, labels->count);
    AUTO_FREE char *hypothesis = espnet_text_of(espnet, heard->items, heard->count);
    return edits_without_spaces(reference, hypothesis);
}

static void set_count(Example *example, int term, double count)
{
    if (term != ABSENT) {
        example->counts[term] = count;
    }
}

void espnet_label(const Model *model, Example *example)
{
    const Espnet *espnet = (const Espnet *)model;
    const Terms *terms = &espnet->terms;
    const Tokens *labels = &example->labels;
    espnet_tokens_of(espnet, example->utterance, &example->labels);
    int frames = espnet->encoder->length(espnet->encoder, example->frames);
    if (example->utterance->stored && labels->count == 0) {
        example->misfit = string_copy("it has no tokens");
    } else if (frames == 0 || (terms->attention == ABSENT && !ctc_can_align(labels, frames))) {
        example->misfit =
            string_format("its %s %s not fit its %s", counted(labels->count, "token").text,
                          labels->count == 1 ? "does" : "do", counted(frames, "frame").text);
    }
    if (example->misfit) {
        return;
    }
    double count = (double)labels->count;
    bool recurrent = espnet->design == DESIGN_RNN;
    set_count(example, terms->ctc, 1);
    set_count(example, terms->intermediate, espnet->encoder->tap_count);
    set_count(example, terms->attention, recurrent ? count : espnet->per_token ? count + 1 : 1);
    set_count(example, terms->smoothing, 1);
    set_count(example, terms->accuracy, count + 1);
    set_count(example, terms->ctc_errors,
              (double)letter_edits(espnet, labels, &(Tokens){0}).length);
}

/* An RNN's attention loss is its mean over the tokens, ends included, times the labels' mean
 * length. */
void espnet_settle_counts(const Model *model, double *counts)
{
    const Espnet *espnet = (const Espnet *)model;
    const Terms *terms = &espnet->terms;
    if (espnet->design == DESIGN_RNN && terms->attention != ABSENT && counts[terms->accuracy] > 0) {
        double labels = counts[terms->attention];
        double tokens = counts[terms->accuracy];
        counts[terms->attention] = labels > 0 ? tokens * (tokens - labels) / labels : INFINITY;
    }
}

Encoded espnet_encode(const Espnet *espnet, Graph *g, const Example *examples, int count,
                      Pictures *pictures)
{
    AUTO_FREE int32_t *lengths = allocate(count, sizeof *lengths);
    AUTO_FREE uint64_t *keys = allocate(count, sizeof *keys);
    for (int i = 0; i < count; i++) {
        lengths[i] = examples[i].frames;
        keys[i] = examples[i].key;
    }
    const Sequences *sequences = sequences_new(g, count, lengths, keys);
    Tensor *features = tensor_new(g, sequences->rows, espnet->input_size);
    for (int i = 0; i < count; i++) {
        tensor_write(g, features, sequences->starts[i], lengths[i], examples[i].features);
    }
    return espnet->encoder->run(espnet->encoder, g, features, sequences, pictures);
}

/* The examples of a batch that have labels, with their frames. */
typedef struct Scored {
    Encoded encoded;
    const Tokens **labels;
    int count;
} Scored;

static Scored gather_scored(Graph *g, const Encoded *all, const Example *examples)
{
    const Sequences *sequences = all->sequences;
    Scored scored = {*all, arena_allocate(&g->arena, sequences->count, sizeof(const Tokens *))};
    AUTO_FREE int32_t *lengths = allocate(sequences->count, sizeof *lengths);
    AUTO(tokens_free) Tokens rows = {0};
    for (int i = 0; i < sequences->count; i++) {
        if (examples[i].misfit) {
            continue;
        }
        for (int row = 0; row < sequences->lengths[i]; row++) {
            array_push(&rows, sequences->starts[i] + row);
        }
        scored.labels[scored.count] = &examples[i].labels;
        lengths[scored.count++] = sequences->lengths[i];
    }
    if (scored.count < sequences->count) { /* only in validation, where nothing is drawn */
        Encoded *some = &scored.encoded;
        some->sequences = sequences_new(g, scored.count, lengths, NULL);
        some->frames = gather_rows(g, all->frames, rows.items, (int)rows.count);
        for (int i = 0; i < all->tap_count; i++) {
            some->taps[i] = gather_rows(g, all->taps[i], rows.items, (int)rows.count);
        }
    }
    return scored;
}

/* Labels that cannot be aligned add nothing, as under PyTorch's zero_infinity. */
static Labels ctc_labels(Graph *g, const Scored *scored)
{
    int32_t *lengths = arena_allocate(&g->arena, scored->count, sizeof *lengths);
    float *scales = arena_allocate(&g->arena, scored->count, sizeof *scales);
    AUTO(tokens_free) Tokens tokens = {0};
    for (int i = 0; i < scored->count; i++) {
        const Tokens *labels = scored->labels[i];
        scales[i] = ctc_can_align(labels, scored->encoded.sequences->lengths[i]);
        for (; scales[i] > 0 && (size_t)lengths[i] < labels->count; lengths[i]++) {
            array_push(&tokens, labels->items[lengths[i]]);
        }
    }
    array_push(&tokens, BLANK); /* so that there is a list even with no labels */
    return (Labels){arena_copy(&g->arena, tokens.items, tokens.count * sizeof *tokens.items),
                    lengths, scales, BLANK};
}

static void count_ctc_errors(const Espnet *espnet, Graph *g, const Scored *scored,
                             const Tensor *logits, Loss loss)
{
    const Sequences *frames = scored->encoded.sequences;
    AUTO_FREE int32_t *best = allocate(logits->rows, sizeof *best);
    best_classes(g, logits, best);
    int64_t errors = 0;
    for (int i = 0; i < scored->count; i++) {
        Walk walk = {0};
        ctc_walk(&walk, best + frames->starts[i], frames->lengths[i], BLANK);
        Edits edits = letter_edits(espnet, scored->labels[i], &walk.tokens);
        errors += edits.substitutions + edits.deletions + edits.insertions;
        walk_free(&walk);
    }
    add_to_total(g, (float)errors, loss);
}

static void add_ctc_losses(const Espnet *espnet, Graph *g, const Scored *scored, const Loss *losses)
{
    const Terms *terms = &espnet->terms;
    const Encoded *encoded = &scored->encoded;
    Labels labels = ctc_labels(g, scored);
    int taps = terms->intermediate == ABSENT ? 0 : encoded->tap_count;
    for (int i = 0; i <= taps; i++) {
        Scope scope = scope_open(g);
        Tensor *frames = i < taps ? encoded->taps[i] : encoded->frames;
        Tensor *logits =
            linear(g, &espnet->ctc, dropout(g, frames, espnet->ctc_dropout, encoded->sequences));
        ctc_loss(g, logits, encoded->sequences, labels,
                 losses[i < taps ? terms->intermediate : terms->ctc]);
        if (i == taps) {
            count_ctc_errors(espnet, g, scored, logits, losses[terms->ctc_errors]);
        }
        scope_close(g, scope, NULL);
    }
}

/* Feeds the decoder each text after the start token. `targets` takes each text and the end token.
 */
static Tensor *teach(const Espnet *espnet, Graph *g, const Scored *scored, Tokens *targets,
                     Pictures *pictures)
{
    int32_t boundary = espnet->classes - 1;
    AUTO_FREE int32_t *lengths = allocate(scored->count, sizeof *lengths);
    AUTO(tokens_free) Tokens inputs = {0};
    for (int i = 0; i < scored->count; i++) {
        const Tokens *labels = scored->labels[i];
        array_push(&inputs, boundary);
        for (size_t t = 0; t < labels->count; t++) {
            array_push(&inputs, labels->items[t]);
            array_push(targets, labels->items[t]);
        }
        array_push(targets, boundary);
        lengths[i] = (int32_t)labels->count + 1;
    }
    const Encoded *encoded = arena_copy(&g->arena, &scored->encoded, sizeof *encoded);
    const int32_t *tokens = arena_copy(&g->arena, inputs.items, inputs.count * sizeof *tokens);
    const Sequences *sequences = sequences_new(g, scored->count, lengths, encoded->sequences->keys);
    return espnet->decoder->teach(espnet->decoder, g, encoded, tokens, sequences, pictures);
}

/* A token that no row has counts once, and the blank never. */
static void fill_unigram(const Espnet *espnet, float *spread)
{
    double total = 0;
    for (int i = BLANK + 1; i < espnet->classes; i++) {
        total += fmax(espnet->unigram[i], 1);
    }
    for (int i = BLANK + 1; i < espnet->classes; i++) {
        spread[i] = (float)(fmax(espnet->unigram[i], 1) / total);
    }
}

static void add_attention_losses(const Espnet *espnet, Graph *g, const Scored *scored,
                                 const Loss *losses)
{
    const Terms *terms = &espnet->terms;
    const Linear *output = &espnet->decoder->output;
    AUTO(tokens_free) Tokens tokens = {0};
    AUTO_FREE float *spread = allocate(espnet->classes, sizeof *spread);
    Tensor *states = teach(espnet, g, scored, &tokens, NULL);
    Targets targets = {tokens.items, .hits = &losses[terms->accuracy]};
    if (espnet->smoothing > 0) {
        smooth_evenly(&targets, espnet->smoothing, spread, espnet->classes);
    }
    cross_entropy(g, output, states, targets, losses[terms->attention]);
    if (terms->smoothing != ABSENT) {
        fill_unigram(espnet, spread);
        cross_entropy(g, output, states, (Targets){tokens.items, spread}, losses[terms->smoothing]);
    }
}

/* CTC comes last, since the host waits for its best path. */
void espnet_losses_from(const Espnet *espnet, Graph *g, const Encoded *encoded,
                        const Example *examples, const Loss *losses)
{
    Scope scope = scope_open(g);
    Scored scored = gather_scored(g, encoded, examples);
    if (scored.count > 0 && espnet->terms.attention != ABSENT) {
        add_attention_losses(espnet, g, &scored, losses);
    }
    if (scored.count > 0 && espnet->terms.ctc != ABSENT) {
        add_ctc_losses(espnet, g, &scored, losses);
    }
    scope_close(g, scope, NULL);
}

void espnet_add_losses(const Model *model, Graph *g, const Example *examples, int count,
                       const Loss *losses)
{
    const Espnet *espnet = (const Espnet *)model;
    Scope scope = scope_open(g);
    Encoded encoded = espnet_encode(espnet, g, examples, count, NULL);
    espnet_losses_from(espnet, g, &encoded, examples, losses);
    scope_close(g, scope, NULL);
}

static void draw_ctc(const Espnet *espnet, Graph *g, const Encoded *encoded, Pictures *pictures)
{
    Tensor *chances = softmax(g, linear(g, &espnet->ctc, encoded->frames));
    float *values = pictures_add(pictures, "", 1, chances->rows, chances->cols);
    graph_download(g, values, chances->data, tensor_bytes(chances));
}

bool espnet_draw(const Model *model, Graph *g, const Example *example, Pictures *attention,
                 Pictures *ctc, Error *error)
{
    const Espnet *espnet = (const Espnet *)model;
    if (espnet->encoder->length(espnet->encoder, example->frames) == 0) {
        return true;
    }
    g->training = g->recording = false;
    const Tokens *labels = &example->labels;
    Scored scored = {espnet_encode(espnet, g, example, 1, attention), &labels, 1};
    if (attention && espnet->terms.attention != ABSENT) {
        AUTO(tokens_free) Tokens targets = {0};
        teach(espnet, g, &scored, &targets, attention);
    }
    if (ctc && espnet->terms.ctc != ABSENT) {
        draw_ctc(espnet, g, &scored.encoded, ctc);
    }
    graph_reset(g);
    return graph_check(g, error);
}
