/* What the fused kernels share: a tile of 64 queries meets a tile of 64 keys. Heads are padded with
 * zeros to a SIZE of 64 or 128.
 *
 * Between the two tiles lie 127 distances, a window of the relative table. Query i and key j of the
 * tiles meet in its row 63 - i + j. */
#pragma once

#include "backends/cuda/kernels/attention.cuh"
#include "backends/cuda/kernels/tiles.cuh"

constexpr int SIDE = 64;
constexpr int WINDOW = 2 * SIDE;

constexpr float LOG2_E = 1.44269504f;
static_assert(SIDE == 16 * TILE_WARPS, "a warp has 16 rows of a tile");

/* What a block's results belong to. It walks over a row, a column or a diagonal of tiles. */
enum Owner { QUERIES, KEYS, DISTANCES };

/* What the backward pass needs of a query. One past the last sees no key. */
struct alignas(sizeof(uint4)) QueryFacts {
    float log_sum; /* to base two */
    float mean;    /* the sum over the keys of the weights times their gradients */
    KeyRange seen;
};

/* The block's shared memory. A tile that is not needed has one row. */
template <int SIZE_, bool RELATIVE_, Owner OWNER_, bool BACKWARD> struct Tiles {
    static constexpr int SIZE = SIZE_;
    static constexpr bool RELATIVE = RELATIVE_;
    static constexpr Owner OWNER = OWNER_;
    /* Where memory and registers allow, the next tiles arrive while these are in use, and a warp
     * takes its scores in one piece. */
    static constexpr bool SMALL = SIZE == 64 && !RELATIVE;
    static constexpr int STAGES = SMALL ? 2 : 1;
    static constexpr int PIECE = SMALL || !BACKWARD ? SIDE : SIDE / 2;

    struct Queries {
        Tile<SIDE, SIZE> by_content; /* the queries plus their biases */
        Tile<RELATIVE ? SIDE : 1, SIZE> by_position;
        Tile<BACKWARD ? SIDE : 1, SIZE> dy;
        QueryFacts facts[BACKWARD ? SIDE : 1];
    } queries[OWNER == KEYS ? STAGES : 1];
    struct Keys {
        Tile<SIDE, SIZE> keys;
        Tile<SIDE, SIZE> values;
    } keys[OWNER == QUERIES ? STAGES : 1];
    Tile<RELATIVE ? WINDOW : 1, SIZE> table;
    /* The scores' gradients, by queries and rows of the window. */
    Tile<RELATIVE && BACKWARD && OWNER != KEYS ? SIDE : 1, WINDOW> by_distance;
    /* Where each warp lines its scores by distance up, as [queries][keys]. */
    float lined[RELATIVE ? TILE_WARPS : 1][!RELATIVE       ? 1
                                           : OWNER == KEYS ? PIECE
                                                           : 16][(OWNER == KEYS ? 16 : PIECE) + 1];
};

/* A head's columns of some rows. An absent matrix stays so, and has no rows. */
DEVICE Matrix head_part(const AttentionArgs &args, int index, const Matrix &matrix, int first,
                        int rows)
{
    int size = head_size(args);
    return matrix.data ? window(matrix, first, index * size, rows, size) : Matrix{};
}

DEVICE Matrix of_queries(const AttentionArgs &args, const Head &head, const Matrix &matrix)
{
    return head_part(args, head.index, matrix, head.first_query, head.queries);
}

DEVICE Matrix of_keys(const AttentionArgs &args, const Head &head, const Matrix &matrix)
{
    return head_part(args, head.key_index, matrix, head.first_key, head.keys);
}

/* The first query and key of two tiles, and the stages that hold them. */
struct Meeting {
    int query;
    int key;
    int query_stage;
    int key_stage;
};

template <class T>
DEVICE void fill_queries(T &tiles, const AttentionArgs &args, const Head &head, Meeting at)
{
    typename T::Queries &to = tiles.queries[at.query_stage];
    Matrix q = of_queries(args, head, args.q);
    if constexpr (T::RELATIVE) {
        const RelativeTerms &terms = args.relative;
        fill_tile(to.by_content, q, at.query, window(terms.content_bias, head.index, 0, 1, q.cols));
        fill_tile(to.by_position, q, at.query,
                  window(terms.position_bias, head.index, 0, 1, q.cols));
    } else {
        fill_tile(to.by_content, q, at.query);
    }
}

