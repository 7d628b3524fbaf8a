/* Cases for CTC, and for the transducer's joint and lattices. */
#include <float.h>
#include <math.h>

#include "backends/cases/cases.h"

enum { MOST_LATTICES = 5 };

typedef struct Shape {
    int cols;
    int count;
    int sizes[MOST_LATTICES][2]; /* frames and labels */
} Shape;

typedef struct Batch {
    Lattices lattices;
    int frames;
    int predictions;
    int cells;
} Batch;

static int64_t transducer_cells(int frames, int labels)
{
    return (int64_t)frames * (labels + 1);
}

/* Tokens are from `least` to `least` + `kinds` - 1. */
static Batch batch_of(Trial *trial, const Shape *shape, int least, int kinds,
                      int64_t (*cells)(int, int))
{
    Batch batch = {.lattices.count = shape->count};
    Lattice items[MOST_LATTICES];
    int token_count = 0;
    for (int i = 0; i < shape->count; i++) {
        items[i] = (Lattice){.key = random_bits(&trial->random),
                             .first_cell = batch.cells,
                             .first_frame = batch.frames,
                             .frames = shape->sizes[i][0],
                             .first_token = token_count,
                             .labels = shape->sizes[i][1],
                             .first_prediction = batch.predictions,
                             .scale = 1 / (1.0f + (float)i)};
        batch.cells += (int)cells(items[i].frames, items[i].labels);
        batch.frames += items[i].frames;
        batch.predictions += items[i].labels + 1;
        token_count += items[i].labels;
    }
    AUTO_FREE int32_t *tokens = allocate(token_count, sizeof *tokens);
    for (int i = 0; i < token_count; i++) {
        tokens[i] = least + (int32_t)random_below(&trial->random, kinds);
    }
    batch.lattices.items = constant(trial, items, shape->count * sizeof *items);
    batch.lattices.tokens = constant(trial, tokens, token_count * sizeof *tokens);
    return batch;
}

/* With two columns all labels are equal, and so have only just enough frames. */
static const Shape ctc_shapes[] = {
    {5, 0},
    {1, 1, {{3, 0}}},
    {2, 4, {{1, 0}, {1, 1}, {5, 3}, {7, 2}}},
    {4, 3, {{9, 4}, {2, 1}, {30, 11}}},
    {37, 5, {{40, 9}, {1, 0}, {17, 8}, {64, 1}, {25, 12}}},
    {1025, 2, {{12, 5}, {20, 3}}},
    {7, 1, {{400, 30}}},
};

static void ctc_case(Trial *trial, int number)
{
    enum { LOSS_ONLY, OVERWRITE, ADD } form = pick(&number, 3);
    bool extreme = pick(&number, 2);
    const Shape *shape = &ctc_shapes[number];
    bool blank_first = number % 2 == extreme;
    Batch batch = batch_of(trial, shape, blank_first, shape->cols - 1, ctc_cells);
    describe(trial, "%dx%d, form %d%s", batch.frames, shape->cols, form,
             extreme ? ", extreme" : "");
    CtcArgs args = {.lattices = batch.lattices, .weight = 0.37f};
    args.blank = blank_first ? 0 : shape->cols - 1;
    args.logits = input(trial, batch.frames, shape->cols, extreme ? 300 : 4);
    args.losses =
        records(trial, "losses", "f", shape->count, NULL, (Tolerance){1e-6, 2 * FLT_EPSILON});
    args.log_sums = workspace(trial, batch.frames * sizeof(double));
    args.workspace = workspace(trial, batch.cells * sizeof(double));
    if (form != LOSS_ONLY) {
        args.dlogits = gradient(trial, "dlogits", batch.frames, shape->cols, form == ADD,
                                (Tolerance){2e-7, 2 * FLT_EPSILON});
    } else if (extreme && shape->count > 1) {
        poke(trial, args.logits, 0, args.blank, -INFINITY);
        poke(trial, args.logits, batch.frames - 1, 0, NAN);
    }
    trial->kernels->ctc(trial->stream, &args);
}

const KernelCases ctc_cases = {"ctc", ctc_case, COUNT_OF(ctc_shapes) * 6};

