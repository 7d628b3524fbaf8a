/* Attention as batched products around a softmax. The heads of a group of sequences are copied into
 * sheets of equal size, padded with zeros, and their queries are taken a band at a time, which
 * bounds the workspace. Heads that share their keys each get a copy. */
#include <initializer_list>

#include "backends/cuda/kernels/attention.cuh"

constexpr int BAND_QUERIES = 256;
constexpr size_t GROUP_SCORES = 8 << 20; /* unless one sequence has more */

namespace
{

/* The part of the work that is in hand. Each matrix here is the first of a pile, with one sheet for
 * each head of each sequence of the group. */
struct Band {
    AttentionArgs args;
    int first_sequence;
    int sequences;
    int first_query;

    Matrix keys;
    Matrix values;
    Matrix table;
    Matrix by_content; /* the queries plus their biases */
    Matrix by_position;
    Matrix outputs;     /* y, or its gradient */
    Matrix scores;      /* and then the weights */
    Matrix by_distance; /* the scores of the table's rows, and then their gradients */
    Matrix by_next;     /* by_position and by_distance of the next queries, if the terms wrap */
    Matrix by_wrapped;
    Matrix dscores; /* only in the backward pass */

    HOST_DEVICE int sheets() const
    {
        return sequences * args.heads;
    }
    DEVICE Head head_of(int sheet) const
    {
        return Head(args, first_sequence + sheet / args.heads, sheet % args.heads);
    }
};

enum Rows { OF_QUERIES, OF_NEXT_QUERIES, OF_KEYS, OF_TABLE };

/* Where a place in a pile lies in the matrix that it stands for; false in the padding. */
DEVICE bool source_of(const Band &band, Rows rows, const Matrix &pile, Place place, Place &source)
{
    Head head = band.head_of(place.row / pile.rows);
    bool queries = rows == OF_QUERIES || rows == OF_NEXT_QUERIES;
    int row = place.row % pile.rows + (queries ? band.first_query : 0) + (rows == OF_NEXT_QUERIES);
    int first = queries ? head.first_query : rows == OF_KEYS ? head.first_key : 0;
    int index = rows == OF_KEYS ? head.key_index : head.index;
    source = {first + row, index * pile.cols + place.col, place.count};
    return rows == OF_TABLE || row < (queries ? head.queries : head.keys);
}

/* A query's row of the piles, which a warp shares. */
struct Query {
    const Band &band;
    int row;
    Head head;
    int number;
    KeyRange seen;

    DEVICE explicit Query(const Band &of_band)
        : band(of_band), row(WarpTeam::row()), head(band.head_of(row / band.scores.rows)),
          number(band.first_query + row % band.scores.rows), seen(head.seen_by(band.args, number))
    {
    }

    DEVICE bool sees(int key) const
    {
        return key >= seen.begin && key < seen.end;
    }

    DEVICE bool wraps_at(int key) const
    {
        return band.args.relative.wraps && key > number;
    }

    DEVICE float position_score(int key) const
    {
        if (!wraps_at(key)) {
            return get(band.by_distance, row, head.table_row(band.args, number, key));
        }
        return key == number + 1 ? 0 : get(band.by_wrapped, row, key - (number + 2));
    }

    DEVICE Pack scores(Place place) const
    {
        Pack scores = load(band.scores, place);
        EACH (i) {
            int key = place.col + i;
            if (sees(key) && is_relative(&band.args)) {
                scores[i] += position_score(key);
            }
            scores[i] = sees(key) ? scores[i] * band.args.scale : -INFINITY;
        }
        return scores;
    }

    DEVICE Normaliser normaliser() const
    {
        return normaliser_of<WarpTeam>(row, 0, band.scores.cols,
                                       [&](Place place) { return scores(place); });
    }

    DEVICE Pack kept(Place place) const
    {
        const AttentionArgs &args = band.args;
        return args.dropout.rate == 0
                   ? splat(1)
                   : dropout_factors(args.dropout, args.queries.keys[head.sequence], head.index,
                                     number, place.col);
    }

