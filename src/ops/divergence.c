/* With d the difference of the two sides' logits, a cell's divergence is (p - q) . d, since the
 * normalisers cancel. Its gradient by the first logits is p - q, plus what d gives back through the
 * softmax p; by the second it is minus the same through q. */
#include "ops/divergence.h"

#include <limits.h>

#include "ops/joint.h"
#include "ops/lattices.h"
#include "ops/logits.h"

enum { SIDES = 2, COPIES = 4 };

/* Each matrix has room for a slice. */
typedef struct Divergence {
    JointRun runs[SIDES];
    Matrix logits[SIDES];
    Matrix chances[SIDES];
    Matrix dlogits;
    Matrix by_cell;
    Views views; /* each cell sees only itself, which makes span_dots a dot product for each row */
} Divergence;

static void combine(Graph *g, Matrix y, Matrix a, float scale, Matrix b)
{
    AddArgs args = {a, b, y, scale};
    LAUNCH(g, add, &args);
}

static void run_slice(Graph *g, const Divergence *op, Slice slice, int count, Loss loss)
{
    Matrix logits[SIDES];
    Matrix chances[SIDES];
    for (int i = 0; i < SIDES; i++) {
        logits[i] = matrix_rows(op->logits[i], 0, count);
        chances[i] = matrix_rows(op->chances[i], 0, count);
        joint_compute(g, &op->runs[i], slice, logits[i]);
        SoftmaxArgs args = {logits[i], chances[i]};
        LAUNCH(g, softmax, &args);
    }
    Matrix logit_gaps = logits[0];
    Matrix chance_gaps = logits[1];
    combine(g, logit_gaps, logits[0], -1, logits[1]);
    combine(g, chance_gaps, chances[0], -1, chances[1]);
    SpanProductArgs dots = {op->views, logit_gaps, chance_gaps, matrix_rows(op->by_cell, 0, count)};
    dots.views.count = count;
    LAUNCH(g, span_dots, &dots);
    sum_into_total(g, op->by_cell.data, count, loss);

    Matrix dlogits = matrix_rows(op->dlogits, 0, count);
    for (int i = 0; i < SIDES; i++) {
        if (joint_trains(&op->runs[i])) {
            SoftmaxBackwardArgs back = {chances[i], logit_gaps, {dlogits}};
            LAUNCH(g, softmax_backward, &back);
            combine(g, dlogits, dlogits, 1, chance_gaps);
            combine(g, dlogits, (Matrix){0}, i == 0 ? loss.weight : -loss.weight, dlogits);
            joint_differentiate(g, &op->runs[i], slice, dlogits);
        }
    }
}

static Views own_views(Graph *g, int count)
{
    AUTO_FREE int32_t *ones = allocate(count, sizeof *ones);
    AUTO_FREE int32_t *numbers = allocate(count, sizeof *numbers);
    for (int i = 0; i < count; i++) {
        ones[i] = 1;
        numbers[i] = i;
    }
    const int32_t *lengths = graph_constant(g, ones, count * sizeof *ones);
    const int32_t *firsts = graph_constant(g, numbers, count * sizeof *numbers);
    return (Views){count, 1, lengths, firsts, firsts};
}

/* Returns how many there are. */
static int64_t number_cells(Graph *g, Lattice *table, const Sequences *frames)
{
    int64_t cells = 0;
    for (int i = 0; i < frames->count && !g->failed; i++) {
        REQUIRE(g, table[i].frames == frames->lengths[i]);
        table[i].first_cell = cells;
        cells = joint_end_cell(&table[i]);
    }
    if (cells > INT_MAX / 2) {
        graph_fail(g, "the batch has too many pairs of a frame and a label for the KL divergence");
    }
    return cells;
}

void joint_divergence(Graph *g, const JointSide sides[2], Labels labels, Loss loss)
{
    int outputs = sides[0].joint->output.weight->rows;
    int count = sides[0].inputs.frames->count;
    REQUIRE(g, sides[1].joint->output.weight->rows == outputs);
    REQUIRE(g, sides[1].inputs.frames->count == count);
    if (g->failed) {
        return;
    }
    joint_describe(g, sides[1].joint, sides[1].inputs, labels, outputs);
    Lattice *table = joint_describe(g, sides[0].joint, sides[0].inputs, labels, outputs);
    int cells = (int)number_cells(g, table, sides[1].inputs.frames);
    if (g->failed || cells == 0) {
        return;
    }
    Divergence op = {0};
    for (int i = 0; i < SIDES; i++) {
        op.runs[i] = joint_prepare(g, sides[i].joint, sides[i].inputs, outputs);
    }

    Scope scope = scope_open(g);
    Lattices lattices = lattices_upload(g, table, count, labels);
    int room = MIN(joint_slice_cells(g, sides[0].joint, outputs, COPIES), cells);
    for (int i = 0; i < SIDES; i++) {
        int width = op.runs[i].weight.cols;
        op.runs[i].activate.hidden = matrix_of(tensor_new_as(g, branch_type(g), room, width));
        op.logits[i] = logits_new(g, room, outputs);
        op.chances[i] = logits_new(g, room, outputs);
    }
    op.dlogits = logits_new(g, room, outputs);
    op.by_cell = matrix_of(tensor_new(g, room, 1));
    op.views = own_views(g, room);
    for (int first = 0; first < cells && !g->failed; first += room) {
        run_slice(g, &op, (Slice){lattices, first}, MIN(room, cells - first), loss);
    }
    scope_close(g, scope, NULL);
}
