/* D[i][j] is the distance between the first i symbols of the reference and the first j of the
 * hypothesis. Neighbours differ by at most one, so 64 rows of a column fit in two words, and a
 * column follows from the last in a few operations (Myers, 1999; Hyyrö, 2003). A large table
 * is cut where a best path crosses its middle column (Hirschberg, 1975). */
#include "text/edit_distance.h"

#include <string.h>

/* Where cutting starts. These decide between equally short alignments, so they are rapidfuzz's. */
enum { CUT_CELLS = 4 << 20, CUT_ROWS = 65, CUT_COLUMNS = 10 };

enum { STRIP = 256 }; /* columns that are in memory together */

typedef struct Sequence {
    const int32_t *symbols;
    ptrdiff_t length;
    ptrdiff_t step; /* -1 reads backwards */
} Sequence;

/* Bit i says that D[i + 1][j] is one more, or one less, than D[i][j]. */
typedef struct Slopes {
    uint64_t rises;
    uint64_t falls;
} Slopes;

typedef struct Aligner {
    Edits *edits;
    EditScript *script; /* may be NULL */
    uint64_t *rows_of;  /* for each symbol, its rows in the block in hand; zero between blocks */
} Aligner;

/* Edits are taken from the last to the first. */
static void take(const Aligner *aligner, Edit edit, ptrdiff_t count)
{
    aligner->edits->substitutions += edit == EDIT_SUBSTITUTION ? count : 0;
    aligner->edits->deletions += edit == EDIT_DELETION ? count : 0;
    aligner->edits->insertions += edit == EDIT_INSERTION ? count : 0;
    for (ptrdiff_t i = 0; aligner->script && i < count; i++) {
        array_push(aligner->script, edit);
    }
}

static int32_t symbol(Sequence sequence, ptrdiff_t index)
{
    return sequence.symbols[index * sequence.step];
}

static Sequence part(Sequence sequence, ptrdiff_t start, ptrdiff_t end)
{
    return (Sequence){sequence.symbols + start, end - start, 1};
}

static Sequence reversed(Sequence sequence)
{
    return (Sequence){sequence.symbols + sequence.length - 1, sequence.length, -1};
}

static int slope(const Slopes *column, ptrdiff_t row)
{
    Slopes block = column[row / 64];
    return (int)(block.rises >> row % 64 & 1) - (int)(block.falls >> row % 64 & 1);
}

/* Moves a block one column on. `carry` brings the change along the row above the block, and takes
 * away the change along its last row. */
static Slopes advance(Slopes down, uint64_t matches, int8_t *carry)
{
    uint64_t rise_above = *carry > 0;
    uint64_t fall_above = *carry < 0;
    matches |= fall_above;
    uint64_t level = (((matches & down.rises) + down.rises) ^ down.rises) | matches | down.falls;
    Slopes across = {down.falls | ~(level | down.rises), level & down.rises};
    *carry = (int8_t)((int)(across.rises >> 63) - (int)(across.falls >> 63));
    across = (Slopes){across.rises << 1 | rise_above, across.falls << 1 | fall_above};
    return (Slopes){across.falls | ~(level | across.rises), across.rises & level};
}

/* Takes a column over the symbols of `hypothesis`, in place. Unless `table` is NULL, it receives
 * each column on the way. */
static void sweep(const Aligner *aligner, Sequence reference, Sequence hypothesis, Slopes *column,
                  Slopes *table)
{
    ptrdiff_t blocks = CEIL_DIV(reference.length, 64);
    AUTO_FREE int8_t *carries = allocate(hypothesis.length, sizeof *carries);
    memset(carries, 1, hypothesis.length);
    for (ptrdiff_t block = 0; block < blocks; block++) {
        ptrdiff_t end = MIN(64 * (block + 1), reference.length);
        for (ptrdiff_t i = 64 * block; i < end; i++) {
            aligner->rows_of[symbol(reference, i)] |= UINT64_C(1) << i % 64;
        }
        Slopes slopes = column[block];
        for (ptrdiff_t j = 0; j < hypothesis.length; j++) {
            slopes = advance(slopes, aligner->rows_of[symbol(hypothesis, j)], &carries[j]);
            if (table) {
                table[j * blocks + block] = slopes;
            }
        }
        column[block] = slopes;
        for (ptrdiff_t i = 64 * block; i < end; i++) {
            aligner->rows_of[symbol(reference, i)] = 0;
        }
    }
}

/* Room for `count` columns, of which the first is column 0. The caller frees it. */
static Slopes *new_columns(Sequence reference, ptrdiff_t count)
{
    ptrdiff_t blocks = CEIL_DIV(reference.length, 64);
    Slopes *columns = allocate(count * blocks, sizeof *columns);
    for (ptrdiff_t block = 0; block < blocks; block++) {
        columns[block].rises = UINT64_MAX;
    }
    return columns;
}

/* Walks back from the far corner, preferring a deletion and then an insertion. Only the first
 * column of each strip is kept; the rest are made again when the walk gets there. */
