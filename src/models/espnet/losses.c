#include "models/espnet/losses.h"

#include <math.h>

#include "ops/decoding.h"
#include "ops/pointwise.h"

static int add_term(Model *model, LossKind kind)
{
    model->losses[model->loss_count] = kind;
    return model->loss_count++;
}

int espnet_add_loss(Model *model, const char *name, double share)
{
    return share > 0 ? add_term(model, (LossKind){name, share}) : ABSENT;
}

int espnet_add_gauge(Model *model, const char *name)
{
    return add_term(model, (LossKind){name, .gauge = true});
}

/* Intermediate CTC takes its share from attention, or in a model without that from CTC. */
Shares espnet_read_shares(Espnet *espnet, const Section *arguments)
{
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
    return (Shares){ctc, attention, espnet->encoder->tap_count ? intermediate : 0, unigram};
}

void espnet_declare_terms(Espnet *espnet, Shares shares)
{
    Model *model = &espnet->model;
    Terms *terms = &espnet->terms;
    terms->ctc = espnet_add_loss(model, "ctc", shares.ctc);
    terms->attention = espnet_add_loss(model, "attention", shares.attention);
    terms->intermediate = espnet_add_loss(model, "intermediate", shares.intermediate);
    terms->smoothing = espnet_add_loss(model, "smoothing", shares.unigram);
    terms->accuracy = shares.attention > 0 ? espnet_add_gauge(model, "acc") : ABSENT;
    terms->ctc_errors = shares.ctc > 0 ? espnet_add_gauge(model, "ctc_cer") : ABSENT;
    espnet->unigram =
        shares.unigram > 0 ? allocate(espnet->classes, sizeof *espnet->unigram) : NULL;
}

void espnet_declare_losses(Espnet *espnet, const Section *arguments)
{
    espnet_declare_terms(espnet, espnet_read_shares(espnet, arguments));
}

void espnet_set_count(Example *example, int term, double count)
{
    if (term != ABSENT) {
        example->counts[term] = count;
    }
}

Edits espnet_letter_edits(const Espnet *espnet, const Tokens *labels, const Tokens *heard)
{
    AUTO_FREE char *reference = espnet_text_of(espnet, labels->items, labels->count);
    AUTO_FREE char *hypothesis = espnet_text_of(espnet, heard->items, heard->count);
    return edits_without_spaces(reference, hypothesis);
}

Scored gather_scored(Graph *g, const Encoded *all, const Example *examples)
{
    Labelled some = labelled_gather(g, encoded_frames(all), examples);
    Scored scored = {*all, some.texts, some.count};
    scored.encoded.frames = some.frames.x;
    scored.encoded.sequences = some.frames.sequences;
    for (int i = 0; i < all->tap_count; i++) {
        Frames tap = {all->taps[i], all->sequences};
        scored.encoded.taps[i] = labelled_gather(g, tap, examples).frames.x;
    }
    return scored;
}

Labels scored_ctc_labels(Graph *g, const Scored *scored, float weight)
{
    static const Tokens none = {0};
    AUTO_FREE const Tokens **texts = allocate(scored->count, sizeof(const Tokens *));
    float *scales = arena_allocate(&g->arena, scored->count, sizeof *scales);
    for (int i = 0; i < scored->count; i++) {
        const Tokens *text = scored->labels[i];
        scales[i] = ctc_can_align(text, scored->encoded.sequences->lengths[i]) ? weight : 0;
        texts[i] = scales[i] > 0 ? text : &none;
    }
    Labels labels = labels_join(g, texts, scored->count, BLANK);
    labels.scales = scales;
    return labels;
}

int64_t count_ctc_errors(const Espnet *espnet, Graph *g, const Scored *scored, const Tensor *logits,
                         Loss errors)
{
    const Sequences *frames = scored->encoded.sequences;
    AUTO_FREE int32_t *best = allocate(logits->rows, sizeof *best);
    best_classes(g, logits, best);
    int64_t wrong = 0;
    for (int i = 0; i < scored->count; i++) {
        Walk walk = {0};
        ctc_walk(&walk, best + frames->starts[i], frames->lengths[i], BLANK);
        Edits edits = espnet_letter_edits(espnet, scored->labels[i], &walk.tokens);
        wrong += edits.substitutions + edits.deletions + edits.insertions;
        walk_free(&walk);
    }
    add_to_total(g, (float)wrong, errors);
    return wrong;
}

