/* The transducer's loss, and the auxiliary tasks of Boyer et al. (2021). */
#include "models/espnet/losses.h"
#include "models/espnet/transducer.h"
#include "ops/divergence.h"
#include "ops/movement.h"
#include "ops/pointwise.h"
#include "ops/slices.h"

/* The divergence is a mean over the lattices' cells, and the others are means over utterances. */
void transducer_count(const Espnet *espnet, Example *example)
{
    const EspnetTransducer *own = espnet->own;
    double frames = espnet->encoder->length(espnet->encoder, example->frames);
    double cells = frames * (double)(example->labels.count + 1);
    espnet_set_count(example, own->tasks.main, 1);
    espnet_set_count(example, espnet->terms.ctc, 1);
    espnet_set_count(example, own->tasks.auxiliary, own->tap_count);
    espnet_set_count(example, own->tasks.divergence, own->tap_count * cells);
    espnet_set_count(example, own->tasks.language, 1);
}

/* What the losses of one batch share. */
typedef struct Lesson {
    const EspnetTransducer *own;
    Graph *g;
    const Loss *losses;
    Labels labels;
    Labels turned;  /* for the transducer's loss, where the blank is the last class */
    Tensor *states; /* the predictor's */
    Joint joint;    /* with the blank last too */
    TransducerInputs inputs;
} Lesson;

/* FastEmit scales the loss's value too, which in ESPnet it does not. The turned labels' scales take
 * that factor off, and add_lattice_loss gives it back to the gradients. */
static void list_labels(Lesson *lesson, const Scored *scored, int classes)
{
    Arena *arena = &lesson->g->arena;
    size_t total = 0;
    for (int i = 0; i < scored->count; i++) {
        total += scored->labels[i]->count;
    }
    int32_t *tokens = arena_allocate(arena, total, sizeof *tokens);
    int32_t *turned = arena_allocate(arena, total, sizeof *turned);
    int32_t *lengths = arena_allocate(arena, scored->count, sizeof *lengths);
    float *scales = arena_allocate(arena, scored->count, sizeof *scales);
    lesson->labels = (Labels){tokens, lengths, NULL, BLANK};
    lesson->turned = (Labels){turned, lengths, scales, classes - 1};
    for (int i = 0; i < scored->count; i++) {
        const Tokens *labels = scored->labels[i];
        lengths[i] = (int32_t)labels->count;
        scales[i] = 1 / (1 + lesson->own->fast_emit);
        for (size_t u = 0; u < labels->count; u++) {
            *tokens++ = labels->items[u];
            *turned++ = labels->items[u] - 1;
        }
    }
}

static void add_lattice_loss(const Lesson *lesson, const Joint *joint, TransducerInputs inputs,
                             int task)
{
    TransducerRules rules = {.fast_emit = lesson->own->fast_emit};
    Loss loss = lesson->losses[task];
    loss.weight *= 1 + rules.fast_emit;
    transducer_loss(lesson->g, joint, &rules, inputs, lesson->turned, loss);
}

/* A copy whose first output has become the last. */
static Linear with_blank_last(Graph *g, const Linear *output)
{
    int classes = output->weight->rows;
    AUTO_FREE int32_t *order = allocate(classes, sizeof *order);
    for (int i = 0; i < classes; i++) {
        order[i] = (i + 1) % classes;
    }
    Linear turned = {gather_rows(g, linear_merged(g, output).weight, order, classes)};
    turned.bias = gather_patches(g, output->bias, classes, order, 1, classes);
    return turned;
}

/* A copy that passes no gradient back to the layer. */
static Linear frozen(Graph *g, const Linear *layer)
{
    bool recording = g->recording;
    g->recording = false;
    Linear copy = {slice_rows(g, linear_merged(g, layer).weight, 0, layer->weight->rows)};
    copy.bias = layer->bias ? slice_rows(g, layer->bias, 0, 1) : NULL;
    g->recording = recording;
    return copy;
}