    DEVICE Pack masked(Pack values, Place place) const
    {
        EACH (i) {
            values[i] = sees(place.col + i) ? values[i] : 0;
        }
        return values;
    }
};

} // namespace

KERNEL spread_kernel(const __grid_constant__ Band band, Rows rows, Matrix from, Matrix bias,
                     Matrix pile)
{
    Place place;
    Place source;
    if (my_place(band.sheets() * pile.rows, pile.cols, place)) {
        int head = place.row / pile.rows % band.args.heads;
        bool real = source_of(band, rows, pile, place, source);
        store(pile, place,
              real ? load(from, source) + load_or(bias, in_row(place, head), 0) : splat(0));
    }
}

KERNEL collect_kernel(const __grid_constant__ Band band, Rows rows, Matrix pile, Gradient to)
{
    Place place;
    Place target;
    /* The first of the sheets that stand for the same keys takes the sum of them all. */
    int copies = rows == OF_KEYS ? heads_per_group(&band.args) : 1;
    if (my_place(band.sheets() * pile.rows, pile.cols, place) &&
        place.row / pile.rows % copies == 0 && source_of(band, rows, pile, place, target)) {
        Pack sum = load(pile, place);
        for (int copy = 1; copy < copies; copy++) {
            sum = sum + load(pile, in_row(place, place.row + copy * pile.rows));
        }
        put(to, target, sum);
    }
}

/* All sequences share the table. The launch is over one sequence's sheets. */
KERNEL collect_table_kernel(const __grid_constant__ Band band, Matrix pile, Gradient dtable)
{
    int rows = band.args.heads * pile.rows;
    Place place;
    if (my_place(rows, pile.cols, place)) {
        Pack sum = splat(0);
        for (int sequence = 0; sequence < band.sequences; sequence++) {
            sum = sum + load(pile, in_row(place, sequence * rows + place.row));
        }
        Place target = {place.row % pile.rows, place.row / pile.rows * pile.cols + place.col,
                        place.count};
        put(dtable, target, sum);
    }
}

KERNEL softmax_kernel(const __grid_constant__ Band band)
{
    if (WarpTeam::row() >= band.sheets() * band.scores.rows) {
        return;
    }
    Query query(band);
    Normaliser normaliser = query.normaliser();
    my_packs<WarpTeam>(query.row, 0, band.scores.cols, [&](Place place) {
        Pack weights = normaliser.softmax(query.scores(place)) * query.kept(place);
        store(band.scores, place, query.masked(weights, place));
    });
    if (band.args.log_sums && query.number < query.head.queries && threadIdx.x == 0) {
        band.args.log_sums[query.head.slot(band.args, query.number)] =
            (float)normaliser.logarithm();
    }
}

/* `dscores` arrives as the gradient of the weights after dropout. */
KERNEL softmax_backward_kernel(const __grid_constant__ Band band)
{
    if (WarpTeam::row() >= band.sheets() * band.scores.rows) {
        return;
    }
    Query query(band);
    Normaliser normaliser = query.normaliser();
    float sum = 0;
    my_packs<WarpTeam>(query.row, 0, band.scores.cols, [&](Place place) {
        Pack weights = normaliser.softmax(query.scores(place)) * query.kept(place);
        sum += sum_of(query.masked(weights * load(band.dscores, place), place));
    });
    float mean = WarpTeam::join(sum, Sum());
    my_packs<WarpTeam>(query.row, 0, band.scores.cols, [&](Place place) {
        Pack weights = normaliser.softmax(query.scores(place));
        Pack kept = query.kept(place);
        Pack dscores = weights * (load(band.dscores, place) * kept - mean) * band.args.scale;
        store(band.dscores, place, query.masked(dscores, place));
        store(band.scores, place, query.masked(weights * kept, place));
    });
    __syncwarp();
    int first_row = query.head.table_row(band.args, query.number, 0);
    for (int row = threadIdx.x; row < band.by_distance.cols; row += WARP) {
        int key = row - first_row;
        set(band.by_distance, query.row, row,
            query.sees(key) && !query.wraps_at(key) ? get(band.dscores, query.row, key) : 0);
    }
    for (int row = threadIdx.x; band.by_wrapped.rows > 0 && row < band.by_wrapped.cols;
         row += WARP) {
        int key = row + query.number + 2;
        set(band.by_wrapped, query.row, row,
            query.sees(key) ? get(band.dscores, query.row, key) : 0);
    }
}

