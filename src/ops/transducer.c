/* Utterances are taken in groups: as many as fit in one slice, or one alone that needs several.
 * A group's logits are reduced to a few numbers for each cell, the arcs. The sum over paths turns
 * those into their gradients, and the slices are then differentiated, last first. The last is still
 * in memory, and the others are computed again. */
#include <limits.h>

#include "ops/lattices.h"
#include "ops/narrow.h"
#include "ops/pointwise.h"
#include "tensor/tape.h"

typedef struct Transducer {
    JointActivateArgs activate; /* its `hidden` has room for a slice */
    Matrix logits;              /* and so has this */
    Matrix weight;
    const float *bias;
    TransducerPathsArgs paths; /* of the current group */

    /* Each is optional, and is added to. */
    Matrix dencoded;
    Matrix dpredicted;
    Matrix dweight;
    Matrix dbias;
} Transducer;

static int durations_in_use(const TransducerRules *rules)
{
    return rules->ignore_durations ? 0 : rules->duration_count;
}

static bool durations_rise(const TransducerRules *rules)
{
    bool rise = rules->duration_count >= 0 && rules->duration_count <= MAX_DURATIONS;
    for (int i = 0; rise && i < rules->duration_count; i++) {
        rise = rules->durations[i] > (i > 0 ? rules->durations[i - 1] : -1);
    }
    return rise;
}

bool transducer_can_align(const TransducerRules *rules, int frames, int labels)
{
    if (frames < 1 || durations_in_use(rules) == 0) {
        return frames >= 1;
    }
    /* The most durations above 0 that add up to each number of frames, or -1. */
    AUTO_FREE int *most = allocate((size_t)frames + 1, sizeof *most);
    for (int t = 1; t <= frames; t++) {
        most[t] = -1;
        for (int i = 0; i < rules->duration_count; i++) {
            int duration = rules->durations[i];
            if (duration > 0 && duration <= t && most[t - duration] >= 0) {
                most[t] = MAX(most[t], most[t - duration] + 1);
            }
        }
    }
    return most[frames] > (rules->durations[0] == 0 ? 0 : labels);
}

static TransducerPathsArgs paths_under(const TransducerRules *rules)
{
    TransducerPathsArgs args = {.fast_emit = rules->fast_emit};
    if (durations_in_use(rules) == 0) {
        args.moves[args.move_count++] = (Move){.frames = 1};
        args.moves[args.move_count++] = (Move){.labels = 1};
    }
    for (int i = 0; i < durations_in_use(rules); i++) {
        args.sigma = rules->sigma;
        args.moves[args.move_count++] = (Move){rules->durations[i], 1, ARC_DURATIONS + i};
        if (rules->durations[i] > 0) {
            args.moves[args.move_count++] = (Move){rules->durations[i], 0, ARC_DURATIONS + i};
        }
    }
    return args;
}

static JointActivateArgs activate_args(const Transducer *op, int first, int count)
{
    JointActivateArgs args = op->activate;
    args.slice = (Slice){op->paths.lattices, first};
    args.hidden.rows = count;
    return args;
}

static TransducerArcsArgs arcs_args(const Transducer *op, int first, int count)
{
    return (TransducerArcsArgs){{op->paths.lattices, first},
                                matrix_rows(op->logits, 0, count),
                                matrix_rows(op->paths.arcs, first, count)};
}

static void compute_logits(Graph *g, const Transducer *op, int first, int count)
{
    JointActivateArgs activate = activate_args(op, first, count);
    LAUNCH(g, joint_activate, &activate);
    GemmArgs project = {.a = activate.hidden,
                        .b = op->weight,
                        .transpose_b = true,
                        .c = matrix_rows(op->logits, 0, count),
                        .bias = op->bias};
    MULTIPLY(g, &project);
}

/* The slice's logits and activations are each replaced by their gradient. */
static void differentiate_slice(Graph *g, const Transducer *op, int first, int count)
{
    TransducerArcsArgs arcs = arcs_args(op, first, count);
    LAUNCH(g, transducer_arcs_backward, &arcs);
    JointActivateBackwardArgs activate = {activate_args(op, first, count), op->dencoded,
                                          op->dpredicted};
    Matrix hidden = activate.forward.hidden;
    if (op->dbias.data) {
        SumRowsArgs sum = {.x = arcs.logits, .sum = {op->dbias, true}};
        LAUNCH(g, sum_rows, &sum);
    }
    if (op->dweight.data) {
        GemmArgs back = {
            .a = arcs.logits, .transpose_a = true, .b = hidden, .c = op->dweight, .add = true};
        LAUNCH(g, gemm, &back);
    }
    if (op->dencoded.data || op->dpredicted.data) {
        project_back(g, arcs.logits, op->weight, (Gradient){hidden});
        LAUNCH(g, joint_activate_backward, &activate);
    }
}

static void run_group(Graph *g, const Transducer *op)
{
    int cells = op->paths.arcs.rows;
    int room = op->logits.rows;
    /* The short slice comes first, so that the one that is kept is full. */
    for (int first = 0, end = (cells - 1) % room + 1; first < cells; first = end, end += room) {
        compute_logits(g, op, first, end - first);
        TransducerArcsArgs arcs = arcs_args(op, first, end - first);
        LAUNCH(g, transducer_arcs, &arcs);
    }
    LAUNCH(g, transducer_paths, &op->paths);
    for (int end = cells; end > 0 && op->paths.differentiate; end -= room) {
        int first = MAX(end - room, 0);
        if (end < cells) {
            compute_logits(g, op, first, end - first);
        }
        differentiate_slice(g, op, first, end - first);
    }
}

