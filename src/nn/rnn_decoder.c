#include "nn/rnn_decoder.h"

#include "base/random.h"
#include "ops/decoding.h"
#include "ops/movement.h"
#include "ops/pointwise.h"
#include "ops/slices.h"

/* One attention in a run. */
typedef struct Gaze {
    const RnnAttention *layer;
    const Sequences *sequences; /* of the frames; NULL if it joins contexts */
    const HeadSource *sources;
    Outlook outlook; /* of the rows that the states have */
    HeadState *heads;
    int32_t *origins; /* while it follows: the place in the last step that each place comes from */
    float *panels;    /* of its picture, if there is one */
} Gaze;

/* A tensor that one step leaves to the next. */
typedef struct Carried {
    Tensor **tensor;  /* points to NULL for zeros */
    const Gaze *gaze; /* whose places its rows are; without one, they are the queries */
    Tensor *held;     /* in a search */
} Carried;

enum { CARRIED_BY_LAYER = 2, CARRIED_BY_HEAD = 3 };

struct RnnRun {
    const RnnDecoder *decoder;
    const Sequences *draws; /* one for each row, for dropout */
    RnnState *layers;
    Gaze *gazes;
    int gaze_count;
    Tensor *first_context; /* if the decoder keeps it */
    Carried *carried;
    int carried_count;
};

static void list_carried(Graph *g, RnnRun *run)
{
    int most = 1 + CARRIED_BY_LAYER * run->decoder->layer_count;
    for (int i = 0; i < run->gaze_count; i++) {
        most += CARRIED_BY_HEAD * run->gazes[i].layer->head_count;
    }
    Carried *next = run->carried = arena_allocate(&g->arena, most, sizeof *next);
    run->carried_count = most;
    for (int i = 0; i < run->decoder->layer_count; i++) {
        *next++ = (Carried){&run->layers[i].output};
        *next++ = (Carried){&run->layers[i].cell};
    }
    for (const Gaze *gaze = run->gazes; gaze < run->gazes + run->gaze_count; gaze++) {
        for (int i = 0; i < gaze->layer->head_count; i++) {
            *next++ = (Carried){&gaze->heads[i].trace, gaze};
            *next++ = (Carried){&gaze->heads[i].summary.output};
            *next++ = (Carried){&gaze->heads[i].summary.cell};
        }
    }
    *next = (Carried){&run->first_context};
}

RnnRun *rnn_run_begin(Graph *g, const RnnDecoder *decoder, const RnnSource *sources)
{
    RnnRun *run = arena_allocate(&g->arena, 1, sizeof *run);
    run->decoder = decoder;
    run->layers = arena_allocate(&g->arena, decoder->layer_count, sizeof *run->layers);
    run->gaze_count = decoder->source_count + (decoder->source_count > 1);
    run->gazes = arena_allocate(&g->arena, run->gaze_count, sizeof *run->gazes);
    for (int i = 0; i < run->gaze_count; i++) {
        Gaze *gaze = &run->gazes[i];
        gaze->layer = &decoder->attentions[i];
        gaze->heads = arena_allocate(&g->arena, gaze->layer->head_count, sizeof *gaze->heads);
        if (i < decoder->source_count) {
            gaze->sequences = sources[i].sequences;
            gaze->sources = rnn_attention_prepare(g, gaze->layer, sources[i].frames);
        }
    }
    list_carried(g, run);
    return run;
}

/* The numbers from 0, in steps. The caller frees them. */
static int32_t *counting(int count, int step)
{
    int32_t *numbers = allocate(count, sizeof *numbers);
    for (int i = 0; i < count; i++) {
        numbers[i] = i * step;
    }
    return numbers;
}

/* Each row looks at contexts of its own. */
static Outlook outlook_on_contexts(Graph *g, int rows, int contexts)
{
    AUTO_FREE int32_t *starts = counting(rows, contexts);
    AUTO_FREE int32_t *own = counting(rows, 1);
    AUTO_FREE int32_t *lengths = allocate(rows, sizeof *lengths);
    for (int row = 0; row < rows; row++) {
        lengths[row] = contexts;
    }
    Sequences stacked = {rows, rows * contexts, true, starts, lengths};
    return outlook_new(g, &stacked, own, rows);
}

