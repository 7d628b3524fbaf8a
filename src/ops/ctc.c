#include "ops/lattices.h"
#include "ops/logits.h"
#include "ops/narrow.h"
#include "tensor/tape.h"

int ctc_least_frames(const int32_t *tokens, int count)
{
    int frames = count;
    for (int i = 1; i < count; i++) {
        frames += tokens[i] == tokens[i - 1];
    }
    return frames;
}

/* `args` has the logits, any gradient with its weight, and the place of the losses. */
static void launch_ctc(Graph *g, CtcArgs args, const Sequences *frames, Labels labels)
{
    Lattice *table = lattices_describe(g, frames, args.logits.rows, labels, args.logits.cols);
    int64_t cells = 0;
    for (int i = 0; i < frames->count && !g->failed; i++) {
        Lattice *lattice = &table[i];
        int least = lattice->labels > 0
                        ? ctc_least_frames(labels.tokens + lattice->first_token, lattice->labels)
                        : 0;
        if (lattice->frames < least) {
            graph_fail(g, "CTC needs %d frames for an utterance's %d labels, and has %d", least,
                       lattice->labels, lattice->frames);
        }
        lattice->first_cell = cells;
        cells += ctc_cells(lattice->frames, lattice->labels);
    }
    if (g->failed) {
        return;
    }
    Scope scope = scope_open(g);
    args.blank = labels.blank;
    args.lattices = lattices_upload(g, table, frames->count, labels);
    args.log_sums = graph_scratch(g, args.logits.rows * sizeof(double));
    args.workspace = graph_scratch(g, cells * sizeof(double));
    LAUNCH(g, ctc, &args);
    scope_close(g, scope, NULL);
}

static void align(Graph *g, Matrix logits, Gradient dlogits, const Sequences *frames, Labels labels,
                  Loss loss)
{
    Scope scope = scope_open(g);
    CtcArgs args = {.logits = logits, .dlogits = dlogits, .weight = loss.weight};
    args.losses = tensor_new(g, 1, frames->count)->data;
    launch_ctc(g, args, frames, labels);
    sum_into_total(g, args.losses, frames->count, loss);
    scope_close(g, scope, NULL);
}

void ctc_loss(Graph *g, Tensor *logits, const Sequences *frames, Labels labels, Loss loss)
{
    Gradient dlogits = g->recording ? gradient_target(g, logits) : (Gradient){0};
    align(g, matrix_of(logits), dlogits, frames, labels, loss);
}

void ctc_compare(Graph *g, const Tensor *logits, const Sequences *frames, const Labels *ways,
                 int count, float *losses)
{
    Scope scope = scope_open(g);
    Tensor *all = tensor_new(g, count, frames->count);
    for (int i = 0; i < count && !g->failed; i++) {
        CtcArgs args = {.logits = matrix_of(logits)};
        args.losses = matrix_rows(matrix_of(all), i, 1).data;
        launch_ctc(g, args, frames, ways[i]);
    }
    graph_download(g, losses, all->data, (size_t)count * frames->count * sizeof *losses);
    scope_close(g, scope, NULL);
}

static Labels labels_after(Labels labels, int utterances)
{
    for (int i = 0; i < utterances; i++) {
        labels.tokens = labels.lengths[i] > 0 ? labels.tokens + labels.lengths[i] : labels.tokens;
    }
    labels.lengths += utterances;
    labels.scales = labels.scales ? labels.scales + utterances : NULL;
    return labels;
}

void ctc_loss_of_outputs(Graph *g, const Linear *output, Tensor *x, int slice,
                         const Sequences *frames, Labels labels, Loss loss)
{
    Linear merged = linear_merged(g, output);
    Tensor *weight = merged.weight;
    REQUIRE(g, frames->packed && frames->rows == x->rows && x->cols == weight->cols);
    bool differentiate = g->recording && (trains(x) || trains(weight) || trains(output->bias));
    Gradient dx = differentiate ? gradient_target(g, x) : (Gradient){0};
    for (int first = 0, end; first < frames->count && !g->failed; first = end) {
        int start = frames->starts[first];
        int rows = frames->lengths[first];
        for (end = first + 1; end < frames->count && rows + frames->lengths[end] <= slice; end++) {
            rows += frames->lengths[end];
        }
        const Sequences *group =
            sequences_new(g, end - first, frames->lengths + first, frames->keys + first);
        Scope scope = scope_open(g);
        Matrix inputs = matrix_rows(matrix_of(x), start, rows);
        Matrix logits = logits_new(g, rows, weight->rows);
        Matrix dlogits = differentiate ? logits_new(g, rows, weight->rows) : (Matrix){0};
        GemmArgs project = {.a = inputs,
                            .b = matrix_of(weight),
                            .transpose_b = true,
                            .c = logits,
                            .bias = data_of(output->bias)};
        MULTIPLY(g, &project);
        align(g, logits, (Gradient){dlogits}, group, labels_after(labels, first), loss);
        if (differentiate) {
            differentiate_output(g, &merged, inputs, dlogits,
                                 (Gradient){matrix_rows(dx.matrix, start, rows), dx.add});
        }
        scope_close(g, scope, NULL);
    }
}
