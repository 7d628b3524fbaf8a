/* The two ends of the transducer's joint, a slice of cells at a time: the activations that go into
 * its output layer, and the arcs that come out. */
#include "backends/cpu/kernels/alignment.h"
#include "backends/cpu/vector/dropout.h"

/* The backward pass is cut by columns, so that one task owns the sums over both frames and labels.
 * A band is whole cache lines. */
enum { BAND_COLS = 2 * LINE_FLOATS };

typedef struct Cell {
    const Lattice *lattice;
    int t;
    int u;
} Cell;

static Cell cell_at(Slice slice, int row)
{
    const Lattice *lattice = slice.lattices.items + slice.lattices.count - 1;
    while (lattice->first_cell > slice.first + row) {
        lattice--;
    }
    int number = (int)(slice.first + row - lattice->first_cell);
    return (Cell){lattice, number / (lattice->labels + 1), number % (lattice->labels + 1)};
}

INLINE Cell next_cell(Cell cell)
{
    if (cell.u < cell.lattice->labels) {
        return (Cell){cell.lattice, cell.t, cell.u + 1};
    }
    return cell.t + 1 < cell.lattice->frames ? (Cell){cell.lattice, cell.t + 1}
                                             : (Cell){cell.lattice + 1};
}

/* A rectangle of the hidden activations. */
typedef struct Patch {
    int row;
    int row_end;
    int col;
    int col_end;
} Patch;

INLINE float *optional_row(Matrix matrix, int row)
{
    return matrix.data ? row_of(matrix, row) : NULL;
}

/* Either pass: forward, unless there are `gradients`. */
INLINE void sweep(const JointActivateArgs *args, Activation activation, Patch patch,
                  const JointActivateBackwardArgs *gradients)
{
    Cell cell = cell_at(args->slice, patch.row);
    bool drops = args->dropout.rate > 0;
    Dropper dropper = dropper_for(args->dropout, &(Spans){.keys = &cell.lattice->key}, 0, 0);
    float factors[DRAWS_PER_RUN];
    for (int row = patch.row; row < patch.row_end; row++, cell = next_cell(cell)) {
        int frame = cell.lattice->first_frame + cell.t;
        int prediction = cell.lattice->first_prediction + cell.u;
        const float *encoded = row_of(args->encoded, frame);
        const float *predicted = row_of(args->predicted, prediction);
        float *dencoded = gradients ? optional_row(gradients->dencoded, frame) : NULL;
        float *dpredicted = gradients ? optional_row(gradients->dpredicted, prediction) : NULL;
        float *hidden = row_of(args->hidden, row);
        int number = cell.t * (cell.lattice->labels + 1) + cell.u;
        dropper.key = cell.lattice->key;
        for (int start = patch.col; start < patch.col_end; start += DRAWS_PER_RUN) {
            int end = MIN(start + DRAWS_PER_RUN, patch.col_end);
            if (drops) {
                dropper_row(&dropper, number, start, end - start, factors);
            }
            for (int col = start; col < end; col += LANES) {
                int left = patch.col_end - col;
                Vector x = load_some(encoded + col, left) + load_some(predicted + col, left);
                Vector value = gradients
                                   ? load_some(hidden + col, left) * activation_slope(activation, x)
                                   : activation_value(activation, x);
                if (drops) {
                    value *= load(factors + (col - start));
                }
                if (!gradients) {
                    store_some(hidden + col, value, left);
                }
                if (dencoded) {
                    put_some(dencoded + col, value, left, true);
                }
                if (dpredicted) {
                    put_some(dpredicted + col, value, left, true);
                }
            }
        }
    }
}

/* The rectifier is so cheap that choosing it for each vector would show. */
INLINE void sweep_patch(const JointActivateArgs *args, Patch patch,
                        const JointActivateBackwardArgs *gradients)
{
    if (args->activation == ACTIVATION_RELU) {
        sweep(args, ACTIVATION_RELU, patch, gradients);
    } else {
        sweep(args, args->activation, patch, gradients);
    }
}

static void activate_cells(const void *context, int begin, int end)
{
    const JointActivateArgs *args = context;
    sweep_patch(args, (Patch){begin, end, 0, args->hidden.cols}, NULL);
}

static void joint_activate(Stream *stream, const JointActivateArgs *args)
{
    run_ranges(stream, args->hidden.rows, args->hidden.cols, activate_cells, args);
}

typedef struct Bands {
    JointActivateBackwardArgs args;
    int count; /* for each lattice */
} Bands;