static void turn(Graph *g, const RnnRun *run, Gaze *gaze, RnnRows rows)
{
    Outlook before = gaze->outlook;
    gaze->outlook = gaze->sequences
                        ? outlook_new(g, gaze->sequences, rows.utterances, rows.count)
                        : outlook_on_contexts(g, rows.count, run->decoder->source_count);
    const Outlook *outlook = &gaze->outlook;
    gaze->origins = allocate(outlook->places, sizeof *gaze->origins);
    for (int row = 0; row < rows.count && rows.parents; row++) {
        for (int i = 0; i < outlook->lengths[row]; i++) {
            gaze->origins[outlook->first_places[row] + i] =
                before.first_places[rows.parents[row]] + i;
        }
    }
}

/* Gives each of the rows its parent's state. */
static void follow(Graph *g, RnnRun *run, RnnRows rows)
{
    for (int i = 0; i < run->gaze_count; i++) {
        turn(g, run, &run->gazes[i], rows);
    }
    for (int i = 0; i < run->carried_count; i++) {
        const Carried *carried = &run->carried[i];
        const Gaze *gaze = carried->gaze;
        Tensor *old = TAKE(*carried->tensor);
        if (old && rows.parents) {
            *carried->tensor = gaze ? gather_rows(g, old, gaze->origins, gaze->outlook.places)
                                    : gather_rows(g, old, rows.parents, rows.count);
        }
    }
    for (int i = 0; i < run->gaze_count; i++) {
        free(TAKE(run->gazes[i].origins));
    }
}

static Tensor *drop(Graph *g, const RnnRun *run, Tensor *x)
{
    return dropout(g, x, run->decoder->dropout, run->draws);
}

static Tensor *look(Graph *g, const RnnRun *run, Gaze *gaze, Tensor *state)
{
    return rnn_attention_step(g, gaze->layer, gaze->sources, &gaze->outlook, drop(g, run, state),
                              gaze->heads);
}

static Tensor *choose_context(Graph *g, RnnRun *run, Tensor *state)
{
    int count = run->decoder->source_count;
    AUTO_FREE Tensor **contexts = allocate(count, sizeof(Tensor *));
    for (int i = 0; i < count; i++) {
        contexts[i] = look(g, run, &run->gazes[i], state);
    }
    if (count == 1) {
        return contexts[0];
    }
    Gaze *joining = &run->gazes[count];
    int places = joining->outlook.places;
    AUTO_FREE int32_t *in_order = counting(places, 1);
    Scope scope = scope_open(g);
    Tensor *stacked = gather_patches(g, join_cols(g, contexts, count), count, in_order, places, 1);
    joining->sources = rnn_attention_prepare(g, joining->layer, scope_close(g, scope, stacked));
    return look(g, run, joining, state);
}

/* What the output layer takes, after each row has read one more token. */
static Tensor *step(Graph *g, RnnRun *run, const int32_t *tokens)
{
    const RnnDecoder *decoder = run->decoder;
    int count = run->gazes[0].outlook.count;
    Tensor *state = run->layers[0].output;
    if (!state) {
        state = tensor_new(g, count, decoder->embedding->cols);
        graph_zero(g, state->data, tensor_bytes(state));
    }
    Tensor *context = choose_context(g, run, state);
    if (decoder->keeps_first_context) {
        context = run->first_context = run->first_context ? run->first_context : context;
    }
    Scope scope = scope_open(g);
    Tensor *token = drop(g, run, gather_rows(g, decoder->embedding, tokens, count));
    Tensor *x = scope_close(g, scope, join_cols(g, (Tensor *[]){token, context}, 2));
    for (int i = 0; i < decoder->layer_count; i++) {
        run->layers[i] = rnn_step(g, &decoder->layers[i], x, run->layers[i]);
        x = drop(g, run, run->layers[i].output);
    }
    return decoder->context_residual ? join_cols(g, (Tensor *[]){x, context}, 2) : x;
}

Tensor *rnn_run_step(Graph *g, RnnRun *run, RnnRows rows)
{
    follow(g, run, rows);
    rnn_run_end(g, run);
    Tensor *logits = linear(g, &run->decoder->output, step(g, run, rows.tokens));
    for (int i = 0; i < run->carried_count; i++) {
        Carried *carried = &run->carried[i];
        const Tensor *tensor = *carried->tensor;
        if (tensor) {
            carried->held = tensor_hold(g, tensor->rows, tensor->cols);
            store_slice(g, carried->held, 0, tensor);
            *carried->tensor = carried->held;
        }
    }
    return logits;
}

void rnn_run_end(Graph *g, RnnRun *run)
{
    for (int i = 0; i < run->carried_count; i++) {
        tensor_release(g, TAKE(run->carried[i].held));
    }
}

