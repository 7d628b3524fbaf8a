/* The CTC loss: softmaxes in parallel over frames, and then lattices over utterances. */
#include "backends/cpu/kernels/alignment.h"

/* Finds the rows' normalisers, and writes the softmax's part of the gradient. */
static void normalise_frames(const void *context, int begin, int end)
{
    const CtcArgs *args = context;
    const Lattice *lattice = args->lattices.items;
    int cols = args->logits.cols;
    for (int row = begin; row < end; row++) {
        while (row >= lattice->first_frame + lattice->frames) {
            lattice++;
        }
        Logits logits = {.values = row_of(args->logits, row), .end = cols};
        float shift = largest_logit(logits);
        double sum = sum_exponentials(logits, shift, NULL);
        args->log_sums[row] = shift + log(sum);
        if (args->dlogits.matrix.data) {
            float scale = (float)((double)args->weight * lattice->scale / sum);
            float *gradient = row_of(args->dlogits.matrix, row);
            for (int col = 0; col < cols; col += LANES) {
                Vector term = exponential(logits_at(logits, col) - shift);
                put_some(gradient + col, term * scale, cols - col, args->dlogits.add);
            }
        }
    }
}

/* One utterance. Even states are blanks, and odd ones are the labels. */
typedef struct Trellis {
    const CtcArgs *args;
    Lattice lattice;
    const int32_t *tokens;
    int states;
} Trellis;

INLINE double *states_at(const Trellis *trellis, int frame)
{
    return trellis->args->workspace + trellis->lattice.first_cell +
           (ptrdiff_t)frame * trellis->states;
}

INLINE double emission(const Trellis *trellis, int frame, int state)
{
    const CtcArgs *args = trellis->args;
    int row = trellis->lattice.first_frame + frame;
    int col = state % 2 ? trellis->tokens[state / 2] : args->blank;
    return row_of(args->logits, row)[col] - args->log_sums[row];
}

/* The lowest of the states that lead to this one. */
INLINE int first_source(const Trellis *trellis, int state)
{
    const int32_t *tokens = trellis->tokens;
    bool skips = state % 2 && state > 1 && tokens[state / 2] != tokens[state / 2 - 1];
    return MAX(state - 1 - skips, 0);
}

/* Returns log p(labels). */
static double sum_forward(const Trellis *trellis)
{
    double *sums = states_at(trellis, 0);
    for (int state = 0; state < trellis->states; state++) {
        sums[state] = state < 2 ? emission(trellis, 0, state) : -INFINITY;
    }
    for (int t = 1; t < trellis->lattice.frames; t++) {
        const double *earlier = sums;
        sums = states_at(trellis, t);
        for (int state = 0; state < trellis->states; state++) {
            int first = first_source(trellis, state);
            sums[state] =
                log_sum_of(earlier + first, state - first + 1) + emission(trellis, t, state);
        }
    }
    int ends = MIN(trellis->states, 2);
    return log_sum_of(sums + trellis->states - ends, ends);
}

static void subtract_chances(const Trellis *trellis, int frame, const double *chances)
{
    const CtcArgs *args = trellis->args;
    float *gradient = row_of(args->dlogits.matrix, trellis->lattice.first_frame + frame);
    double weight = (double)args->weight * trellis->lattice.scale;
    double blanks = chances[0];
    for (int state = 1; state < trellis->states; state += 2) {
        float *label = gradient + trellis->tokens[state / 2];
        *label = (float)(*label - weight * chances[state]);
        blanks += chances[state + 1];
    }
    float *blank = gradient + args->blank;
    *blank = (float)(*blank - weight * blanks);
}

/* Turns the chances of the states at `frame` into those at the frame before. */
static void hand_back(const Trellis *trellis, int frame, double *chances)
{
    const double *sums = states_at(trellis, frame);
    const double *earlier = states_at(trellis, frame - 1);
    for (int state = 0; state < trellis->states; state++) {
        double chance = chances[state];
        chances[state] = 0;
        if (chance < NEGLIGIBLE_CHANCE) {
            continue;
        }
        double arrived = sums[state] - emission(trellis, frame, state);
        for (int from = first_source(trellis, state); from <= state; from++) {
            chances[from] += chance * exp(earlier[from] - arrived);
        }
    }
}

static void align_utterance(const void *context, int task, int thread)
{
    (void)thread;
    const CtcArgs *args = context;
    Lattice lattice = args->lattices.items[task];
    Trellis trellis = {args, lattice, args->lattices.tokens + lattice.first_token,
                       2 * lattice.labels + 1};
    double total = sum_forward(&trellis);
    args->losses[task] = (float)(-total * lattice.scale);
    if (!args->dlogits.matrix.data) {
        return;
    }
    const double *last = states_at(&trellis, lattice.frames - 1);
    double *chances = states_at(&trellis, lattice.frames);
    for (int state = 0; state < trellis.states; state++) {
        chances[state] = state < trellis.states - 2 ? 0 : exp(last[state] - total);
    }
    for (int t = lattice.frames - 1; t > 0; t--) {
        subtract_chances(&trellis, t, chances);
        hand_back(&trellis, t, chances);
    }
    subtract_chances(&trellis, 0, chances);
}

static void ctc(Stream *stream, const CtcArgs *args)
{
    int count = args->lattices.count;
    if (count == 0) {
        return;
    }
    run_ranges(stream, args->logits.rows, 2.0 * args->logits.cols, normalise_frames, args);
    const Lattice *last = &args->lattices.items[count - 1];
    double cells = (double)(last->first_cell + ctc_cells(last->frames, last->labels));
    run_tasks(stream, threads_for(stream, cells * 3 * CYCLES_PER_MOVE), count, align_utterance,
              args);
}

void LEVELED(install_alignment)(Kernels *kernels)
{
    kernels->ctc = ctc;
    LEVELED(install_joint)(kernels);
    LEVELED(install_transducer)(kernels);
}
