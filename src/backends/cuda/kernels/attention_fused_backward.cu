/* Fused attention, backward. So that every sum has one owner, the tiles of scores are worked out
 * again for each kind of gradient: a block owns a row of tiles for the queries', a column for the
 * keys' and the values', and a diagonal for the relative table's.
 *
 * A warp's rows of scores are those of its own results: the keys' owner works on the transpose. So
 * the scores' gradients go from the registers straight into the next product. */
#include "backends/cuda/kernels/attention_tiles.cuh"

constexpr int FACT_LANES = 8; /* that share a query in facts_kernel */

namespace
{

struct Backward {
    AttentionBackwardArgs args;
    QueryParts parts;
    QueryFacts *facts; /* [sequences, heads, query_tiles * SIDE] */
    Matrix windows;    /* a window of the table's gradient for each diagonal of each sequence */
    int query_tiles;   /* of the longest sequence */
    int diagonals;     /* number d has the tiles whose key - query is d + 1 - query_tiles */

    DEVICE QueryFacts *facts_of(const Head &head) const
    {
        ptrdiff_t number = (ptrdiff_t)head.sequence * args.forward.heads + head.index;
        return facts + number * query_tiles * SIDE;
    }
};

/* The scores' gradients lack their factor of `scale`, which the finished sums get. */
template <int COLS> struct Slopes {
    Sums<COLS> weights;
    Sums<COLS> dscores;
};

} // namespace

/* A query's mean is also dy . y. */
KERNEL facts_kernel(const __grid_constant__ Backward job)
{
    const AttentionArgs &args = job.args.forward;
    Head head(args, blockIdx.z, blockIdx.y);
    int query = (int)(my_item() / FACT_LANES);
    bool inside = query < head.queries;
    Matrix y = of_queries(args, head, args.y);
    Matrix dy = of_queries(args, head, job.args.dy);
    float mean = 0;
    for (int col = threadIdx.x % FACT_LANES * PACK; inside && col < y.cols;
         col += FACT_LANES * PACK) {
        Place place = place_at(query, col, y.cols);
        mean += sum_of(load(dy, place) * load(y, place));
    }
    mean = join_lanes<FACT_LANES>(mean, Sum());
    if (threadIdx.x % FACT_LANES == 0) {
        float log_sum = inside ? args.log_sums[head.slot(args, query)] * LOG2_E : INFINITY;
        job.facts_of(head)[query] = {log_sum, mean, head.seen_by(args, query)};
    }
}

template <class T>
DEVICE Slopes<T::PIECE> differentiate(T &tiles, const AttentionArgs &args, const Head &head,
                                      Meeting at, int first)
{
    constexpr bool TURNED = T::OWNER == KEYS;
    const typename T::Queries &queries = tiles.queries[at.query_stage];
    const auto &values = tiles.keys[at.key_stage].values;
    int own = my_warp() * 16;
    Slopes<T::PIECE> slopes = {tile_scores(tiles, at, first), {}};
    Sums<T::PIECE> &weights = slopes.weights;
    auto facts_at = [&](int half, int run, int i) -> const QueryFacts & {
        return queries.facts[TURNED ? first + weights.col(run) + i : own + weights.row(half)];
    };
    if (needs_mask(args, head, at)) {
        weights.each([&](int half, int run, int i, float &score) {
            int key = TURNED ? own + weights.row(half) : first + weights.col(run) + i;
            score = holds(facts_at(half, run, i).seen, at.key + key) ? score : -INFINITY;
        });
    }
    multiply_tiles<T::SIZE, DEEP_ACROSS, DEEP_ACROSS>(slopes.dscores, TURNED ? values : queries.dy,
                                                      own, TURNED ? queries.dy : values, first);
    Kept<T> kept;
    if (args.dropout.rate > 0) {
        kept.draw(args, head, at, first);
        kept.apply(slopes.dscores);
    }
    float scale = args.scale * LOG2_E;
    weights.each([&](int half, int run, int i, float &weight) {
        const QueryFacts &facts = facts_at(half, run, i);
        float &dscore = slopes.dscores.at[run][2 * half + i];
        weight = power_of_two(weight * scale - facts.log_sum);
        dscore = weight * (dscore - facts.mean);
    });
    if (TURNED && args.dropout.rate > 0) {
        kept.apply(weights);
    }
    if constexpr (T::RELATIVE && !TURNED) {
        slopes.dscores.each([&](int half, int run, int i, float dscore) {
            int query = own + weights.row(half);
            tiles.by_distance.at[query][SIDE - 1 - query + first + weights.col(run) + i] =
                (uint16_t)narrow_pair(dscore, 0);
        });
    }
    return slopes;
}