static void trace(const Aligner *aligner, Sequence reference, Sequence hypothesis)
{
    ptrdiff_t blocks = CEIL_DIV(reference.length, 64);
    ptrdiff_t strips = CEIL_DIV(hypothesis.length, STRIP);
    AUTO_FREE Slopes *firsts = new_columns(reference, strips);
    for (ptrdiff_t strip = 1; strip < strips; strip++) {
        Slopes *column = &firsts[strip * blocks];
        memcpy(column, column - blocks, blocks * sizeof *column);
        sweep(aligner, reference, part(hypothesis, (strip - 1) * STRIP, strip * STRIP), column,
              NULL);
    }
    AUTO_FREE Slopes *table = new_columns(reference, 1 + MIN(hypothesis.length, STRIP));
    ptrdiff_t i = reference.length;
    ptrdiff_t j = hypothesis.length;
    for (ptrdiff_t strip = strips - 1; strip >= 0 && i > 0; strip--) {
        ptrdiff_t start = strip * STRIP;
        memcpy(table, &firsts[strip * blocks], blocks * sizeof *table);
        sweep(aligner, reference, part(hypothesis, start, j), &firsts[strip * blocks],
              table + blocks);
        while (i > 0 && j > start) {
            const Slopes *column = &table[(j - start) * blocks];
            if (slope(column, i - 1) > 0) {
                take(aligner, EDIT_DELETION, 1);
                i--;
            } else if (slope(column - blocks, i - 1) < 0) {
                take(aligner, EDIT_INSERTION, 1);
                j--;
            } else {
                i--;
                j--;
                bool same = symbol(reference, i) == symbol(hypothesis, j);
                take(aligner, same ? EDIT_NONE : EDIT_SUBSTITUTION, 1);
            }
        }
    }
    take(aligner, EDIT_DELETION, i);
    take(aligner, EDIT_INSERTION, j);
}

typedef struct Cut {
    ptrdiff_t row;
    ptrdiff_t before; /* the distances on either side */
    ptrdiff_t after;
} Cut;

/* The first row at which a best path passes from the hypothesis' `head` to its `tail`. */
static Cut find_cut(const Aligner *aligner, Sequence reference, Sequence head, Sequence tail)
{
    AUTO_FREE Slopes *forward = new_columns(reference, 1);
    AUTO_FREE Slopes *backward = new_columns(reference, 1);
    sweep(aligner, reference, head, forward, NULL);
    sweep(aligner, reversed(reference), reversed(tail), backward, NULL);
    Cut cut = {.before = head.length, .after = tail.length};
    for (ptrdiff_t i = 0; i < reference.length; i++) {
        cut.after += slope(backward, i);
    }
    Cut best = cut;
    while (cut.row < reference.length) {
        cut.before += slope(forward, cut.row);
        cut.row++;
        cut.after -= slope(backward, reference.length - cut.row);
        if (cut.before + cut.after < best.before + best.after) {
            best = cut;
        }
    }
    return best;
}

/* The distance is known to be at most `bound`. */
static void align(const Aligner *aligner, Sequence reference, Sequence hypothesis, ptrdiff_t bound)
{
    ptrdiff_t common_start = 0;
    while (reference.length > 0 && hypothesis.length > 0 &&
           symbol(reference, 0) == symbol(hypothesis, 0)) {
        reference = part(reference, 1, reference.length);
        hypothesis = part(hypothesis, 1, hypothesis.length);
        common_start++;
    }
    while (reference.length > 0 && hypothesis.length > 0 &&
           symbol(reference, reference.length - 1) == symbol(hypothesis, hypothesis.length - 1)) {
        reference.length--;
        hypothesis.length--;
        take(aligner, EDIT_NONE, 1);
    }
    ptrdiff_t band = MIN(reference.length, 2 * bound + 1);
    if (reference.length == 0 || hypothesis.length == 0) {
        take(aligner, EDIT_DELETION, reference.length);
        take(aligner, EDIT_INSERTION, hypothesis.length);
    } else if (band * hypothesis.length < CUT_CELLS || reference.length < CUT_ROWS ||
               hypothesis.length < CUT_COLUMNS) {
        trace(aligner, reference, hypothesis);
    } else {
        Sequence head = part(hypothesis, 0, hypothesis.length / 2);
        Sequence tail = part(hypothesis, head.length, hypothesis.length);
        Cut cut = find_cut(aligner, reference, head, tail);
        align(aligner, part(reference, cut.row, reference.length), tail, cut.after);
        align(aligner, part(reference, 0, cut.row), head, cut.before);
    }
    take(aligner, EDIT_NONE, common_start);
}

static void align_whole(Aligner aligner, const Tokens *reference, const Tokens *hypothesis,
                        size_t alphabet)
{
    AUTO_FREE uint64_t *rows_of = allocate(alphabet, sizeof *rows_of);
    aligner.rows_of = rows_of;
    align(&aligner, (Sequence){reference->items, (ptrdiff_t)reference->count, 1},
          (Sequence){hypothesis->items, (ptrdiff_t)hypothesis->count, 1},
          (ptrdiff_t)MAX(reference->count, hypothesis->count));
}

void edits_add(Edits *edits, const Tokens *reference, const Tokens *hypothesis, size_t alphabet)
{
    edits->length += (int64_t)reference->count;
    align_whole((Aligner){edits}, reference, hypothesis, alphabet);
}

void edits_list(EditScript *script, const Tokens *reference, const Tokens *hypothesis,
                size_t alphabet)
{
    size_t first = script->count;
    align_whole((Aligner){&(Edits){0}, script}, reference, hypothesis, alphabet);
    for (size_t end = script->count; first + 1 < end; first++, end--) {
        Edit last = script->items[end - 1];
        script->items[end - 1] = script->items[first];
        script->items[first] = last;
    }
}
