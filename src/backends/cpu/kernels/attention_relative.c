#include "backends/cpu/kernels/attention_relative.h"

#include <string.h>

/* A band is a parallelogram, and is multiplied in rectangles that cover it closely. */
enum {
    STRIP_QUERIES = 2 * LANES,
    STRIP_DIAGONALS = 2 * TILE_ROWS,
};

/* The row of the table in which a query meets its own key. */
static int own_row(const Head *head)
{
    return head->args->relative.wraps ? head->keys - 1 : head->args->relative.most;
}

static Band band_of(const Head *head, Tile tile, int term, float **space)
{
    const RelativeTerms *terms = &head->args->relative;
    bool wrapped = term == WRAPPED_TERM;
    int queries = MIN(tile.queries, head->queries - wrapped - tile.query);
    int corner = (wrapped ? -2 : own_row(head)) - (position_of(head, tile.query) - tile.key);
    int begin = MAX(corner - (queries - 1), 0);
    int end = MIN(corner + tile.keys, terms->wraps ? head->keys : terms->table.rows);
    if (end <= begin) {
        return (Band){0};
    }
    Matrix rows = window(terms->table, begin, head->index * head->size, end - begin, head->size);
    int width = whole_lines(head->size);
    Band band = {.corner = corner - begin, .sum_row = begin - own_row(head) + head->keys - 1};
    band.products = by_query(carve(space, (size_t)rows.rows * TILE_QUERIES), rows.rows, queries);
    band.table = pack(rows, carve(space, (size_t)rows.rows * width), width);
    return band;
}

void find_bands(const Head *head, Tile tile, float *space, Band *bands)
{
    for (int term = 0; term < term_count(head->args); term++) {
        bands[term] = band_of(head, tile, term, &space);
    }
}

/* The rows of a band's table and products that a strip of queries from `col` needs. */
typedef struct Strip {
    Matrix table;
    Matrix products;
} Strip;

static Strip strip_at(const Band *band, int col, int keys)
{
    int cols = MIN(STRIP_QUERIES, band->products.cols - col);
    int begin = MAX(band->corner - (col + cols - 1), 0);
    int rows = MAX(band->corner - col + keys - begin, 0);
    return (Strip){window(band->table, begin, 0, rows, band->table.cols),
                   window(band->products, begin, col, rows, cols)};
}

/* Fills `column` from `count` rows of a matrix, with zeros above and below it. */
INLINE void load_column(Matrix from, int row, int col, int count, Vector *column)
{
    for (int i = 0; i < count; i++, row++) {
        column[i] = row >= 0 && row < from.rows ? load(row_of(from, row) + col) : splat(0);
    }
}

/* Moves each lane up by its number of `places`, which is below LANES, one binary digit at a time.
 * It makes `count` vectors out of count + LANES - 1. */
INLINE void slide_lanes(Vector *column, int count, Bits places)
{
    UNROLLED
    for (int step = LANES / 2; step > 0; step /= 2) {
        for (int i = 0; i < count + step - 1; i++) {
            column[i] = choose((places & step) != 0, column[i + step], column[i]);
        }
    }
}

void add_position_scores(const Band *band, Matrix packed_queries, Matrix scores, Lookahead *ahead)
{
    for (int col = 0; col < band->products.cols; col += STRIP_QUERIES) {
        Strip strip = strip_at(band, col, scores.rows);
        Matrix queries = window(packed_queries, 0, col, packed_queries.rows, STRIP_QUERIES);
        multiply(&(Product){.a = strip.table, .b = queries, .c = strip.products}, ahead);
    }
    for (int col = 0; col < band->products.cols; col += LANES) {
        Vector column[TILE_KEYS + LANES];
        int top = band->corner - (col + LANES - 1);
        load_column(band->products, top, col, scores.rows + LANES - 1, column);
        slide_lanes(column, scores.rows, LANES - 1 - lane_numbers());
        for (int key = 0; key < scores.rows; key++) {
            store(row_of(scores, key) + col, load(row_of(scores, key) + col) + column[key]);
        }
    }
}

/* Lays a tile out as a band, with zeros around it. */
static void spread_over_band(const Band *band, Matrix tile)
{
    int count = tile.rows + LANES - 1;
    for (int col = 0; col < band->products.cols; col += LANES) {
        Vector column[TILE_KEYS + 2 * LANES];
        load_column(tile, 1 - LANES, col, count + LANES - 1, column);
        slide_lanes(column, count, lane_numbers());
        int top = band->corner - (col + LANES - 1);
        for (int row = 0; row < band->products.rows; row++) {
            bool inside = row >= top && row < top + count;
            store(row_of(band->products, row) + col, inside ? column[row - top] : splat(0));
        }
    }
}

