#include "nn/rnn_decoder.h"

#include "base/random.h"
#include "ops/decoding.h"
#include "ops/movement.h"
#include "ops/pointwise.h"
#include "ops/slices.h"

struct RnnRun {
    const RnnDecoder *decoder;
    const Sequences *sequences; /* of the frames */
    const HeadSource *sources;
    Outlook outlook;        /* of the rows that the states have */
    const Sequences *draws; /* one for each of those rows, for dropout */
    RnnState *layers;
    HeadState *heads;
    Tensor **held; /* in a search, the states' tensors */
};

/* Whose rows a tensor of the state has. */
typedef enum Owner { OWNER_QUERY, OWNER_PLACE } Owner;

typedef struct Carried {
    Tensor **tensor; /* points to NULL for zeros */
    Owner owner;
} Carried;

enum { CARRIED_BY_LAYER = 2, CARRIED_BY_HEAD = 3 };

static int carried_count(const RnnDecoder *decoder)
{
    return CARRIED_BY_LAYER * decoder->layer_count +
           CARRIED_BY_HEAD * decoder->attention.head_count;
}

/* Numbers all that one step leaves to the next. */
static Carried carried_at(const RnnRun *run, int index)
{
    int by_layers = CARRIED_BY_LAYER * run->decoder->layer_count;
    if (index < by_layers) {
        RnnState *layer = &run->layers[index / CARRIED_BY_LAYER];
        return (Carried){index % CARRIED_BY_LAYER ? &layer->cell : &layer->output, OWNER_QUERY};
    }
    HeadState *head = &run->heads[(index - by_layers) / CARRIED_BY_HEAD];
    const Carried all[CARRIED_BY_HEAD] = {{&head->trace, OWNER_PLACE},
                                          {&head->summary.output, OWNER_QUERY},
                                          {&head->summary.cell, OWNER_QUERY}};
    return all[(index - by_layers) % CARRIED_BY_HEAD];
}

RnnRun *rnn_run_begin(Graph *g, const RnnDecoder *decoder, Tensor *frames,
                      const Sequences *sequences)
{
    RnnRun *run = arena_allocate(&g->arena, 1, sizeof *run);
    *run = (RnnRun){decoder, sequences, rnn_attention_prepare(g, &decoder->attention, frames)};
    run->layers = arena_allocate(&g->arena, decoder->layer_count, sizeof *run->layers);
    run->heads = arena_allocate(&g->arena, decoder->attention.head_count, sizeof *run->heads);
    run->held = arena_allocate(&g->arena, carried_count(decoder), sizeof(Tensor *));
    return run;
}

/* Gives each of the rows its parent's state. */
static void follow(Graph *g, RnnRun *run, RnnRows rows)
{
    Outlook before = run->outlook;
    run->outlook = outlook_new(g, run->sequences, rows.utterances, rows.count);
    const Outlook *outlook = &run->outlook;
    AUTO_FREE int32_t *places = allocate(outlook->places, sizeof *places);
    for (int row = 0; row < rows.count && rows.parents; row++) {
        for (int i = 0; i < outlook->lengths[row]; i++) {
            places[outlook->first_places[row] + i] = before.first_places[rows.parents[row]] + i;
        }
    }
    for (int i = 0; i < carried_count(run->decoder); i++) {
        Carried carried = carried_at(run, i);
        Tensor *old = TAKE(*carried.tensor);
        if (old && rows.parents) {
            *carried.tensor = carried.owner == OWNER_PLACE
                                  ? gather_rows(g, old, places, outlook->places)
                                  : gather_rows(g, old, rows.parents, rows.count);
        }
    }
}

static Tensor *drop(Graph *g, const RnnRun *run, Tensor *x)
{
    return dropout(g, x, run->decoder->dropout, run->draws);
}

/* What the output layer takes, after each row has read one more token. */
static Tensor *step(Graph *g, RnnRun *run, const int32_t *tokens)
{
    const RnnDecoder *decoder = run->decoder;
    int count = run->outlook.count;
    Tensor *state = run->layers[0].output;
    if (!state) {
        state = tensor_new(g, count, decoder->embedding->cols);
        graph_zero(g, state->data, tensor_bytes(state));
    }
    Tensor *context = rnn_attention_step(g, &decoder->attention, run->sources, &run->outlook,
                                         drop(g, run, state), run->heads);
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
    for (int i = 0; i < carried_count(run->decoder); i++) {
        Tensor **tensor = carried_at(run, i).tensor;
        if (*tensor) {
            run->held[i] = tensor_hold(g, (*tensor)->rows, (*tensor)->cols);
            store_slice(g, run->held[i], 0, *tensor);
            *tensor = run->held[i];
        }
    }
    return logits;
}

void rnn_run_end(Graph *g, RnnRun *run)
{
    for (int i = 0; i < carried_count(run->decoder); i++) {
        tensor_release(g, TAKE(run->held[i]));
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
    AUTO_FREE int32_t *ones = allocate(lesson->count, sizeof *ones);
    AUTO_FREE uint64_t *keys = allocate(lesson->count, sizeof *keys);
    int kept = 0;
    for (int row = 0; row < lesson->count; row++) {
        int utterance = lesson->utterances[row];
        if (lesson->texts->lengths[utterance] > position) {
            ones[kept] = 1;
            keys[kept] = lesson->texts->keys[utterance];
            lesson->parents[kept] = row;
            lesson->utterances[kept++] = utterance;
        }
    }
    if (position == 0 || kept < lesson->count) {
        follow(g, run, (RnnRows){kept, lesson->utterances, position > 0 ? lesson->parents : NULL});
        run->draws = sequences_new(g, kept, ones, keys);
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
static void draw(Graph *g, const RnnRun *run, float *panels, int position, int positions)
{
    for (ptrdiff_t i = 0; i < run->decoder->attention.head_count; i++) {
        const Tensor *weights = run->heads[i].weights;
        graph_download(g, panels + (i * positions + position) * weights->rows, weights->data,
                       tensor_bytes(weights));
    }
}

Tensor *rnn_decoder_teach(Graph *g, const RnnDecoder *decoder, Tensor *frames,
                          const Sequences *sequences, const int32_t *tokens, const Sequences *texts,
                          Pictures *pictures)
{
    int positions = texts->spans.longest;
    REQUIRE(g, texts->count == sequences->count && texts->packed && positions > 0);
    REQUIRE(g, !pictures || texts->count == 1);
    if (g->failed) {
        return tensor_new(g, texts->rows, decoder->output.weight->cols);
    }
    int heads = decoder->attention.head_count;
    float *panels = pictures ? pictures_add(pictures, "", heads, positions, frames->rows) : NULL;
    AUTO_FREE int32_t *utterances = allocate(texts->count, sizeof *utterances);
    AUTO_FREE int32_t *parents = allocate(texts->count, sizeof *parents);
    AUTO_FREE int32_t *inputs = allocate(texts->count, sizeof *inputs);
    AUTO_FREE int32_t *order = allocate(texts->rows, sizeof *order); /* of the steps' rows */
    AUTO_FREE Tensor **steps = allocate(positions, sizeof(Tensor *));
    for (int i = 0; i < texts->count; i++) {
        utterances[i] = i;
    }
    Lesson lesson = {texts, texts->count, utterances, parents};

    Scope scope = scope_open(g);
    RnnRun *run = rnn_run_begin(g, decoder, frames, sequences);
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
        if (panels) {
            draw(g, run, panels, position, positions);
        }
    }
    Tensor *by_step = scope_close(g, scope, join_rows(g, steps, positions));
    return scope_close(g, scope, gather_rows(g, by_step, order, texts->rows));
}
