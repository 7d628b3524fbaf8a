#include "ops/lattices.h"
#include "tensor/tape.h"

int ctc_least_frames(const int32_t *tokens, int count)
{
    int frames = count;
    for (int i = 1; i < count; i++) {
        frames += tokens[i] == tokens[i - 1];
    }
    return frames;
}

void ctc_loss(Graph *g, Tensor *logits, const Sequences *frames, Labels labels, Loss loss)
{
    Lattice *table = lattices_describe(g, frames, logits->rows, labels, logits->cols);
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
    CtcArgs args = {.logits = matrix_of(logits), .blank = labels.blank, .weight = loss.weight};
    args.dlogits = g->recording ? gradient_target(g, logits) : (Gradient){0};
    args.lattices = lattices_upload(g, table, frames->count, labels);
    args.losses = tensor_new(g, 1, frames->count)->data;
    args.log_sums = graph_scratch(g, logits->rows * sizeof(double));
    args.workspace = graph_scratch(g, cells * sizeof(double));
    LAUNCH(g, ctc, &args);
    ReduceArgs sum = {
        .values = args.losses, .count = frames->count, .total = g->totals + loss.total};
    LAUNCH(g, reduce, &sum);
    scope_close(g, scope, NULL);
}