static const Shape joint_shapes[] = {
    {5, 0},
    {2, 1, {{1, 0}}},
    {16, 3, {{3, 2}, {1, 4}, {4, 0}}},
    {37, 5, {{9, 3}, {1, 0}, {2, 8}, {6, 1}, {5, 5}}},
    {301, 1, {{17, 6}}},
    {1025, 2, {{4, 3}, {3, 4}}},
};

/* All the cells, or a run of them that begins and ends anywhere. Sets *rows. */
static Slice slice_of(const Batch *batch, bool partial, int *rows)
{
    int first = partial ? batch->cells / 3 : 0;
    *rows = (partial ? batch->cells * 5 / 6 : batch->cells) - first;
    return (Slice){batch->lattices, first};
}

enum { JOINT_FORMS = 4 };

/* All but the memory of `hidden`. */
static JointActivateArgs joint_of(Trial *trial, int number)
{
    static const Activation activations[JOINT_FORMS] = {ACTIVATION_RELU, ACTIVATION_RELU,
                                                        ACTIVATION_TANH, ACTIVATION_SIGMOID};
    int form = pick(&number, JOINT_FORMS);
    bool partial = pick(&number, 2);
    const Shape *shape = &joint_shapes[number];
    Batch batch = batch_of(trial, shape, 0, 1, transducer_cells);
    JointActivateArgs args = {.activation = activations[form], .hidden.cols = shape->cols};
    args.slice = slice_of(&batch, partial, &args.hidden.rows);
    args.dropout = (Dropout){form % 2 ? 0.2f : 0, (uint32_t)random_bits(&trial->random)};
    args.encoded = input(trial, batch.frames, shape->cols, 3);
    args.predicted = input(trial, batch.predictions, shape->cols, 3);
    if (shape->count > 1) {
        poke(trial, args.encoded, batch.frames / 2, 1, NAN);
    }
    describe(trial, "%dx%d from %d, form %d", args.hidden.rows, shape->cols, args.slice.first,
             form);
    return args;
}

static void joint_activate_case(Trial *trial, int number)
{
    JointActivateArgs args = joint_of(trial, number);
    args.hidden = output(trial, "hidden", args.hidden.rows, args.hidden.cols,
                         (Tolerance){1.5e-7, 3 * FLT_EPSILON});
    trial->kernels->joint_activate(trial->stream, &args);
}

const KernelCases joint_activate_cases = {"joint_activate", joint_activate_case,
                                          COUNT_OF(joint_shapes) * JOINT_FORMS * 2};

static void joint_activate_backward_case(Trial *trial, int number)
{
    enum { BOTH, ENCODED, PREDICTED } wanted = pick(&number, 3);
    JointActivateBackwardArgs args = {joint_of(trial, number)};
    JointActivateArgs *forward = &args.forward;
    int cols = forward->hidden.cols;
    forward->hidden = input(trial, forward->hidden.rows, cols, 1);
    Tolerance within = {2e-6, 2 * FLT_EPSILON};
    if (wanted != PREDICTED) {
        args.dencoded = updated(trial, "dencoded", forward->encoded.rows, cols, 1, within);
    }
    if (wanted != ENCODED) {
        args.dpredicted = updated(trial, "dpredicted", forward->predicted.rows, cols, 1, within);
    }
    trial->kernels->joint_activate_backward(trial->stream, &args);
}

const KernelCases joint_activate_backward_cases = {"joint_activate_backward",
                                                   joint_activate_backward_case,
                                                   COUNT_OF(joint_shapes) * JOINT_FORMS * 6};

