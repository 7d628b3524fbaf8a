#include "models/ctc_head.h"

#include "models/new_vocabulary.h"
#include "ops/decoding.h"
#include "ops/logits.h"
#include "ops/pointwise.h"

enum { MOST_FRAMES_WALKED_AT_ONCE = 2048 };

CtcHead ctc_head_new(Linear output, int32_t blank, float dropout)
{
    return (CtcHead){output_per_token(output), blank, dropout};
}

static int least_frames(const Tokens *labels)
{
    return ctc_least_frames(labels->items, (int)labels->count);
}

bool ctc_can_align(const Tokens *labels, int frames)
{
    return frames >= least_frames(labels);
}

bool ctc_labels_fit(const Tokens *labels, int frames, Error *cause)
{
    int least = least_frames(labels);
    return labels_have_frames(labels, MAX(least, 1), frames, cause);
}

static int frames_per_slice(const Graph *g, const CtcHead *head)
{
    return CEIL_DIV(logits_per_slice(g), head->output.weight->rows);
}

Tensor *ctc_head_logits(Graph *g, const CtcHead *head, Frames frames)
{
    return linear(g, &head->output, dropout(g, frames.x, head->dropout, frames.sequences));
}

Tensor *ctc_head_loss(Graph *g, const CtcHead *head, Frames frames, Labels labels, Loss loss)
{
    const Sequences *sequences = frames.sequences;
    if (sequences->count == 0) {
        return NULL;
    }
    if (head->sliced) {
        ctc_loss_of_outputs(g, &head->output, dropout(g, frames.x, head->dropout, sequences),
                            frames_per_slice(g, head), sequences, labels, loss);
        return NULL;
    }
    Tensor *logits = ctc_head_logits(g, head, frames);
    ctc_loss(g, logits, sequences, labels, loss);
    return logits;
}

void ctc_head_walk(Graph *g, const CtcHead *head, Frames frames, Walk *walks)
{
    const Sequences *sequences = frames.sequences;
    int slice = frames_per_slice(g, head);
    AUTO_FREE int32_t *best = allocate(frames.x->rows, sizeof *best);
    best_outputs(g, &head->output, frames.x, MIN(slice, MOST_FRAMES_WALKED_AT_ONCE), best);
    for (int i = 0; i < sequences->count; i++) {
        ctc_walk(&walks[i], best + sequences->starts[i], sequences->lengths[i], head->blank);
    }
}