static void differentiate_band(const void *context, int task, int thread)
{
    (void)thread;
    const Bands bands = *(const Bands *)context;
    const JointActivateArgs *forward = &bands.args.forward;
    const Lattice *lattice = &forward->slice.lattices.items[task / bands.count];
    int first = (int)lattice->first_cell - forward->slice.first;
    int band = task % bands.count;
    Patch patch = {
        .row = MAX(first, 0),
        .row_end = MIN(first + lattice->frames * (lattice->labels + 1), forward->hidden.rows),
        .col = cut(forward->hidden.cols, BAND_COLS, band, bands.count),
        .col_end = cut(forward->hidden.cols, BAND_COLS, band + 1, bands.count),
    };
    if (patch.row < patch.row_end) {
        sweep_patch(forward, patch, &bands.args);
    }
}

static void joint_activate_backward(Stream *stream, const JointActivateBackwardArgs *args)
{
    Matrix hidden = args->forward.hidden;
    int lattices = args->forward.slice.lattices.count;
    if (hidden.rows == 0) {
        return;
    }
    int threads = threads_for(stream, (double)hidden.rows * hidden.cols);
    Bands bands = {*args, MIN(CEIL_DIV(threads, lattices), CEIL_DIV(hidden.cols, BAND_COLS))};
    run_tasks(stream, threads, lattices * bands.count, differentiate_band, &bands);
}

/* The column of the next label's logit, or -1. */
INLINE int label_of(const Slice *slice, Cell cell)
{
    const Lattice *lattice = cell.lattice;
    return cell.u < lattice->labels ? slice->lattices.tokens[lattice->first_token + cell.u] : -1;
}

INLINE double log_sum_of_logits(const float *values, int count)
{
    Logits logits = {.values = values, .end = count};
    float shift = largest_logit(logits);
    return shift + log(sum_exponentials(logits, shift, NULL));
}

static void score_cells(const void *context, int begin, int end)
{
    const TransducerArcsArgs *args = context;
    int durations = args->arcs.cols - ARC_DURATIONS;
    int classes = args->logits.cols - durations;
    Cell cell = cell_at(args->slice, begin);
    for (int row = begin; row < end; row++, cell = next_cell(cell)) {
        const float *logits = row_of(args->logits, row);
        float *arcs = row_of(args->arcs, row);
        int label = label_of(&args->slice, cell);
        double log_sum = log_sum_of_logits(logits, classes);
        arcs[ARC_BLANK] = (float)(logits[classes - 1] - log_sum);
        arcs[ARC_LABEL] = label < 0 ? 0 : (float)(logits[label] - log_sum);
        if (durations > 0) {
            log_sum = log_sum_of_logits(logits + classes, durations);
            for (int i = 0; i < durations; i++) {
                arcs[ARC_DURATIONS + i] = (float)(logits[classes + i] - log_sum);
            }
        }
    }
}

static void transducer_arcs(Stream *stream, const TransducerArcsArgs *args)
{
    run_ranges(stream, args->logits.rows, args->logits.cols, score_cells, args);
}

/* Replaces logits by their softmax times `factor`. */
INLINE void scale_softmax(float *values, int count, double factor)
{
    Logits logits = {.values = values, .end = count};
    float scale = (float)(factor / sum_exponentials(logits, largest_logit(logits), values));
    for (int col = 0; col < count; col += LANES) {
        store_some(values + col, load_some(values + col, count - col) * scale, count - col);
    }
}

static void differentiate_cells(const void *context, int begin, int end)
{
    const TransducerArcsArgs *args = context;
    int durations = args->arcs.cols - ARC_DURATIONS;
    int classes = args->logits.cols - durations;
    Cell cell = cell_at(args->slice, begin);
    for (int row = begin; row < end; row++, cell = next_cell(cell)) {
        float *logits = row_of(args->logits, row);
        const float *arcs = row_of(args->arcs, row);
        int label = label_of(&args->slice, cell);
        scale_softmax(logits, classes,
                      -(double)arcs[ARC_BLANK] - (label < 0 ? 0 : arcs[ARC_LABEL]));
        logits[classes - 1] += arcs[ARC_BLANK];
        if (label >= 0) {
            logits[label] += arcs[ARC_LABEL];
        }
        if (durations > 0) {
            double sum = 0;
            for (int i = 0; i < durations; i++) {
                sum += arcs[ARC_DURATIONS + i];
            }
            scale_softmax(logits + classes, durations, -sum);
            for (int i = 0; i < durations; i++) {
                logits[classes + i] += arcs[ARC_DURATIONS + i];
            }
        }
    }
}

static void transducer_arcs_backward(Stream *stream, const TransducerArcsArgs *args)
{
    run_ranges(stream, args->logits.rows, args->logits.cols, differentiate_cells, args);
}

void LEVELED(install_joint)(Kernels *kernels)
{
    kernels->joint_activate = joint_activate;
    kernels->joint_activate_backward = joint_activate_backward;
    kernels->transducer_arcs = transducer_arcs;
    kernels->transducer_arcs_backward = transducer_arcs_backward;
}