static void gauge_ctc(Graph *g, const Scored *scored, const Tensor *logits, Loss gauge)
{
    Labels labels = scored_ctc_labels(g, scored, 1);
    AUTO_FREE float *each = allocate(scored->count, sizeof *each);
    ctc_compare(g, logits, scored->encoded.sequences, &labels, 1, each);
    double sum = 0;
    for (int i = 0; i < scored->count; i++) {
        sum += each[i];
    }
    add_to_total(g, (float)sum, gauge);
}

int64_t add_ctc_term(const Espnet *espnet, Graph *g, CtcTerm term, const Scored *scored)
{
    Scope scope = scope_open(g);
    Tensor *logits = ctc_head_loss(g, term.head, encoded_frames(&scored->encoded),
                                   scored_ctc_labels(g, scored, term.weight), term.loss);
    if (term.unweighted) {
        gauge_ctc(g, scored, logits, *term.unweighted);
    }
    int64_t wrong = term.errors ? count_ctc_errors(espnet, g, scored, logits, *term.errors) : 0;
    scope_close(g, scope, NULL);
    return wrong;
}

void add_ctc_losses(const Espnet *espnet, Graph *g, const Scored *scored, const Loss *losses)
{
    const Terms *terms = &espnet->terms;
    for (int i = 0; terms->intermediate != ABSENT && i < scored->encoded.tap_count; i++) {
        Scored tap = *scored;
        tap.encoded.frames = scored->encoded.taps[i];
        add_ctc_term(espnet, g, (CtcTerm){&espnet->ctc, 1, losses[terms->intermediate]}, &tap);
    }
    const Loss *errors = terms->ctc_errors == ABSENT ? NULL : &losses[terms->ctc_errors];
    add_ctc_term(espnet, g, (CtcTerm){&espnet->ctc, 1, losses[terms->ctc], errors}, scored);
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
    Encoded *encoded = arena_allocate(&g->arena, espnet->input_count, sizeof *encoded);
    for (int i = 0; i < espnet->input_count; i++) {
        encoded[i] = scored[i].encoded;
    }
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

void add_token_losses(const Espnet *espnet, Graph *g, Tensor *states, const int32_t *tokens,
                      const Loss *losses)
{
    const Terms *terms = &espnet->terms;
    const Linear *output = &espnet->decoder->output;
    Targets targets = {tokens, .hits = &losses[terms->accuracy]};
    smoothed_cross_entropy(g, output, states, targets, espnet->smoothing, losses[terms->attention]);
    if (terms->smoothing != ABSENT) {
        AUTO_FREE float *spread = allocate(output->weight->rows, sizeof *spread);
        fill_unigram(espnet, spread);
        cross_entropy(g, output, states, (Targets){tokens, spread}, losses[terms->smoothing]);
    }
}

void add_attention_losses(const Espnet *espnet, Graph *g, const Scored *scored, const Loss *losses)
{
    AUTO(tokens_free) Tokens tokens = {0};
    Tensor *states = teach(espnet, g, scored, &tokens, NULL);
    add_token_losses(espnet, g, states, tokens.items, losses);
}

void draw_attention(const Espnet *espnet, Graph *g, const Scored *scored, Pictures *pictures)
{
    AUTO(tokens_free) Tokens targets = {0};
    teach(espnet, g, scored, &targets, pictures);
}

void draw_ctc(Graph *g, const CtcHead *head, const Encoded *encoded, Pictures *pictures)
{
    Tensor *chances = softmax(g, ctc_head_logits(g, head, encoded_frames(encoded)));
    float *values = pictures_add(pictures, "", 1, chances->rows, chances->cols);
    graph_download(g, values, chances->data, tensor_bytes(chances));
}