static int group_size(const AttentionArgs &args)
{
    size_t queries = MIN(args.queries.longest, BAND_QUERIES);
    size_t width = args.keys.longest + (1 + args.relative.wraps) * args.relative.table.rows;
    size_t each = args.heads * (queries + head_size(args)) * width;
    return (int)MAX(MIN(GROUP_SCORES / MAX(each, 1), (size_t)args.queries.count), 1);
}

static Matrix take_pile(Carver &workspace, const AttentionArgs &args, int rows, int cols)
{
    Matrix pile = workspace.matrix((size_t)group_size(args) * args.heads * rows, cols);
    pile.rows = rows;
    return pile;
}

static Band band_for(const AttentionArgs &args, Carver &workspace)
{
    int size = head_size(args);
    int queries = MIN(args.queries.longest, BAND_QUERIES);
    int keys = args.keys.longest;
    int distances = args.relative.table.rows;
    Band band = {args};
    band.keys = take_pile(workspace, args, keys, size);
    band.values = take_pile(workspace, args, keys, size);
    band.table = take_pile(workspace, args, distances, size);
    band.by_content = take_pile(workspace, args, queries, size);
    band.by_position = take_pile(workspace, args, distances ? queries : 0, size);
    band.outputs = take_pile(workspace, args, queries, size);
    band.scores = take_pile(workspace, args, queries, keys);
    band.by_distance = take_pile(workspace, args, queries, distances);
    band.by_next = take_pile(workspace, args, args.relative.wraps ? queries : 0, size);
    band.by_wrapped = take_pile(workspace, args, band.by_next.rows, distances);
    return band;
}

static void spread(Stream *stream, const Band &band, Rows rows, Matrix from, Matrix bias,
                   Matrix pile)
{
    launch(stream, spread_kernel, over_packs(band.sheets() * pile.rows, pile.cols), band, rows,
           from, bias, pile);
}

static void collect(Stream *stream, const Band &band, Rows rows, Matrix pile, Gradient to)
{
    launch(stream, collect_kernel, over_packs(band.sheets() * pile.rows, pile.cols), band, rows,
           pile, to);
}

enum Form { A_B, A_BT, AT_B_ADDED };

/* Empty piles stand for relative terms that are absent. */
static void multiply(Stream *stream, const Band &band, Form form, Matrix a, Matrix b, Matrix c)
{
    if (a.rows > 0 && b.rows > 0 && c.rows > 0 && band.sheets() > 0) {
        bool added = form == AT_B_ADDED;
        Products products = {a, b, c, added, form == A_BT, added, band.sheets()};
        blas_multiply(stream, &products);
    }
}

static void start_group(Stream *stream, Band &band, int first)
{
    const AttentionArgs &args = band.args;
    band.first_sequence = first;
    band.sequences = MIN(group_size(args), args.queries.count - first);
    spread(stream, band, OF_KEYS, args.k, Matrix{}, band.keys);
    spread(stream, band, OF_KEYS, args.v, Matrix{}, band.values);
    spread(stream, band, OF_TABLE, args.relative.table, Matrix{}, band.table);
}

static void score_band(Stream *stream, Band &band, int first)
{
    const AttentionArgs &args = band.args;
    band.first_query = first;
    spread(stream, band, OF_QUERIES, args.q, args.relative.content_bias, band.by_content);
    spread(stream, band, OF_QUERIES, args.q, args.relative.position_bias, band.by_position);
    spread(stream, band, OF_NEXT_QUERIES, args.q, args.relative.position_bias, band.by_next);
    multiply(stream, band, A_BT, band.by_content, band.keys, band.scores);
    multiply(stream, band, A_BT, band.by_position, band.table, band.by_distance);
    multiply(stream, band, A_BT, band.by_next, band.table, band.by_wrapped);
}

