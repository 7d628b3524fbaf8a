/* Fused attention, forward (Dao et al., 2022). A block has a tile of queries, 16 for each warp, and
 * passes over the keys with a running softmax. The weights never leave the registers. */
#include "backends/cuda/kernels/attention_tiles.cuh"

namespace
{

/* The softmax so far of one of a lane's two queries. */
struct Running {
    float largest = -INFINITY; /* as an exponent of two */
    float sum = 0;             /* of the lane's own columns */

    DEVICE float shift() const
    {
        return largest == -INFINITY ? 0 : largest;
    }
};

} // namespace

/* Turns scores into weights under the new largest score, and rescales what was summed before. */
template <int SIZE>
DEVICE void weigh(Sums<SIDE> &scores, float scale, Running (&rows)[2], Sums<SIZE> &y)
{
    float largest[2] = {-INFINITY, -INFINITY};
    scores.each(
        [&](int half, int, int, float score) { largest[half] = fmaxf(largest[half], score); });
    float fades[2];
    UNROLLED
    for (int half = 0; half < 2; half++) {
        float before = rows[half].largest;
        rows[half].largest = fmaxf(before, join_lanes<4>(largest[half], Largest()) * scale);
        fades[half] = power_of_two(before - rows[half].shift());
        rows[half].sum *= fades[half];
    }
    y.each([&](int half, int, int, float &sum) { sum *= fades[half]; });
    scores.each([&](int half, int, int, float &score) {
        score = power_of_two(score * scale - rows[half].shift());
        rows[half].sum += score;
    });
}

template <class T>
KERNEL __launch_bounds__(TILE_THREADS, T::SMALL ? 4 : 1)
    fused_forward_kernel(const __grid_constant__ AttentionArgs args)
{
    Head head(args, blockIdx.z, blockIdx.y);
    int first_query = blockIdx.x * SIDE;
    if (first_query >= head.queries) {
        return;
    }
    T &tiles = shared_memory<T>();
    int own = first_query + my_warp() * 16;
    Sums<T::SIZE> y = {};
    Running rows[2];
    auto attend = [&](Meeting at) {
        if (own >= head.queries) {
            return;
        }
        Sums<SIDE> weights = tile_scores(tiles, at, 0);
        if (needs_mask(args, head, at)) {
            KeyRange seen[2] = {head.seen_by(args, own + y.row(0)),
                                head.seen_by(args, own + y.row(1))};
            weights.each([&](int half, int run, int i, float &score) {
                score = holds(seen[half], at.key + weights.col(run) + i) ? score : -INFINITY;
            });
        }
        weigh(weights, args.scale * LOG2_E, rows, y);
        if (args.dropout.rate > 0) {
            Kept<T> kept;
            kept.draw(args, head, at, 0);
            kept.apply(weights);
        }
        multiply_sums(y, weights, tiles.keys[at.key_stage].values, 0);
    };
    walk(
        tiles, args, head, first_query, [](Meeting) {}, attend);

    UNROLLED
    for (int half = 0; half < 2; half++) {
        Running &row = rows[half];
        int query = own + y.row(half);
        row.sum = join_lanes<4>(row.sum, Sum());
        if (args.log_sums && query < head.queries && my_lane() % 4 == 0) {
            args.log_sums[head.slot(args, query)] = row.shift() / LOG2_E + logf(row.sum);
        }
    }
    y.each([&](int half, int, int, float &sum) { sum *= 1 / rows[half].sum; });
    put_sums(Gradient{of_queries(args, head, args.y), false}, own, y);
}

/* Cards of compute capability 8.6 and 8.9 have too little shared memory for wide relative heads. */
bool can_fuse(const Stream *stream, const AttentionArgs &args)
{
    size_t most = 0;
    with_shape(args, [&](auto size, auto relative) {
        most = MAX(sizeof(Tiles<size.value, relative.value, QUERIES, true>),
                   sizeof(Tiles<size.value, relative.value, KEYS, true>));
    });
    return stream->fused && !args.relative.wraps && head_size(args) <= 128 &&
           most <= stream->most_shared_bytes;
}

void fused_attention(Stream *stream, const AttentionArgs &args)
{
    with_shape(args, [&](auto size, auto relative) {
        using T = Tiles<size.value, relative.value, QUERIES, false>;
        Grid grid = over_tiles<T>(args, CEIL_DIV(args.queries.longest, SIDE));
        launch(stream, fused_forward_kernel<T>, grid, args);
    });
}
