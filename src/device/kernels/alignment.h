/* Sums over all alignments of labels to frames: CTC, and the transducer with its joint. */
#pragma once

#include "device/kernels/operands.h"

/* One utterance. It has at least one frame. */
typedef struct Lattice {
    uint64_t key;       /* read only for dropout */
    int64_t first_cell; /* the cells of a call's lattices lie end to end, from 0 */
    int32_t first_frame;
    int32_t frames;
    int32_t first_token;
    int32_t labels;
    int32_t first_prediction; /* the transducer has labels + 1 of these rows */
    float scale;              /* a factor on its loss */
} Lattice;

typedef struct Lattices {
    const Lattice *items;
    int count;
    const int32_t *tokens; /* none is the blank */
} Lattices;

/* A state for each label and for the blanks around them, in each frame and in one spare row. */
static inline int64_t ctc_cells(int frames, int labels)
{
    return ((int64_t)frames + 1) * (2 * (int64_t)labels + 1);
}

/* losses[i] = -scale log p(labels). The lattices' frames cover
 * the rows, in order. A lattice without a path has an infinite loss, and its gradient is of no use.
 */
typedef struct CtcArgs {
    Lattices lattices;
    Matrix logits;
    int blank; /* its column */
    float *losses;
    Gradient dlogits; /* optional: that of weight * losses */
    float weight;
    double *log_sums;  /* workspace: one for each row */
    double *workspace; /* one for each cell */
} CtcArgs;

/* A transducer's lattice has the cell t (labels + 1) + u for frame t after u labels. The kernels
 * that work on a slice of cells have a row for each, from the cell `first`. */
typedef struct Slice {
    Lattices lattices;
    int first;
} Slice;

/* hidden = dropout(activation(encoded[t] + predicted[u])). For dropout, a lattice is a sequence
 * whose rows are its cells. */
typedef struct JointActivateArgs {
    Slice slice;
    Matrix encoded;
    Matrix predicted;
    Activation activation;
    Dropout dropout;
    Matrix hidden;
} JointActivateArgs;

/* `forward.hidden` holds its gradient instead. The other two are optional, and are added to. */
typedef struct JointActivateBackwardArgs {
    JointActivateArgs forward;
    Matrix dencoded;
    Matrix dpredicted;
} JointActivateBackwardArgs;

/* The columns of `arcs`, which has a row for each cell. One follows for each duration. */
enum { ARC_BLANK, ARC_LABEL, ARC_DURATIONS };
enum { MAX_DURATIONS = 16 };

/* The logits are those of the tokens, the blank and the durations, in that order. The durations
 * have a softmax of their own.
 *
 * transducer_arcs writes the arcs: the log softmax of the blank, of the next label (0 after the
 * last) and of each duration. transducer_arcs_backward reads the arcs' gradients from the same
 * place, and replaces the logits by theirs. */
typedef struct TransducerArcsArgs {
    Slice slice;
    Matrix logits;
    Matrix arcs;
} TransducerArcsArgs;

/* A way to leave a cell. Its score is that of the label or the blank, plus that of any duration. */
typedef struct Move {
    int32_t frames;
    int32_t labels;   /* 1, or 0 for a blank, which takes at least one frame */
    int32_t duration; /* a column of the arcs, or 0 for none */
} Move;

/* A path moves from cell 0 through the lattice, and leaves it with a blank that lands just past
 * the last frame, after the last label. `sigma` is taken off each move's score.
 *
 * losses[i] = -(1 + fast_emit) scale log(the sum over paths of exp(score)). With `differentiate`,
 * the arcs are then replaced by the gradient of -weight scale log(that sum), and the label's
 * column is multiplied by 1 + fast_emit. Without a path it is as for CTC. */
typedef struct TransducerPathsArgs {
    Lattices lattices;
    Matrix arcs;
    Move moves[2 * MAX_DURATIONS];
    int move_count;
    float sigma;
    float fast_emit;
    float *losses;
    bool differentiate;
    float weight;
    double *workspace; /* two for each cell */
} TransducerPathsArgs;
