/* Utterances are taken in groups: as many as fit in one slice, or one alone that needs several.
 * A group's logits are reduced to a few numbers for each cell, the arcs. The sum over paths turns
 * those into their gradients, and the slices are then differentiated, last first. The last is still
 * in memory, and the others are computed again. */
#include <limits.h>

#include "ops/joint.h"
#include "ops/lattices.h"
#include "ops/logits.h"

typedef struct Transducer {
    JointRun joint;
    Matrix logits;             /* room for a slice */
    TransducerPathsArgs paths; /* of the current group */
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

static TransducerArcsArgs arcs_args(const Transducer *op, int first, int count)
{
    return (TransducerArcsArgs){{op->paths.lattices, first},
                                matrix_rows(op->logits, 0, count),
                                matrix_rows(op->paths.arcs, first, count)};
}

static void run_group(Graph *g, const Transducer *op)
{
    int cells = op->paths.arcs.rows;
    int room = op->logits.rows;
    /* The short slice comes first, so that the one that is kept is full. */
    for (int first = 0, end = (cells - 1) % room + 1; first < cells; first = end, end += room) {
        TransducerArcsArgs arcs = arcs_args(op, first, end - first);
        joint_compute(g, &op->joint, arcs.slice, arcs.logits);
        LAUNCH(g, transducer_arcs, &arcs);
    }
    LAUNCH(g, transducer_paths, &op->paths);
    for (int end = cells; end > 0 && op->paths.differentiate; end -= room) {
        int first = MAX(end - room, 0);
        TransducerArcsArgs arcs = arcs_args(op, first, end - first);
        if (end < cells) {
            bool was_replaying = g->replaying;
            g->replaying = true;
            joint_compute(g, &op->joint, arcs.slice, arcs.logits);
            g->replaying = was_replaying;
        }
        LAUNCH(g, transducer_arcs_backward, &arcs);
        joint_differentiate(g, &op->joint, arcs.slice, arcs.logits);
    }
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
        lattice->first_cell = i > 0 ? joint_end_cell(lattice - 1) : 0;
        if (joint_end_cell(lattice) > room) {
            lattice->first_cell = 0;
        }
        most = MAX(most, joint_end_cell(lattice));
        if (most > INT_MAX / 2) {
            graph_fail(g, "an utterance of %d frames and %d labels is too long for a transducer",
                       lattice->frames, lattice->labels);
        }
    }
    return (int)most;
}

void transducer_loss(Graph *g, const Joint *joint, const TransducerRules *rules,
                     TransducerInputs inputs, Labels labels, Loss loss)
{
    int count = inputs.frames->count;
    REQUIRE(g, durations_rise(rules));
    REQUIRE(g, joint->output.weight->rows == labels.blank + 1 + rules->duration_count);
    Lattice *table = joint_describe(g, joint, inputs, labels, labels.blank + 1);
    if (g->failed) {
        return;
    }
    int outputs = labels.blank + 1 + durations_in_use(rules); /* ignored durations get no logits */
    int room = joint_slice_cells(g, joint, outputs, 1);
    int most_cells = plan_groups(g, rules, table, count, room);
    Transducer op = {joint_prepare(g, joint, inputs, outputs), .paths = paths_under(rules)};
    op.paths.differentiate = joint_trains(&op.joint);
    if (g->failed) {
        return;
    }

    Scope scope = scope_open(g);
    Lattices lattices = lattices_upload(g, table, count, labels);
    float *losses = tensor_new(g, 1, count)->data;
    room = MIN(room, most_cells);
    int width = op.joint.weight.cols;
    op.joint.activate.hidden = matrix_of(tensor_new_as(g, branch_type(g), room, width));
    op.logits = logits_new(g, room, outputs);
    op.paths.arcs = matrix_of(tensor_new(g, most_cells, ARC_DURATIONS + durations_in_use(rules)));
    op.paths.workspace = graph_scratch(g, most_cells * sizeof(double[2]));
    op.paths.weight = loss.weight;
    for (int first = 0, end = 1; end <= count && !g->failed; end++) {
        if (end == count || table[end].first_cell == 0) {
            op.paths.lattices = (Lattices){lattices.items + first, end - first, lattices.tokens};
            op.paths.arcs.rows = (int)joint_end_cell(&table[end - 1]);
            op.paths.losses = losses + first;
            run_group(g, &op);
            first = end;
        }
    }
    sum_into_total(g, losses, count, loss);
    scope_close(g, scope, NULL);
}
