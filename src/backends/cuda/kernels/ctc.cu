/* The CTC loss. A block walks through a lattice frame by frame, with a thread for each state, and
 * leaves each state's chance in the workspace. A warp then turns a frame's into its gradient. */
#include "backends/cuda/kernels/lattices.cuh"

namespace
{

/* Even states are blanks, and odd ones are the labels. */
struct States {
    const CtcArgs &args;
    Lattice lattice;

    DEVICE int count() const
    {
        return 2 * lattice.labels + 1;
    }
    DEVICE int class_of(int state) const
    {
        return state % 2 ? args.lattices.tokens[lattice.first_token + state / 2] : args.blank;
    }
    /* Whether a path may come to this state from two before it. */
    DEVICE bool is_jumped_to(int state) const
    {
        return state >= 2 && state < count() && class_of(state) != class_of(state - 2);
    }
    DEVICE double emission(int t, int state) const
    {
        int row = lattice.first_frame + t;
        return get(args.logits, row, class_of(state)) - args.log_sums[row];
    }
    DEVICE double *at(int t) const
    {
        return args.workspace + lattice.first_cell + (ptrdiff_t)t * count();
    }
};

} // namespace

KERNEL ctc_log_sums_kernel(const __grid_constant__ CtcArgs args)
{
    int row = WarpTeam::row();
    if (row < args.logits.rows) {
        Normaliser normaliser = normaliser_of<WarpTeam>(args.logits, row, 0, args.logits.cols);
        if (threadIdx.x == 0) {
            args.log_sums[row] = normaliser.logarithm();
        }
    }
}

/* Returns log p(labels). */
DEVICE double sum_forward(const States &states)
{
    for (int t = 0; t < states.lattice.frames; t++) {
        for (int state = threadIdx.x; state < states.count(); state += THREADS) {
            double sum = state < 2 ? 0 : -INFINITY;
            if (t > 0) {
                const double *before = states.at(t - 1) + state;
                sum = state > 0 ? log_add(before[-1], before[0]) : before[0];
                sum = states.is_jumped_to(state) ? log_add(before[-2], sum) : sum;
            }
            states.at(t)[state] = sum + states.emission(t, state);
        }
        __syncthreads();
    }
    const double *last = states.at(states.lattice.frames) - 1;
    return log_add(last[0], states.count() > 1 ? last[-1] : -INFINITY);
}

/* The spare row holds the sums from the next frame on. A run of states reads only its own and later
 * ones, so the runs can replace them in turn. */
DEVICE void sum_backward(const States &states, double total)
{
    int count = states.count();
    double *after = states.at(states.lattice.frames);
    for (int t = states.lattice.frames - 1; t >= 0; t--) {
        for (int first = 0; first < count; first += THREADS) {
            int state = first + threadIdx.x;
            double sum = state >= count - 2 ? 0 : -INFINITY;
            if (state < count && t < states.lattice.frames - 1) {
                sum = state + 1 < count ? log_add(after[state], after[state + 1]) : after[state];
                sum = states.is_jumped_to(state + 2) ? log_add(sum, after[state + 2]) : sum;
            }
            __syncthreads();
            if (state < count) {
                after[state] = sum + states.emission(t, state);
                states.at(t)[state] = exp(states.at(t)[state] + sum - total);
            }
        }
        __syncthreads();
    }
}

KERNEL ctc_paths_kernel(const __grid_constant__ CtcArgs args)
{
    States states = {args, args.lattices.items[blockIdx.x]};
    double total = sum_forward(states);
    if (threadIdx.x == 0) {
        args.losses[blockIdx.x] = (float)(-total * states.lattice.scale);
    }
    if (args.dlogits.matrix.data) {
        sum_backward(states, total);
    }
}

/* The chance of a label's class, if this is its first place among the labels; otherwise -1. */
DEVICE double class_chance(const States &states, const double *chances, int state)
{
    int own = states.class_of(state);
    double sum = 0;
    for (int other = 1; other < states.count(); other += 2) {
        if (states.class_of(other) == own) {
            if (other < state) {
                return -1;
            }
            sum += chances[other];
        }
    }
    return sum;
}

/* The gradient is the softmax less each class's chance. Most classes have none, and the others are
 * written again. Into a gradient that is added to, their chances are added instead. */
KERNEL ctc_gradient_kernel(const __grid_constant__ CtcArgs args)
{
    int row = WarpTeam::row();
    if (row >= args.logits.rows) {
        return;
    }
    States states = {args, lattice_by(args.lattices, &Lattice::first_frame, row)};
    const double *chances = states.at(row - states.lattice.first_frame);
    float weight = args.weight * states.lattice.scale;
    double log_sum = args.log_sums[row];
    my_packs<WarpTeam>(row, 0, args.logits.cols, [&](Place place) {
        Pack softmax = load(args.logits, place);
        EACH (i) {
            softmax[i] = expf((float)(softmax[i] - log_sum));
        }
        put(args.dlogits, place, softmax * weight);
    });
    __syncwarp();

    auto take_off = [&](int col, double chance) {
        double softmax = args.dlogits.add ? 0 : exp(get(args.logits, row, col) - log_sum);
        put(args.dlogits, row, col, (softmax - chance) * weight);
    };
    double blank = 0;
    for (int state = 2 * threadIdx.x; state < states.count(); state += 2 * WARP) {
        blank += chances[state];
        double chance = state + 1 < states.count() ? class_chance(states, chances, state + 1) : -1;
        if (chance != -1) {
            take_off(states.class_of(state + 1), chance);
        }
    }
    blank = WarpTeam::join(blank, Sum());
    if (threadIdx.x == 0) {
        take_off(args.blank, blank);
    }
}

void install_ctc(Kernels *kernels)
{
    kernels->ctc = [](Stream *stream, const CtcArgs *args) {
        launch(stream, ctc_log_sums_kernel, WarpTeam::grid(args->logits.rows), *args);
        launch(stream, ctc_paths_kernel, over_lattices(args->lattices), *args);
        if (args->dlogits.matrix.data) {
            launch(stream, ctc_gradient_kernel, WarpTeam::grid(args->logits.rows), *args);
        }
    };
}
