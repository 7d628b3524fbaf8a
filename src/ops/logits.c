#include "ops/logits.h"

#include "ops/narrow.h"
#include "tensor/tape.h"

/* A product may sum in one chain of floats, where a vocabulary's many tiny probabilities would be
 * lost against the one large one. Summing them in runs keeps them. */
enum { CLASSES_PER_RUN = 2048 };
enum { HOST_LOGITS_PER_SLICE = 8 << 20 };
enum { ROW_ALIGNMENT = 16 }; /* in floats; the classes are seldom a round number */

int logits_per_slice(const Graph *g)
{
    return g->device->backend.host_memory ? HOST_LOGITS_PER_SLICE : 16 * HOST_LOGITS_PER_SLICE;
}

Matrix logits_new(Graph *g, int rows, int classes)
{
    Tensor *padded = tensor_new(g, rows, ROUND_UP(classes, ROW_ALIGNMENT));
    return matrix_cols(matrix_of(padded), 0, classes);
}

void project_back(Graph *g, Matrix dlogits, Matrix weight, Gradient dx)
{
    if (branch_type(g) == DTYPE_BF16) { /* whose own rounding is far coarser */
        GemmArgs product = {.a = dlogits, .b = weight, .c = dx.matrix, .add = dx.add};
        MULTIPLY(g, &product);
        return;
    }
    Scope scope = scope_open(g);
    Matrix run = {0};
    if (dx.add || weight.rows > CLASSES_PER_RUN) {
        run = matrix_of(tensor_new(g, dlogits.rows, weight.cols));
    }
    for (int first = 0; first < weight.rows; first += CLASSES_PER_RUN) {
        int count = MIN(CLASSES_PER_RUN, weight.rows - first);
        bool adds = dx.add || first > 0;
        GemmArgs product = {.a = matrix_cols(dlogits, first, count),
                            .b = matrix_rows(weight, first, count),
                            .c = adds ? run : dx.matrix};
        MULTIPLY(g, &product);
        if (adds) {
            AddArgs sum = {.a = dx.matrix, .b = run, .y = dx.matrix, .scale = 1};
            LAUNCH(g, add, &sum);
        }
    }
    scope_close(g, scope, NULL);
}

void differentiate_output(Graph *g, const Linear *output, Matrix inputs, Matrix dlogits,
                          Gradient dx)
{
    if (dx.matrix.data) {
        project_back(g, dlogits, matrix_of(output->weight), dx);
    }
    if (trains(output->weight)) {
        Gradient dw = gradient_target(g, output->weight);
        GemmArgs args = {
            .a = dlogits, .transpose_a = true, .b = inputs, .c = dw.matrix, .add = dw.add};
        LAUNCH(g, gemm, &args);
    }
    if (trains(output->bias)) {
        SumRowsArgs args = {.x = dlogits, .sum = gradient_target(g, output->bias)};
        LAUNCH(g, sum_rows, &args);
    }
}
