/* The CTC loss, by the forward and backward sums of Graves et al. (2006). */
#include "backends/reference/alignment.h"

#include <math.h>

double reference_log_add(double a, double b)
{
    if (a == -INFINITY || b == -INFINITY) {
        return a == -INFINITY ? b : a;
    }
    return fmax(a, b) + log1p(exp(-fabs(a - b)));
}

double reference_log_sum(Matrix logits, int row, int begin, int end)
{
    double largest = -INFINITY;
    for (int col = begin; col < end; col++) {
        largest = fmax(largest, get(logits, row, col));
    }
    double sum = 0;
    for (int col = begin; col < end; col++) {
        sum += exp(get(logits, row, col) - largest);
    }
    return largest + log(sum);
}

/* Even states are blanks, and odd ones are the labels. */
static int class_of(const CtcArgs *args, const Lattice *lattice, int state)
{
    return state % 2 ? args->lattices.tokens[lattice->first_token + state / 2] : args->blank;
}

static bool may_follow(const CtcArgs *args, const Lattice *lattice, int from, int to)
{
    return from >= 0 && to <= 2 * lattice->labels &&
           (to - from < 2 || class_of(args, lattice, from) != class_of(args, lattice, to));
}

static double log_softmax(const CtcArgs *args, int row, int col)
{
    return get(args->logits, row, col) - args->log_sums[row];
}

static double *states_at(const CtcArgs *args, const Lattice *lattice, int frame)
{
    return args->workspace + lattice->first_cell + (ptrdiff_t)frame * (2 * lattice->labels + 1);
}

/* Returns log p(labels). */
static double sum_forward(const CtcArgs *args, const Lattice *lattice)
{
    int last = 2 * lattice->labels;
    for (int t = 0; t < lattice->frames; t++) {
        for (int state = 0; state <= last; state++) {
            double sum = t == 0 && state < 2 ? 0 : -INFINITY;
            for (int from = state - 2; from <= state && t > 0; from++) {
                if (may_follow(args, lattice, from, state)) {
                    sum = reference_log_add(sum, states_at(args, lattice, t - 1)[from]);
                }
            }
            states_at(args, lattice, t)[state] =
                sum + log_softmax(args, lattice->first_frame + t, class_of(args, lattice, state));
        }
    }
    const double *ends = states_at(args, lattice, lattice->frames - 1);
    return reference_log_add(ends[last], last > 0 ? ends[last - 1] : -INFINITY);
}

static void sum_backward(const CtcArgs *args, const Lattice *lattice, double total)
{
    int last = 2 * lattice->labels;
    double *after = states_at(args, lattice, lattice->frames);
    for (int t = lattice->frames - 1; t >= 0; t--) {
        int row = lattice->first_frame + t;
        bool ends = t == lattice->frames - 1;
        for (int state = 0; state <= last; state++) {
            double sum = ends && state >= last - 1 ? 0 : -INFINITY;
            for (int to = state; to <= state + 2 && !ends; to++) {
                if (may_follow(args, lattice, state, to)) {
                    double emitted = log_softmax(args, row + 1, class_of(args, lattice, to));
                    sum = reference_log_add(sum, after[to] + emitted);
                }
            }
            after[state] = sum;
        }
        for (int col = 0; col < args->logits.cols; col++) {
            double slope = exp(log_softmax(args, row, col));
            for (int state = 0; state <= last; state++) {
                if (class_of(args, lattice, state) == col) {
                    slope -= exp(states_at(args, lattice, t)[state] + after[state] - total);
                }
            }
            put(args->dlogits, row, col, slope * args->weight * lattice->scale);
        }
    }
}

static void ctc(Stream *stream, const CtcArgs *args)
{
    (void)stream;
    for (int row = 0; row < args->logits.rows; row++) {
        args->log_sums[row] = reference_log_sum(args->logits, row, 0, args->logits.cols);
    }
    for (int i = 0; i < args->lattices.count; i++) {
        const Lattice *lattice = &args->lattices.items[i];
        double total = sum_forward(args, lattice);
        args->losses[i] = (float)(-total * lattice->scale);
        if (args->dlogits.matrix.data) {
            sum_backward(args, lattice, total);
        }
    }
}

void reference_install_alignment(Kernels *kernels)
{
    kernels->ctc = ctc;
}
