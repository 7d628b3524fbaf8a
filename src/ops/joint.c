#include "ops/joint.h"

#include "ops/lattices.h"
#include "ops/logits.h"
#include "ops/narrow.h"
#include "ops/pointwise.h"
#include "tensor/tape.h"

Lattice *joint_describe(Graph *g, const Joint *joint, TransducerInputs inputs, Labels labels,
                        int classes)
{
    const Linear *output = &joint->output;
    int width = output->weight->cols;
    int count = inputs.frames->count;
    REQUIRE(g, inputs.encoded->cols == width && inputs.predicted->cols == width);
    REQUIRE(g, !output->bias || output->bias->cols == output->weight->rows);
    REQUIRE(g, joint->slice_cells >= 0);
    Lattice *table = lattices_describe(g, inputs.frames, inputs.encoded->rows, labels, classes);
    int predictions =
        count > 0 ? table[count - 1].first_prediction + table[count - 1].labels + 1 : 0;
    REQUIRE(g, inputs.predicted->rows == predictions);
    return table;
}

int64_t joint_end_cell(const Lattice *lattice)
{
    return lattice->first_cell + (int64_t)lattice->frames * (lattice->labels + 1);
}

JointRun joint_prepare(Graph *g, const Joint *joint, TransducerInputs inputs, int outputs)
{
    Tensor *weight = linear_merged(g, &joint->output).weight;
    JointRun run = {.activate = {.encoded = matrix_of(inputs.encoded),
                                 .predicted = matrix_of(inputs.predicted),
                                 .activation = joint->activation,
                                 .dropout = next_dropout(g, joint->dropout)},
                    .weight = matrix_rows(matrix_of(weight), 0, outputs),
                    .bias = data_of(joint->output.bias)};
    if (g->recording) {
        run.dencoded = gradient_running(g, inputs.encoded);
        run.dpredicted = gradient_running(g, inputs.predicted);
        run.dweight = matrix_rows(gradient_running(g, weight), 0, outputs);
        run.dbias = matrix_cols(gradient_running(g, joint->output.bias), 0, outputs);
    }
    return run;
}

bool joint_trains(const JointRun *run)
{
    return run->dencoded.data || run->dpredicted.data || run->dweight.data || run->dbias.data;
}

int joint_slice_cells(const Graph *g, const Joint *joint, int outputs, int copies)
{
    /* With 1,024 pieces, a clip of 15 s then fits, and its logits are computed only once. */
    int floats = logits_per_slice(g) * (g->device->backend.host_memory ? 2 : 1) / copies;
    int width = MAX(outputs, joint->output.weight->cols);
    return joint->slice_cells ? joint->slice_cells : CEIL_DIV(floats, width);
}

static JointActivateArgs activate_args(const JointRun *run, Slice slice, int count)
{
    JointActivateArgs args = run->activate;
    args.slice = slice;
    args.hidden.rows = count;
    return args;
}

void joint_compute(Graph *g, const JointRun *run, Slice slice, Matrix logits)
{
    JointActivateArgs activate = activate_args(run, slice, logits.rows);
    LAUNCH(g, joint_activate, &activate);
    GemmArgs project = {.a = activate.hidden,
                        .b = run->weight,
                        .transpose_b = true,
                        .c = logits,
                        .bias = run->bias};
    MULTIPLY(g, &project);
}

void joint_differentiate(Graph *g, const JointRun *run, Slice slice, Matrix dlogits)
{
    JointActivateBackwardArgs activate = {activate_args(run, slice, dlogits.rows), run->dencoded,
                                          run->dpredicted};
    Matrix hidden = activate.forward.hidden;
    if (run->dbias.data) {
        SumRowsArgs sum = {.x = dlogits, .sum = {run->dbias, true}};
        LAUNCH(g, sum_rows, &sum);
    }
    if (run->dweight.data) {
        GemmArgs back = {
            .a = dlogits, .transpose_a = true, .b = hidden, .c = run->dweight, .add = true};
        LAUNCH(g, gemm, &back);
    }
    if (run->dencoded.data || run->dpredicted.data) {
        project_back(g, dlogits, run->weight, (Gradient){hidden});
        LAUNCH(g, joint_activate_backward, &activate);
    }
}
