/* Cuts delimited text into records. Quotes that are valid CSV are CSV; any others are text, and
 * never join one row to the next. */
#pragma once

#include "base/strings.h"
#include "data/readers/lines.h"

typedef struct Dialect {
    char delimiter;
    bool literal_quotes; /* even a pair around a cell is text, unless it holds a doubled one */
    size_t width;        /* a row's cells, or 0 if that is not known */
} Dialect;

typedef struct Record {
    Strings cells;
    size_t lines;
    bool stray_quotes; /* it is no valid CSV, so it was cut at every delimiter */
} Record;

/* Replaces `record`, which starts as all zeros, with the one that begins `ahead` lines on. False
 * past the last line. */
bool record_peek(Lines *lines, size_t ahead, const Dialect *dialect, Record *record);
void record_free(Record *record);

/* Cuts at every delimiter, into an empty list. Cell MOST_COLUMNS takes all that is left. */
void cells_split(const char *line, char delimiter, Strings *cells);

/* Cuts white space from both ends, in place, with the no-break space that spreadsheets leave. */
char *cell_trim(char *text);

/* How many cells there are up to the last that is not blank. */
size_t cells_filled(const Strings *cells);
