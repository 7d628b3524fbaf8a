/* The sum over the paths of a transducer's lattices, in parallel over utterances. */
#include "backends/cpu/kernels/alignment.h"

typedef struct Node {
    double sum;    /* the log of that over the paths that lead here */
    double chance; /* of passing through here */
} Node;

/* One utterance. */
typedef struct Grid {
    const TransducerPathsArgs *args;
    Lattice lattice;
    Matrix arcs;
    Node *nodes;
    Node end;
} Grid;

INLINE int cell_number(const Grid *grid, int t, int u)
{
    return t * (grid->lattice.labels + 1) + u;
}

/* The log of the sum over the paths that reach a cell and then make this move. */
INLINE double sum_through(const Grid *grid, int cell, Move move)
{
    const float *arcs = row_of(grid->arcs, cell);
    double score = (double)arcs[move.labels ? ARC_LABEL : ARC_BLANK] - grid->args->sigma +
                   (move.duration ? arcs[move.duration] : 0);
    return grid->nodes[cell].sum + score;
}

/* Past the last frame lies the end, which only blanks reach. */
INLINE double sum_into(const Grid *grid, int t, int u)
{
    int most_labels = t < grid->lattice.frames ? u : 0;
    double terms[2 * MAX_DURATIONS];
    int count = 0;
    for (int i = 0; i < grid->args->move_count; i++) {
        Move move = grid->args->moves[i];
        if (move.frames <= t && move.labels <= most_labels) {
            terms[count++] =
                sum_through(grid, cell_number(grid, t - move.frames, u - move.labels), move);
        }
    }
    return log_sum_of(terms, count);
}

/* NULL if the move leads nowhere. */
INLINE const Node *destination(const Grid *grid, int t, int u, Move move)
{
    int frames_left = grid->lattice.frames - t;
    if (move.frames < frames_left && u + move.labels <= grid->lattice.labels) {
        return &grid->nodes[cell_number(grid, t + move.frames, u + move.labels)];
    }
    bool ends = move.frames == frames_left && u == grid->lattice.labels && move.labels == 0;
    return ends ? &grid->end : NULL;
}

INLINE void differentiate_cell(const Grid *grid, int t, int u)
{
    const TransducerPathsArgs *args = grid->args;
    int cell = cell_number(grid, t, u);
    double chances[ARC_DURATIONS + MAX_DURATIONS] = {0};
    for (int i = 0; i < args->move_count; i++) {
        Move move = args->moves[i];
        const Node *to = destination(grid, t, u, move);
        if (!to || to->chance < NEGLIGIBLE_CHANCE) {
            continue;
        }
        double chance = to->chance * exp(sum_through(grid, cell, move) - to->sum);
        chances[move.labels ? ARC_LABEL : ARC_BLANK] += chance;
        if (move.duration) {
            chances[move.duration] += chance;
        }
    }
    grid->nodes[cell].chance = chances[ARC_BLANK] + chances[ARC_LABEL];
    chances[ARC_LABEL] *= 1.0 + args->fast_emit;
    double weight = (double)args->weight * grid->lattice.scale;
    float *arcs = row_of(grid->arcs, cell);
    for (int col = 0; col < grid->arcs.cols; col++) {
        arcs[col] = (float)(-weight * chances[col]);
    }
}

static void align_utterance(const void *context, int task, int thread)
{
    (void)thread;
    const TransducerPathsArgs *args = context;
    Lattice lattice = args->lattices.items[task];
    Matrix arcs = window(args->arcs, (int)lattice.first_cell, 0, args->arcs.rows, args->arcs.cols);
    Grid grid = {args, lattice, arcs, (Node *)args->workspace + lattice.first_cell};
    /* By diagonals, whose cells do not wait for one another. */
    grid.nodes[0].sum = 0;
    for (int diagonal = 1; diagonal < lattice.frames + lattice.labels; diagonal++) {
        int last = MIN(diagonal, lattice.labels);
        for (int u = MAX(diagonal - lattice.frames + 1, 0); u <= last; u++) {
            grid.nodes[cell_number(&grid, diagonal - u, u)].sum = sum_into(&grid, diagonal - u, u);
        }
    }
    grid.end = (Node){sum_into(&grid, lattice.frames, lattice.labels), 1};
    args->losses[task] = (float)(-grid.end.sum * (1.0 + args->fast_emit) * lattice.scale);
    for (int t = lattice.frames - 1; t >= 0 && args->differentiate; t--) {
        for (int u = lattice.labels; u >= 0; u--) {
            differentiate_cell(&grid, t, u);
        }
    }
}

static void transducer_paths(Stream *stream, const TransducerPathsArgs *args)
{
    double cycles = (double)args->arcs.rows * args->move_count * CYCLES_PER_MOVE;
    run_tasks(stream, threads_for(stream, cycles), args->lattices.count, align_utterance, args);
}

void LEVELED(install_transducer)(Kernels *kernels)
{
    kernels->transducer_paths = transducer_paths;
}