/* Calls `take` with each piece of the slopes of each meeting, and `finish` after its last. */
template <class T, class Take, class Finish>
DEVICE void walk_back(T &tiles, const Backward &job, const Head &head, int own, Take take,
                      Finish finish)
{
    const AttentionArgs &args = job.args.forward;
    if constexpr (T::RELATIVE && T::OWNER != KEYS) { /* every meeting writes the same places */
        for (size_t i = threadIdx.x; i < sizeof tiles.by_distance / sizeof(uint4);
             i += TILE_THREADS) {
            ((uint4 *)&tiles.by_distance)[i] = {};
        }
    }
    auto fill_more = [&](Meeting at) {
        typename T::Queries &to = tiles.queries[at.query_stage];
        fill_tile(to.dy, of_queries(args, head, job.args.dy), at.query);
        if (threadIdx.x < SIDE) {
            copy_soon(to.facts + threadIdx.x, job.facts_of(head) + at.query + threadIdx.x);
        }
    };
    walk(tiles, args, head, own, fill_more, [&](Meeting at) {
        ROLLED
        for (int first = 0; first < SIDE; first += T::PIECE) {
            take(at, first, differentiate(tiles, args, head, at, first));
        }
        finish();
    });
}

template <class T>
KERNEL __launch_bounds__(TILE_THREADS, T::SMALL ? 3 : 1)
    fused_queries_kernel(const __grid_constant__ Backward job)
{
    const AttentionArgs &args = job.args.forward;
    Head head(args, blockIdx.z, blockIdx.y);
    int first_query = blockIdx.x * SIDE;
    if (first_query >= head.queries) {
        return;
    }
    T &tiles = shared_memory<T>();
    int own = my_warp() * 16;
    Sums<T::SIZE> by_content = {};
    Sums<T::SIZE> by_position = {};
    auto take = [&](Meeting at, int first, const Slopes<T::PIECE> &slopes) {
        multiply_sums(by_content, slopes.dscores, tiles.keys[at.key_stage].keys, first);
    };
    walk_back(tiles, job, head, first_query, take, [&] {
        if constexpr (T::RELATIVE) {
            __syncwarp();
            multiply_tiles<SIDE + 16, DEEP_ACROSS, DEEP_DOWN>(by_position, tiles.by_distance, own,
                                                              tiles.table, 0, SIDE - 16 - own);
        }
    });
    Gradient dq = T::RELATIVE ? Gradient{job.parts.by_content, false} : job.args.dq;
    put_sums(Gradient{of_queries(args, head, dq.matrix), dq.add}, first_query + own, by_content,
             args.scale);
    if (T::RELATIVE) {
        put_sums(Gradient{of_queries(args, head, job.parts.by_position), false}, first_query + own,
                 by_position, args.scale);
    }
}

/* Taking a group's heads in turn costs registers, and so has a kernel of its own. */
template <class T, bool GROUPS>
KERNEL __launch_bounds__(TILE_THREADS, T::SMALL && !GROUPS ? 3 : 1)
    fused_keys_kernel(const __grid_constant__ Backward job)
{
    const AttentionArgs &args = job.args.forward;
    int group = GROUPS ? heads_per_group(&args) : 1;
    Head head(args, blockIdx.z, blockIdx.y * group);
    head.key_index = blockIdx.y; /* as it was, but this takes no register */
    int first_key = blockIdx.x * SIDE;
    if (first_key >= head.keys) {
        return;
    }
    T &tiles = shared_memory<T>();
    Sums<T::SIZE> dk = {};
    Sums<T::SIZE> dv = {};
    auto take = [&](Meeting at, int first, const Slopes<T::PIECE> &slopes) {
        multiply_sums(dv, slopes.weights, tiles.queries[at.query_stage].dy, first);
        multiply_sums(dk, slopes.dscores, tiles.queries[at.query_stage].by_content, first);
    };
    do {
        walk_back(tiles, job, head, first_key, take, [] {});
    } while (GROUPS && ++head.index % group != 0);
    int row = first_key + my_warp() * 16;
    put_sums(Gradient{of_keys(args, head, job.args.dk.matrix), job.args.dk.add}, row, dk,
             args.scale);
    put_sums(Gradient{of_keys(args, head, job.args.dv.matrix), job.args.dv.add}, row, dv);
}