/* The rows of teacher forcing, which has one for each utterance whose text goes on. */
typedef struct Lesson {
    const Sequences *texts;
    int count;
    int32_t *utterances;
    int32_t *parents;
} Lesson;

/* Drops the rows whose texts have ended before `position`. */
static void narrow(Graph *g, RnnRun *run, Lesson *lesson, int position)
{
    AUTO_FREE uint64_t *keys = allocate(lesson->count, sizeof *keys);
    int kept = 0;
    for (int row = 0; row < lesson->count; row++) {
        int utterance = lesson->utterances[row];
        if (lesson->texts->lengths[utterance] > position) {
            keys[kept] = lesson->texts->keys[utterance];
            lesson->parents[kept] = row;
            lesson->utterances[kept++] = utterance;
        }
    }
    if (position == 0 || kept < lesson->count) {
        follow(g, run, (RnnRows){kept, lesson->utterances, position > 0 ? lesson->parents : NULL});
        run->draws = sequences_equal(g, kept, 1, keys);
    }
    lesson->count = kept;
}

/* Scheduled sampling (Bengio et al., 2015), with one draw for the whole batch. */
static bool reads_guesses(const Graph *g, const RnnDecoder *decoder, int position)
{
    Random random = {.key = random_key(g->step_key, RANDOM_SAMPLING, position)};
    return g->training && position > 0 && random_uniform(&random) < decoder->sampling;
}

/* The likeliest token of each row, from what its parent gave. */
static void guess(Graph *g, const RnnDecoder *decoder, const Lesson *lesson, Tensor *last,
                  int32_t *tokens)
{
    bool recording = g->recording;
    g->recording = false;
    Scope scope = scope_open(g);
    Tensor *own = gather_rows(g, last, lesson->parents, lesson->count);
    best_classes(g, linear(g, &decoder->output, own), tokens);
    scope_close(g, scope, NULL);
    g->recording = recording;
}

/* Fills the row of each panel that belongs to this step. */
static void draw(Graph *g, Gaze *gaze, int position, int positions, Pictures *pictures)
{
    const RnnAttention *layer = gaze->layer;
    if (position == 0) {
        gaze->panels =
            pictures_add(pictures, layer->name, layer->head_count, positions, gaze->outlook.places);
    }
    for (ptrdiff_t i = 0; i < layer->head_count; i++) {
        const Tensor *weights = gaze->heads[i].weights;
        graph_download(g, gaze->panels + (i * positions + position) * weights->rows, weights->data,
                       tensor_bytes(weights));
    }
}

Tensor *rnn_decoder_teach(Graph *g, const RnnDecoder *decoder, const RnnSource *sources,
                          const int32_t *tokens, const Sequences *texts, Pictures *pictures)
{
    int positions = texts->spans.longest;
    REQUIRE(g, texts->packed && positions > 0);
    for (int i = 0; i < decoder->source_count; i++) {
        REQUIRE(g, texts->count == sources[i].sequences->count);
    }
    REQUIRE(g, !pictures || texts->count == 1);
    if (g->failed) {
        return tensor_new(g, texts->rows, decoder->output.weight->cols);
    }
    AUTO_FREE int32_t *utterances = counting(texts->count, 1);
    AUTO_FREE int32_t *parents = allocate(texts->count, sizeof *parents);
    AUTO_FREE int32_t *inputs = allocate(texts->count, sizeof *inputs);
    AUTO_FREE int32_t *order = allocate(texts->rows, sizeof *order); /* of the steps' rows */
    AUTO_FREE Tensor **steps = allocate(positions, sizeof(Tensor *));
    Lesson lesson = {texts, texts->count, utterances, parents};

    Scope scope = scope_open(g);
    RnnRun *run = rnn_run_begin(g, decoder, sources);
    for (int position = 0, done = 0; position < positions; position++) {
        narrow(g, run, &lesson, position);
        for (int row = 0; row < lesson.count; row++) {
            int token = texts->starts[utterances[row]] + position;
            inputs[row] = tokens[token];
            order[token] = done++;
        }
        if (reads_guesses(g, decoder, position)) {
            guess(g, decoder, &lesson, steps[position - 1], inputs);
        }
        steps[position] = step(g, run, inputs);
        for (int i = 0; pictures && i < run->gaze_count; i++) {
            draw(g, &run->gazes[i], position, positions, pictures);
        }
    }
    Tensor *by_step = scope_close(g, scope, join_rows(g, steps, positions));
    return scope_close(g, scope, gather_rows(g, by_step, order, texts->rows));
}
