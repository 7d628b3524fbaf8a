/* The loss and the best tokens of rows of logits; a block for each row. */
#include <limits.h>

#include "backends/cuda/kernels/teams.cuh"

KERNEL cross_entropy_kernel(const __grid_constant__ CrossEntropyArgs args)
{
    int row = BlockTeam::row();
    int cols = args.logits.cols;
    int target = args.targets[row];
    float chosen = get(args.logits, row, target);
    float certainty = args.spread ? args.certainty : 1;
    auto spread = [&](Place place) { return load(as_row(args.spread), in_row(place, 0)); };
    double expected = 0;
    int rivals = 0;
    if (args.spread || args.hits) {
        my_packs<BlockTeam>(row, 0, cols, [&](Place place) {
            Pack logits = load(args.logits, place);
            Pack shares = args.spread ? spread(place) : logits;
            EACH (i) {
                bool ahead = logits[i] > chosen || (logits[i] == chosen && place.col + i < target);
                rivals += i < place.count && ahead;
                expected += args.spread ? (double)shares[i] * logits[i] : 0;
            }
        });
        expected = BlockTeam::join(expected, Sum());
        rivals = BlockTeam::join(rivals, Sum());
    }
    Normaliser normaliser = normaliser_of<BlockTeam>(args.logits, row, 0, cols);
    if (threadIdx.x == 0) {
        expected += (double)certainty * chosen;
        args.losses[row] = (float)(normaliser.logarithm() - expected + args.offset);
        if (args.hits) {
            args.hits[row] = rivals == 0;
        }
    }
    if (!args.differentiate) {
        return;
    }
    my_packs<BlockTeam>(row, 0, cols, [&](Place place) {
        Pack slope = normaliser.softmax(load(args.logits, place));
        slope = args.spread ? slope - spread(place) : slope;
        EACH (i) {
            slope[i] -= place.col + i == target ? certainty : 0;
        }
        store(args.logits, place, slope * args.weight);
    });
}

KERNEL row_softmax_kernel(const __grid_constant__ SoftmaxArgs args)
{
    int row = BlockTeam::row();
    Normaliser normaliser = normaliser_of<BlockTeam>(args.x, row, 0, args.x.cols);
    my_packs<BlockTeam>(row, 0, args.x.cols, [&](Place place) {
        store(args.y, place, normaliser.softmax(load(args.x, place)));
    });
}

KERNEL row_softmax_backward_kernel(const __grid_constant__ SoftmaxBackwardArgs args)
{
    int row = BlockTeam::row();
    float sum = 0;
    my_packs<BlockTeam>(row, 0, args.y.cols, [&](Place place) {
        sum += sum_of(load(args.y, place) * load(args.dy, place));
    });
    float mean = BlockTeam::join(sum, Sum());
    my_packs<BlockTeam>(row, 0, args.y.cols, [&](Place place) {
        put(args.dx, place, load(args.y, place) * (load(args.dy, place) - mean));
    });
}

KERNEL top_k_kernel(const __grid_constant__ TopKArgs args)
{
    TokenRange range = args.ranges[BlockTeam::row()];
    auto masked = [&](Place place) {
        Pack logits = load(args.logits, place, -INFINITY);
        return range.mask < 0 ? logits : logits + load(args.masks, in_row(place, range.mask));
    };
    Normaliser normaliser = normaliser_of<BlockTeam>(range.row, range.begin, range.end, masked);
    Candidate previous = {-1, INFINITY, (float)normaliser.logarithm()};
    for (int rank = 0; rank < args.k; rank++) {
        float best = -INFINITY;
        int token = -1;
        my_packs<BlockTeam>(range.row, range.begin, range.end, [&](Place place) {
            Pack logits = masked(place);
            EACH (i) {
                bool after = logits[i] < previous.logit ||
                             (logits[i] == previous.logit && place.col + i > previous.token);
                if (after && logits[i] > best) {
                    best = logits[i];
                    token = place.col + i;
                }
            }
        });
        previous.logit = BlockTeam::join(best, Largest());
        /* Negated, so that the lowest column wins among equals. */
        previous.token = -BlockTeam::join(best == previous.logit ? -token : -INT_MAX, Largest());
        if (threadIdx.x == 0) {
            args.best[(ptrdiff_t)BlockTeam::row() * args.k + rank] = previous;
        }
    }
}

void install_logits(Kernels *kernels)
{
    kernels->cross_entropy = [](Stream *stream, const CrossEntropyArgs *args) {
        launch(stream, cross_entropy_kernel, BlockTeam::grid(args->logits.rows), *args);
    };
    kernels->softmax = [](Stream *stream, const SoftmaxArgs *args) {
        launch(stream, row_softmax_kernel, BlockTeam::grid(args->x.rows), *args);
    };
    kernels->softmax_backward = [](Stream *stream, const SoftmaxBackwardArgs *args) {
        launch(stream, row_softmax_backward_kernel, BlockTeam::grid(args->y.rows), *args);
    };
    kernels->top_k = [](Stream *stream, const TopKArgs *args) {
        launch(stream, top_k_kernel, BlockTeam::grid(args->count), *args);
    };
}