/* All tiles of a diagonal have the same window of the table, of which a warp has two bands. */
template <class T> KERNEL fused_distances_kernel(const __grid_constant__ Backward job)
{
    const AttentionArgs &args = job.args.forward;
    Head head(args, blockIdx.z, blockIdx.y);
    T &tiles = shared_memory<T>();
    int own = my_warp() * 16;
    Sums<T::SIZE> dtable[2] = {};
    auto take = [](Meeting, int, const Slopes<T::PIECE> &) {};
    walk_back(tiles, job, head, ((int)blockIdx.x + 1 - job.query_tiles) * SIDE, take, [&] {
        __syncthreads();
        UNROLLED
        for (int band = 0; band < 2; band++) {
            multiply_tiles<SIDE, DEEP_DOWN, DEEP_DOWN>(dtable[band], tiles.by_distance,
                                                       band * SIDE + own,
                                                       tiles.queries[0].by_position, 0);
        }
    });
    int first = (head.sequence * job.diagonals + blockIdx.x) * WINDOW;
    Gradient to = {head_part(args, head.index, job.windows, first, WINDOW), false};
    put_sums(to, own, dtable[0], args.scale);
    put_sums(to, SIDE + own, dtable[1], args.scale);
}

/* Each row of the table lies in the windows of two neighbouring diagonals. */
KERNEL join_windows_kernel(const __grid_constant__ Backward job)
{
    const AttentionArgs &args = job.args.forward;
    Place place;
    if (!my_place(args.relative.table.rows, args.q.cols, place)) {
        return;
    }
    Pack sum = splat(0);
    for (int sequence = 0; sequence < args.queries.count; sequence++) {
        int offset =
            place.row - Head(args, sequence, 0).table_row(args, job.query_tiles * SIDE - 1, 0);
        int last = offset < 0 ? -1 : offset / SIDE;
        for (int diagonal = MAX(last - 1, 0); diagonal <= MIN(last, job.diagonals - 1);
             diagonal++) {
            int first = (sequence * job.diagonals + diagonal) * WINDOW;
            sum = sum + load(job.windows, in_row(place, first + offset - diagonal * SIDE));
        }
    }
    put(job.args.dtable, place, sum);
}

void fused_attention_backward(Stream *stream, const AttentionBackwardArgs &args,
                              const QueryParts &parts, Carver &workspace)
{
    const AttentionArgs &forward = args.forward;
    int query_tiles = CEIL_DIV(forward.queries.longest, SIDE);
    int key_tiles = CEIL_DIV(forward.keys.longest, SIDE);
    int diagonals = is_relative(&forward) ? MAX(query_tiles + key_tiles - 1, 0) : 0;
    size_t sequences = forward.queries.count;
    size_t facts = sequences * forward.heads * query_tiles * SIDE;
    Backward job = {args, parts, (QueryFacts *)workspace.take(facts * sizeof(QueryFacts))};
    job.windows = workspace.matrix(sequences * diagonals * WINDOW, forward.q.cols);
    job.query_tiles = query_tiles;
    job.diagonals = diagonals;
    if (!workspace.start) {
        return;
    }
    dim3 blocks(query_tiles * SIDE * FACT_LANES / THREADS, forward.heads, sequences);
    launch(stream, facts_kernel, Grid{blocks, dim3(THREADS), 0}, job);
    with_shape(forward, [&](auto size, auto relative) {
        if (relative.value || args.dq.matrix.data) {
            using T = Tiles<size.value, relative.value, QUERIES, true>;
            launch(stream, fused_queries_kernel<T>, over_tiles<T>(forward, query_tiles), job);
        }
        if (args.dk.matrix.data || args.dv.matrix.data) {
            using T = Tiles<size.value, relative.value, KEYS, true>;
            auto kernel = heads_per_group(&forward) > 1 ? fused_keys_kernel<T, !T::RELATIVE>
                                                        : fused_keys_kernel<T, false>;
            launch(stream, kernel, over_tiles<T>(forward, key_tiles), job);
        }
        if (args.dtable.matrix.data) {
            using T = Tiles<size.value, true, DISTANCES, true>;
            launch(stream, fused_distances_kernel<T>, over_tiles<T>(forward, diagonals), job);
            launch(stream, join_windows_kernel, over_packs(args.dtable.matrix.rows, forward.q.cols),
                   job);
        }
    });
}