template <class T>
DEVICE void fill_keys(T &tiles, const AttentionArgs &args, const Head &head, Meeting at)
{
    fill_tile(tiles.keys[at.key_stage].keys, of_keys(args, head, args.k), at.key);
    fill_tile(tiles.keys[at.key_stage].values, of_keys(args, head, args.v), at.key);
}

template <class T>
DEVICE void fill_table(T &tiles, const AttentionArgs &args, const Head &head, Meeting at)
{
    if constexpr (T::RELATIVE) {
        const Matrix &table = args.relative.table;
        fill_tile(tiles.table, head_part(args, head.index, table, 0, table.rows),
                  head.table_row(args, at.query + SIDE - 1, at.key));
    }
}

/* The keys that any query of a tile sees. */
DEVICE KeyRange seen_by_tile(const AttentionArgs &args, const Head &head, int first)
{
    return {head.seen_by(args, first).begin,
            head.seen_by(args, MIN(first + SIDE, head.queries) - 1).end};
}

DEVICE bool needs_mask(const AttentionArgs &args, const Head &head, Meeting at)
{
    return head.seen_by(args, MIN(at.query + SIDE, head.queries) - 1).begin > at.key ||
           head.seen_by(args, at.query).end < at.key + SIDE;
}

DEVICE bool holds(KeyRange range, int key)
{
    return key >= range.begin && key < range.end;
}

/* Calls `use` with each of the block's meetings, once its tiles are in shared memory. `own` is the
 * block's first query or key, or its key minus its query. `fill_more` goes with the queries. */
template <class T, class Fill, class Use>
DEVICE void walk(T &tiles, const AttentionArgs &args, const Head &head, int own, Fill fill_more,
                 Use use)
{
    constexpr Owner OWNER = T::OWNER;
    KeyRange steps = OWNER == QUERIES ? seen_by_tile(args, head, own) : KeyRange{0, head.queries};
    auto meeting = [&](int step, int stage) {
        return OWNER == QUERIES ? Meeting{own, step, 0, stage}
                                : Meeting{step, OWNER == KEYS ? own : step + own, stage, 0};
    };
    auto first_from = [&](int step) {
        for (; OWNER != QUERIES && step < steps.end; step += SIDE) {
            KeyRange seen = seen_by_tile(args, head, step);
            int key = meeting(step, 0).key;
            if (key < seen.end && key + SIDE > seen.begin) {
                break;
            }
        }
        return step;
    };
    auto fill = [&](Meeting at, bool own_side) {
        if ((OWNER == QUERIES) == own_side) {
            fill_queries(tiles, args, head, at);
            fill_more(at);
        }
        if ((OWNER == KEYS) == own_side) {
            fill_keys(tiles, args, head, at);
        }
        if ((OWNER == DISTANCES) == own_side) {
            fill_table(tiles, args, head, at);
        }
    };
    int step = first_from(steps.begin / SIDE * SIDE);
    if (step >= steps.end) {
        __syncthreads();
        return;
    }
    fill(meeting(step, 0), true);
    if (T::STAGES > 1) {
        fill(meeting(step, 0), false);
    }
    for (int stage = 0; step < steps.end; stage = (stage + 1) % T::STAGES) {
        int next = first_from(step + SIDE);
        if (T::STAGES == 1) {
            __syncthreads();
            fill(meeting(step, 0), false);
        }
        await_copies();
        __syncthreads();
        if (T::STAGES > 1 && next < steps.end) {
            fill(meeting(next, 1 - stage), false);
        }
        use(meeting(step, stage));
        step = next;
    }
    __syncthreads();
}

/* Writes the scores by distance of 16 queries of the tile, from `query`, and of as many keys, from
 * `key`, as `lined` has columns for. */
template <class T, int COLS>
DEVICE void line_up(float (*lined)[COLS], const T &tiles, int query, int key)
{
    constexpr int KEY_COUNT = COLS - 1;
    UNROLLED
    for (int first = 0; first < KEY_COUNT + 16; first += 16) {
        Sums<16> by_distance = {};
        multiply_tiles<T::SIZE, DEEP_ACROSS, DEEP_ACROSS>(by_distance, tiles.queries[0].by_position,
                                                          query, tiles.table,
                                                          SIDE - 16 - query + key + first);
        by_distance.each([&](int half, int run, int i, float score) {
            int row = by_distance.row(half);
            int col = first + by_distance.col(run) + i - (15 - row);
            if (col >= 0 && col < KEY_COUNT) {
                lined[row][col] = score;
            }
        });
    }
}