static Tensor *cross_bridge(Graph *g, const Bridge *bridge, const Encoded *tap)
{
    Scope scope = scope_open(g);
    Tensor *x = layer_norm(g, &bridge->norm, linear(g, &bridge->in, tap->frames));
    x = activate(g, x, ACTIVATION_RELU, bridge->dropout, tap->sequences);
    return scope_close(g, scope, linear(g, &bridge->out, x));
}

/* The taps go through the joint, which does not learn from them. */
static void add_auxiliary_losses(const Lesson *lesson, const Streams *encoded,
                                 const Example *examples)
{
    const EspnetTransducer *own = lesson->own;
    Graph *g = lesson->g;
    Joint joint = {lesson->joint.activation, .output = frozen(g, &lesson->joint.output)};
    Linear from_predictor = frozen(g, &own->networks.predictor.output);
    Tensor *predicted = linear(g, &from_predictor, lesson->states);
    for (int i = 1; i < encoded->count; i++) {
        Scope scope = scope_open(g);
        Scored tap = gather_scored(g, &encoded->items[i], examples);
        TransducerInputs inputs = {cross_bridge(g, &own->bridge, &tap.encoded),
                                   tap.encoded.sequences, predicted};
        if (own->tasks.auxiliary != ABSENT) {
            add_lattice_loss(lesson, &joint, inputs, own->tasks.auxiliary);
        }
        if (own->tasks.divergence != ABSENT) {
            JointSide sides[] = {{&lesson->joint, lesson->inputs}, {&joint, inputs}};
            joint_divergence(g, sides, lesson->turned, lesson->losses[own->tasks.divergence]);
        }
        scope_close(g, scope, NULL);
    }
}

/* The blank ends each text. */
static void add_language_loss(const Lesson *lesson, const Scored *scored)
{
    const EspnetTransducer *own = lesson->own;
    AUTO(tokens_free) Tokens tokens = {0};
    for (int i = 0; i < scored->count; i++) {
        tokens_append(&tokens, scored->labels[i]->items, scored->labels[i]->count);
        array_push(&tokens, BLANK);
    }
    smoothed_cross_entropy(lesson->g, &own->language, lesson->states, (Targets){tokens.items},
                           own->smoothing, lesson->losses[own->tasks.language]);
}

void transducer_add_losses(const Espnet *espnet, Graph *g, const Streams *encoded,
                           const Example *examples, const Loss *losses)
{
    const EspnetTransducer *own = espnet->own;
    const Transducer *t = &own->networks;
    Scored scored = gather_scored(g, &encoded->items[0], examples);
    if (scored.count == 0) {
        return;
    }
    const Sequences *frames = scored.encoded.sequences;
    Lesson lesson = {own, g, losses};
    list_labels(&lesson, &scored, espnet->classes);
    lesson.states = predictor_read(g, &t->predictor, lesson.labels, frames);
    lesson.joint = (Joint){t->joint.activation, .output = with_blank_last(g, &t->joint.output)};
    lesson.inputs = (TransducerInputs){linear(g, &t->from_encoder, scored.encoded.frames), frames};
    lesson.inputs.predicted = linear(g, &t->predictor.output, lesson.states);

    if (own->tasks.main != ABSENT) {
        add_lattice_loss(&lesson, &lesson.joint, lesson.inputs, own->tasks.main);
    }
    if (own->tasks.auxiliary != ABSENT || own->tasks.divergence != ABSENT) {
        add_auxiliary_losses(&lesson, encoded, examples);
    }
    if (own->tasks.language != ABSENT) {
        add_language_loss(&lesson, &scored);
    }
    if (espnet->terms.ctc != ABSENT) {
        add_ctc_term(espnet, g, (CtcTerm){&espnet->ctc, 1, losses[espnet->terms.ctc]}, &scored);
    }
}