void plain_attention(Stream *stream, const AttentionArgs &args, Carver &workspace)
{
    Band band = band_for(args, workspace);
    for (int first = 0; workspace.start && first < args.queries.count; first += band.sequences) {
        start_group(stream, band, first);
        for (int query = 0; query < args.queries.longest; query += BAND_QUERIES) {
            score_band(stream, band, query);
            launch(stream, softmax_kernel, WarpTeam::grid(band.sheets() * band.scores.rows), band);
            multiply(stream, band, A_B, band.scores, band.values, band.outputs);
            collect(stream, band, OF_QUERIES, band.outputs, Gradient{args.y, false});
        }
    }
}

static void clear(Stream *stream, int sheets, Matrix pile)
{
    size_t bytes = (size_t)sheets * pile.rows * pile.stride * sizeof(float);
    stream_check(stream, "clearing memory", cudaMemsetAsync(pile.data, 0, bytes, stream->queue));
}

void plain_attention_backward(Stream *stream, const AttentionBackwardArgs &args,
                              const QueryParts &parts, Carver &workspace)
{
    const AttentionArgs &forward = args.forward;
    bool relative = is_relative(&forward);
    int size = head_size(forward);
    Band band = band_for(forward, workspace);
    band.dscores = take_pile(workspace, forward, band.scores.rows, band.scores.cols);
    Matrix dkeys = take_pile(workspace, forward, band.keys.rows, size);
    Matrix dvalues = take_pile(workspace, forward, band.keys.rows, size);
    Matrix dtable = take_pile(workspace, forward, band.table.rows, size);
    bool wraps = forward.relative.wraps; /* then a band adds to the first query of the next */
    if (wraps && workspace.start) {
        clear(stream, 1, parts.by_position);
    }
    /* Even without sequences, the table's gradient gets its zeros. */
    int end = workspace.start ? MAX(forward.queries.count, 1) : 0;
    for (int first = 0; first < end; first += group_size(forward)) {
        start_group(stream, band, first);
        for (Matrix pile : {dkeys, dvalues, dtable}) {
            clear(stream, band.sheets(), pile);
        }
        for (int query = 0; query < forward.queries.longest; query += BAND_QUERIES) {
            score_band(stream, band, query);
            spread(stream, band, OF_QUERIES, args.dy, Matrix{}, band.outputs);
            multiply(stream, band, A_BT, band.outputs, band.values, band.dscores);
            launch(stream, softmax_backward_kernel,
                   WarpTeam::grid(band.sheets() * band.scores.rows), band);
            multiply(stream, band, AT_B_ADDED, band.scores, band.outputs, dvalues);
            multiply(stream, band, AT_B_ADDED, band.dscores, band.by_content, dkeys);
            multiply(stream, band, AT_B_ADDED, band.by_distance, band.by_position, dtable);
            multiply(stream, band, AT_B_ADDED, band.by_wrapped, band.by_next, dtable);
            /* The queries' piles now take their gradients. */
            multiply(stream, band, A_B, band.dscores, band.keys, band.by_content);
            multiply(stream, band, A_B, band.by_distance, band.table, band.by_position);
            multiply(stream, band, A_B, band.by_wrapped, band.table, band.by_next);
            collect(stream, band, OF_QUERIES, band.by_content,
                    relative ? Gradient{parts.by_content, false} : args.dq);
            collect(stream, band, OF_QUERIES, band.by_position, Gradient{parts.by_position, wraps});
            collect(stream, band, OF_NEXT_QUERIES, band.by_next, Gradient{parts.by_position, true});
        }
        collect(stream, band, OF_KEYS, dkeys, args.dk);
        collect(stream, band, OF_KEYS, dvalues, args.dv);
        launch(stream, collect_table_kernel, over_packs(forward.heads * dtable.rows, size), band,
               dtable, Gradient{args.dtable.matrix, args.dtable.add || first > 0});
    }
}