static void arcs_case(Trial *trial, int number, bool backward)
{
    static const int duration_counts[] = {0, 5, MAX_DURATIONS};
    int durations = duration_counts[pick(&number, COUNT_OF(duration_counts))];
    bool partial = pick(&number, 2);
    float spread = pick(&number, 2) ? 300 : 4;
    const Shape *shape = &joint_shapes[number];
    Batch batch = batch_of(trial, shape, 0, shape->cols - 1, transducer_cells);
    int rows;
    int cols = shape->cols + durations;
    TransducerArcsArgs args = {slice_of(&batch, partial, &rows)};
    describe(trial, "%dx%d, %d durations, spread %g", rows, cols, durations, spread);
    Tolerance within = {4e-7, 4 * FLT_EPSILON};
    if (backward) {
        args.logits = updated(trial, "logits", rows, cols, spread, within);
        args.arcs = input(trial, rows, ARC_DURATIONS + durations, 0.5f);
    } else {
        args.logits = input(trial, rows, cols, spread);
        args.arcs = output(trial, "arcs", rows, ARC_DURATIONS + durations, within);
    }
    if (rows > 3) {
        poke(trial, args.logits, 0, 0, -INFINITY);
        poke(trial, args.logits, 1, 1, NAN);
        poke(trial, args.logits, 2, cols - 1, NAN);
    }
    const Kernels *kernels = trial->kernels;
    (backward ? kernels->transducer_arcs_backward : kernels->transducer_arcs)(trial->stream, &args);
}

static void transducer_arcs_case(Trial *trial, int number)
{
    arcs_case(trial, number, false);
}

static void transducer_arcs_backward_case(Trial *trial, int number)
{
    arcs_case(trial, number, true);
}

const KernelCases transducer_arcs_cases = {"transducer_arcs", transducer_arcs_case,
                                           COUNT_OF(joint_shapes) * 12};
const KernelCases transducer_arcs_backward_cases = {
    "transducer_arcs_backward", transducer_arcs_backward_case, COUNT_OF(joint_shapes) * 12};

static const Shape path_shapes[] = {
    {0, 0},
    {0, 1, {{1, 0}}},
    {0, 5, {{2, 1}, {7, 0}, {4, 3}, {30, 12}, {25, 9}}},
    {0, 3, {{1, 4}, {3, 20}, {9, 2}}}, /* the first two need moves that take no frames */
    {0, 1, {{600, 5}}},
};

static const TransducerPathsArgs rule_sets[] = {
    {.arcs.cols = 2, .moves = {{1, 0}, {0, 1}}, .move_count = 2},
    {.arcs.cols = 2, .moves = {{1, 0}, {0, 1}}, .move_count = 2, .fast_emit = 0.3f},
    {.arcs.cols = 5,
     .moves = {{0, 1, 2}, {1, 1, 3}, {1, 0, 3}, {4, 1, 4}, {4, 0, 4}},
     .move_count = 5,
     .sigma = 0.05f,
     .fast_emit = 0.3f},
    {.arcs.cols = 4, .moves = {{1, 1, 2}, {1, 0, 2}, {2, 1, 3}, {2, 0, 3}}, .move_count = 4},
};

static void transducer_paths_case(Trial *trial, int number)
{
    int rules = pick(&number, COUNT_OF(rule_sets));
    enum { LOSS_ONLY, GENTLE, EXTREME } form = pick(&number, 3);
    const Shape *shape = &path_shapes[number];
    Batch batch = batch_of(trial, shape, 0, 1, transducer_cells);
    describe(trial, "%d cells, rules %d, form %d", batch.cells, rules, form);
    TransducerPathsArgs args = rule_sets[rules];
    bool has_paths = args.moves[0].frames == 0 || args.moves[1].frames == 0 ||
                     shape->sizes[0][0] > shape->sizes[0][1];
    args.lattices = batch.lattices;
    args.differentiate = form != LOSS_ONLY && has_paths;
    args.weight = 0.37f;
    float spread = form == EXTREME ? 300 : 3;
    args.arcs = args.differentiate ? updated(trial, "arcs", batch.cells, args.arcs.cols, spread,
                                             (Tolerance){1e-20, 2 * FLT_EPSILON})
                                   : input(trial, batch.cells, args.arcs.cols, spread);
    if (form == LOSS_ONLY && shape->count > 1) {
        poke(trial, args.arcs, batch.cells - 1, ARC_BLANK, NAN);
    }
    args.losses = records(trial, "losses", "f", shape->count, NULL, (Tolerance){1e-9, FLT_EPSILON});
    args.workspace = workspace(trial, batch.cells * sizeof(double[2]));
    trial->kernels->transducer_paths(trial->stream, &args);
}

const KernelCases transducer_paths_cases = {"transducer_paths", transducer_paths_case,
                                            COUNT_OF(path_shapes) * COUNT_OF(rule_sets) * 3};