/* The unscaled scores of the warp's 16 rows, and of a piece of the columns from `first`. For the
 * keys' owner the rows are keys and the columns queries; for the others it is the other way round.
 */
template <class T> DEVICE Sums<T::PIECE> tile_scores(T &tiles, Meeting at, int first)
{
    int own = my_warp() * 16;
    Sums<T::PIECE> scores = {};
    if constexpr (T::RELATIVE) {
        auto &lined = tiles.lined[my_warp()];
        __syncwarp();
        if constexpr (T::OWNER == KEYS) {
            UNROLLED
            for (int query = 0; query < T::PIECE; query += 16) {
                line_up(lined + query, tiles, first + query, own);
            }
        } else {
            line_up(lined, tiles, own, first);
        }
        __syncwarp();
        scores.each([&](int half, int run, int i, float &score) {
            int row = scores.row(half);
            int col = scores.col(run) + i;
            score = T::OWNER == KEYS ? lined[col][row] : lined[row][col];
        });
    }
    const auto &queries = tiles.queries[at.query_stage].by_content;
    const auto &keys = tiles.keys[at.key_stage].keys;
    multiply_tiles<T::SIZE, DEEP_ACROSS, DEEP_ACROSS>(
        scores, T::OWNER == KEYS ? keys : queries, own, T::OWNER == KEYS ? queries : keys, first);
    return scores;
}

/* Which of a lane's tile_scores dropout keeps; its rate is above 0. One draw serves eight keys of a
 * query, so the lanes that share those take turns to draw, and then pick their bits from all. */
template <class T> struct Kept {
    uint32_t bits = 0; /* for `each`'s arguments, number 4 * run + 2 * half + i */
    float factor = 1;

    DEVICE void draw(const AttentionArgs &args, const Head &head, Meeting at, int first)
    {
        factor = 1 / (1 - args.dropout.rate);
        using Scores = Sums<T::PIECE>;
        constexpr bool TURNED = T::OWNER == KEYS;
        constexpr int SHARERS = TURNED ? 8 : 4;
        constexpr int BITS = PACK / SHARERS; /* that a lane takes from a draw */
        int turn = TURNED ? my_lane() / 4 : my_lane() % 4;
        int own = my_warp() * 16;
        uint32_t drawn = 0;
        ROLLED
        for (int byte = 0; byte < Scores::RUNS / 2; byte++) {
            int number = byte * PACK + turn * BITS;
            int half = number / 2 % 2;
            int query =
                TURNED ? first + Scores::col(number / 4) + number % 2 : own + Scores::row(half);
            int key = TURNED ? own + half * PACK : first + number / 4 * PACK;
            Pack factors = dropout_factors(args.dropout, args.queries.keys[head.sequence],
                                           head.index, at.query + query, at.key + key);
            EACH (i) {
                drawn |= (uint32_t)(factors[i] != 0) << (byte * PACK + i);
            }
        }
        UNROLLED
        for (int distance = 0; distance < SHARERS; distance++) {
            uint32_t theirs = __shfl_xor_sync(0xFFFFFFFFu, drawn, TURNED ? 4 * distance : distance);
            uint32_t mine = theirs >> BITS * turn & 0x01010101u * ((1 << BITS) - 1);
            bits |= mine << BITS * (turn ^ distance);
        }
    }

    DEVICE void apply(Sums<T::PIECE> &sums) const
    {
        sums.each([&](int half, int run, int i, float &sum) {
            sum *= bits >> (4 * run + 2 * half + i) & 1 ? factor : 0;
        });
    }
};

template <int VALUE> struct Constant {
    static constexpr int value = VALUE;
};

/* Calls `run` with the SIZE and the RELATIVE that suit the arguments, as Constants. */
template <class Run> void with_shape(const AttentionArgs &args, Run run)
{
    auto with_size = [&](auto size) {
        is_relative(&args) ? run(size, Constant<true>()) : run(size, Constant<false>());
    };
    head_size(args) <= 64 ? with_size(Constant<64>()) : with_size(Constant<128>());
}

/* A block for each of `count` tiles of each head; the keys' owner has a whole group of heads. */
template <class T> Grid over_tiles(const AttentionArgs &args, int count)
{
    static_assert(sizeof(T) >= sizeof(Stage<T::SIZE>[TILE_WARPS]), "the results pass through");
    int heads = T::OWNER == KEYS ? args.heads / heads_per_group(&args) : args.heads;
    return {dim3(count, heads, args.queries.count), dim3(TILE_THREADS), sizeof(T)};
}
