/* The scores of attention, and the copies into and out of its layout. */
#include "backends/cpu/kernels/attention_relative.h"

_Static_assert(TILE_KEYS % DRAWS_PER_COUNTER == 0, "a draw must not straddle two tiles");

enum { KEYS_AHEAD = 8 };

Matrix pack_biased(const Head *head, Matrix rows, Matrix bias, float *to)
{
    Matrix copy = pack(rows, to, whole_lines(rows.cols));
    for (int col = 0; col < copy.cols && bias.data; col += LANES) {
        Vector offset = load_some(row_of(bias, head->index) + col, copy.cols - col);
        for (int row = 0; row < copy.rows; row++) {
            store(row_of(copy, row) + col, load(row_of(copy, row) + col) + offset);
        }
    }
    return copy;
}

Matrix pack_queries(Matrix rows, float scale, float *to)
{
    pack_transposed(rows, to, TILE_QUERIES);
    Matrix packed = by_query(to, rows.cols, rows.rows);
    for (int row = 0; row < packed.rows; row++) {
        for (int col = 0; col < packed.cols; col += LANES) {
            store(row_of(packed, row) + col, load(row_of(packed, row) + col) * scale);
        }
    }
    return packed;
}

void unpack_queries(Matrix packed, Gradient rows)
{
    for (int col = 0; col < packed.rows; col += LANES) {
        Matrix band = window(packed, col, 0, LANES, packed.cols);
        for (int query = 0; query < rows.matrix.rows; query += LANES) {
            Vector columns[LANES];
            load_columns(band, query, columns);
            for (int i = 0; i < MIN(LANES, rows.matrix.rows - query); i++) {
                put_some(row_of(rows.matrix, query + i) + col, columns[i], band.rows, rows.add);
            }
        }
    }
}

static void hide_unseen_keys(const Head *head, Tile tile, Matrix scores)
{
    for (int col = 0; col < tile.queries; col += LANES) {
        int last = MIN(col + LANES, tile.queries) - 1;
        if (keys_seen(head, tile.query + last, 1).begin <= tile.key &&
            keys_seen(head, tile.query + col, 1).end >= tile.key + tile.keys) {
            continue;
        }
        Bits begins = {0};
        Bits counts = {0};
        for (int lane = 0; lane < LANES; lane++) {
            KeyRange seen = keys_seen(head, tile.query + MIN(col + lane, last), 1);
            begins[lane] = seen.begin;
            counts[lane] = seen.end - seen.begin;
        }
        /* These wrap round, so a key before the range is also far past it. */
        Bits places = splat_word(tile.key) - begins;
        for (int key = 0; key < tile.keys; key++, places += 1) {
            float *score = row_of(scores, key) + col;
            store(score, choose(places < counts, load(score), splat(-INFINITY)));
        }
    }
}

Matrix score_tile(const Head *head, Tile tile, Matrix keys, const PackedQueries *queries,
                  const Band *bands, float *scores, Lookahead *ahead)
{
    Matrix result = by_query(scores, tile.keys, tile.queries);
    multiply(&(Product){.a = keys, .b = queries->content, .c = result}, ahead);
    for (int term = 0; term < term_count(head->args); term++) {
        add_position_scores(&bands[term], queries->position[term], result, ahead);
    }
    hide_unseen_keys(head, tile, result);
    return result;
}

INLINE float dot(const float *a, const float *b, int count)
{
    Vector sum = splat(0);
    for (int i = 0; i < count; i += LANES) {
        sum = multiply_add(load_some(a + i, count - i), load_some(b + i, count - i), sum);
    }
    return sum_of_lanes(sum);
}

void score_lone_query(const Head *first, int key, Matrix scores)
{
    const AttentionArgs *args = first->args;
    const float *query = lone_row(first, args->q);
    Matrix keys = lone_key_rows(first, args->k, key, scores);
    int size = first->size;
    int group = heads_per_group(args);
    float scale = args->scale * LOG2_E;
    for (int row = 0; row < keys.rows; row++) {
        prefetch_block(window(keys, row + KEYS_AHEAD, 0, 1, keys.cols));
        const float *k = row_of(keys, row);
        for (int head = 0; head < scores.rows; k += size) {
            for (int end = head + group; head < end; head++) {
                row_of(scores, head)[row] = dot(query + (ptrdiff_t)head * size, k, size) * scale;
            }
        }
    }
}

void dropout_tile(const Head *head, Tile tile, float *factors)
{
    const AttentionArgs *args = head->args;
    Dropper dropper = dropper_for(args->dropout, &args->queries, head->sequence, head->index);
    Matrix result = by_query(factors, tile.keys, tile.queries);
    for (int key = 0; key < tile.keys; key += DRAWS_PER_COUNTER) {
        Bits group = splat_word((tile.key + key) / DRAWS_PER_COUNTER);
        for (int query = 0; query < tile.queries; query += LANES) {
            Bits words[4];
            dropper_draw(&dropper, group, lane_numbers() + (tile.query + query), words);
            UNROLLED
            for (int i = 0; i < DRAWS_PER_COUNTER; i++) {
                Bits draws = i % 2 == 0 ? words[i / 2] & 0xFFFF : words[i / 2] >> 16;
                store(row_of(result, key + i) + query, dropper_factors(&dropper, draws));
            }
        }
    }
}