static int64_t end_cell(const Lattice *lattice)
{
    return lattice->first_cell + (int64_t)lattice->frames * (lattice->labels + 1);
}

/* Numbers the cells from 0 in each group, and returns the most that one has. */
static int plan_groups(Graph *g, const TransducerRules *rules, Lattice *table, int count, int room)
{
    int64_t most = 0;
    for (int i = 0; i < count && !g->failed; i++) {
        Lattice *lattice = &table[i];
        if (!transducer_can_align(rules, lattice->frames, lattice->labels)) {
            graph_fail(g, "the transducer's durations cannot align %d labels to %d frames",
                       lattice->labels, lattice->frames);
        }
        lattice->first_cell = i > 0 ? end_cell(lattice - 1) : 0;
        if (end_cell(lattice) > room) {
            lattice->first_cell = 0;
        }
        most = MAX(most, end_cell(lattice));
        if (most > INT_MAX / 2) {
            graph_fail(g, "an utterance of %d frames and %d labels is too long for a transducer",
                       lattice->frames, lattice->labels);
        }
    }
    return (int)most;
}

/* Where to add to an operand's gradient. */
static Matrix running_gradient(Graph *g, Tensor *operand)
{
    Gradient target = g->recording ? gradient_target(g, operand) : (Gradient){0};
    if (target.matrix.data && !target.add) {
        graph_zero(g, target.matrix.data, tensor_bytes(operand));
    }
    return target.matrix;
}

/* All but the memory for slices and groups. Durations that are ignored get no logits. */
static Transducer prepare(Graph *g, const Joint *joint, const TransducerRules *rules,
                          TransducerInputs inputs, int outputs)
{
    Tensor *weight = linear_merged(g, &joint->output).weight;
    Transducer op = {.activate = {.encoded = matrix_of(inputs.encoded),
                                  .predicted = matrix_of(inputs.predicted),
                                  .activation = joint->activation,
                                  .dropout = next_dropout(g, joint->dropout)},
                     .weight = matrix_rows(matrix_of(weight), 0, outputs),
                     .bias = data_of(joint->output.bias),
                     .paths = paths_under(rules)};
    op.dencoded = running_gradient(g, inputs.encoded);
    op.dpredicted = running_gradient(g, inputs.predicted);
    op.dweight = matrix_rows(running_gradient(g, weight), 0, outputs);
    op.dbias = matrix_cols(running_gradient(g, joint->output.bias), 0, outputs);
    op.paths.differentiate =
        op.dencoded.data || op.dpredicted.data || op.dweight.data || op.dbias.data;
    return op;
}

void transducer_loss(Graph *g, const Joint *joint, const TransducerRules *rules,
                     TransducerInputs inputs, Labels labels, Loss loss)
{
    const Linear *output = &joint->output;
    int width = output->weight->cols;
    int count = inputs.frames->count;
    REQUIRE(g, inputs.encoded->cols == width && inputs.predicted->cols == width);
    REQUIRE(g, durations_rise(rules) && joint->slice_cells >= 0);
    REQUIRE(g, output->weight->rows == labels.blank + 1 + rules->duration_count);
    REQUIRE(g, !output->bias || output->bias->cols == output->weight->rows);
    Lattice *table =
        lattices_describe(g, inputs.frames, inputs.encoded->rows, labels, labels.blank + 1);
    int predictions =
        count > 0 ? table[count - 1].first_prediction + table[count - 1].labels + 1 : 0;
    REQUIRE(g, inputs.predicted->rows == predictions);
    if (g->failed) {
        return;
    }
    int outputs = labels.blank + 1 + durations_in_use(rules);
    int room = joint->slice_cells ? joint->slice_cells
                                  : CEIL_DIV(logits_per_slice(g), MAX(outputs, width));
    int most_cells = plan_groups(g, rules, table, count, room);
    Transducer op = prepare(g, joint, rules, inputs, outputs);
    if (g->failed) {
        return;
    }

    Scope scope = scope_open(g);
    Lattices lattices = lattices_upload(g, table, count, labels);
    float *losses = tensor_new(g, 1, count)->data;
    room = MIN(room, most_cells);
    op.activate.hidden = matrix_of(tensor_new_as(g, branch_type(g), room, width));
    op.logits = matrix_cols(matrix_of(tensor_new(g, room, ROUND_UP(outputs, LOGITS_ALIGNMENT))), 0,
                            outputs);
    op.paths.arcs = matrix_of(tensor_new(g, most_cells, ARC_DURATIONS + durations_in_use(rules)));
    op.paths.workspace = graph_scratch(g, most_cells * sizeof(double[2]));
    op.paths.weight = loss.weight;
    for (int first = 0, end = 1; end <= count && !g->failed; end++) {
        if (end == count || table[end].first_cell == 0) {
            op.paths.lattices = (Lattices){lattices.items + first, end - first, lattices.tokens};
            op.paths.arcs.rows = (int)end_cell(&table[end - 1]);
            op.paths.losses = losses + first;
            run_group(g, &op);
            first = end;
        }
    }
    ReduceArgs sum = {.values = losses, .count = count, .total = g->totals + loss.total};
    LAUNCH(g, reduce, &sum);
    scope_close(g, scope, NULL);
}