void differentiate_position_scores(const Band *band, Matrix dscores,
                                   const PositionGradients *gradients, Lookahead *ahead)
{
    Matrix q = gradients->q;
    spread_over_band(band, dscores);
    for (int col = 0; col < band->products.cols; col += STRIP_QUERIES) {
        Strip strip = strip_at(band, col, dscores.rows);
        Matrix dq = window(gradients->dq, 0, col, q.cols, strip.products.cols);
        multiply(&(Product){strip.table, true, strip.products, dq, .add = true}, ahead);
    }
    for (int row = 0; row < band->products.rows; row += STRIP_DIAGONALS) {
        int rows = MIN(STRIP_DIAGONALS, band->products.rows - row);
        int first = MAX(band->corner - (row + rows - 1), 0);
        int queries = band->corner - row + dscores.rows - first;
        Product product = {.a = window(band->products, row, first, rows, queries),
                           .b = window(q, first, 0, queries, q.cols),
                           .c = window(gradients->dtable, band->sum_row + row, 0, rows, q.cols),
                           .add = true};
        multiply(&product, ahead);
    }
}

void merge_query_gradients(Matrix by_content, Matrix by_position, const TermSums *sums)
{
    for (int row = 0; row < by_content.rows; row++) {
        Vector content_sum = splat(0);
        Vector position_sum = splat(0);
        for (int col = 0; col < by_content.cols; col += LANES) {
            Vector content = load(row_of(by_content, row) + col);
            Vector position = load(row_of(by_position, row) + col);
            content_sum += content;
            position_sum += position;
            store(row_of(by_content, row) + col, content + position);
        }
        sums->content_bias[row] += sum_of_lanes(content_sum);
        sums->position_bias[row] += sum_of_lanes(position_sum);
    }
}

void sum_wrapped_gradients(Matrix by_position, const TermSums *sums)
{
    for (int row = 0; row < by_position.rows; row++) {
        Vector sum = splat(0);
        for (int col = 0; col < by_position.cols; col += LANES) {
            sum += load(row_of(by_position, row) + col);
        }
        sums->position_bias[row] += sum_of_lanes(sum);
    }
}

/* The sums from this head's first column, `cols` wide. */
static TermSums term_sums_of(const Head *head, Matrix all, int cols)
{
    const AttentionArgs *args = head->args;
    int sequence = head->sequence;
    int first = args->queries.starts[sequence] + args->keys.starts[sequence] + BIAS_ROWS * sequence;
    int col = head->index * head->size;
    int ahead = args->relative.wraps ? 0 : head->queries - 1;
    int distances = head->queries > 0 ? head->keys + ahead : 0;
    return (TermSums){row_of(all, first) + col, row_of(all, first + 1) + col,
                      window(all, first + BIAS_ROWS, col, distances, cols)};
}

TermSums start_term_sums(const Head *head, Matrix all)
{
    TermSums sums = term_sums_of(head, all, head->size);
    size_t bytes = head->size * sizeof(float);
    memset(sums.content_bias, 0, bytes);
    memset(sums.position_bias, 0, bytes);
    const RelativeTerms *terms = &head->args->relative;
    int first = head->keys - 1 - own_row(head);
    for (int row = MAX(first, 0); row < MIN(first + terms->table.rows, sums.table.rows); row++) {
        memset(row_of(sums.table, row), 0, bytes);
    }
    return sums;
}

typedef struct Totals {
    const AttentionBackwardArgs *args;
    Matrix all;
} Totals;

static void clear_row(Gradient gradient, int row)
{
    if (gradient.matrix.data && !gradient.add) {
        memset(row_of(gradient.matrix, row), 0, gradient.matrix.cols * sizeof(float));
    }
}

static void add_to_row(Gradient gradient, int row, const float *values)
{
    Matrix to = gradient.matrix;
    for (int col = 0; col < to.cols && to.data; col += LANES) {
        put_some(row_of(to, row) + col, load_some(values + col, to.cols - col), to.cols - col,
                 true);
    }
}

static void add_up_table(const void *context, int begin, int end)
{
    const Totals *totals = context;
    const AttentionArgs *args = &totals->args->forward;
    for (int row = begin; row < end; row++) {
        clear_row(totals->args->dtable, row);
        for (int sequence = 0; sequence < args->queries.count; sequence++) {
            Head head = head_at(args, sequence, 0);
            Matrix table = term_sums_of(&head, totals->all, args->q.cols).table;
            int sum_row = row + head.keys - 1 - own_row(&head);
            if (sum_row >= 0 && sum_row < table.rows) {
                add_to_row(totals->args->dtable, row, row_of(table, sum_row));
            }
        }
    }
}

static void add_up_biases(const void *context, int begin, int end)
{
    const Totals *totals = context;
    const AttentionBackwardArgs *args = totals->args;
    for (int index = begin; index < end; index++) {
        clear_row(args->dcontent_bias, index);
        clear_row(args->dposition_bias, index);
        for (int sequence = 0; sequence < args->forward.queries.count; sequence++) {
            Head head = head_at(&args->forward, sequence, index);
            TermSums sums = term_sums_of(&head, totals->all, head.size);
            add_to_row(args->dcontent_bias, index, sums.content_bias);
            add_to_row(args->dposition_bias, index, sums.position_bias);
        }
    }
}

void add_up_term_sums(Stream *stream, const AttentionBackwardArgs *args, Matrix all)
{
    const AttentionArgs *forward = &args->forward;
    Totals totals = {args, all};
    double cycles = (double)forward->queries.count * forward->q.cols / LANES;
    run_ranges(stream, args->dtable.matrix.rows, cycles, add_up_table, &totals);
    run_ranges(stream, forward->heads, 2 * cycles / forward->heads, add_up_biases, &totals);
}
