/* One run of one case on one back end. A case asks for its operands here and calls its kernel. Its
 * inputs depend only on its number, so two runs of it can be compared buffer by buffer.
 *
 * Every buffer has guard bytes before it, after it and between its rows. They read as NaN, and
 * must not change; nor may an input. Device memory is reached only through the back end. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/random.h"
#include "device/backend.h"

/* An element may be off by absolute + relative * |expected|. NaN and infinities must match. */
typedef struct Tolerance {
    double absolute;
    double relative;
    double narrow; /* above 0 where a kernel rounds to bf16 on the way: adds to `absolute` there */
} Tolerance;

#define BF16_EPSILON 0x1p-7

typedef struct Trial {
    Stream *stream;
    const Kernels *kernels;
    Random random;
    char title[128];
    /* For a back end in bf16, and for the trial that it is compared with: all inputs are numbers of
     * that type. The back end also gets most of its matrices in it. */
    bool narrow;

    const Backend *backend;
    char *slab;
    size_t used;
    Arena host;
    ARRAY(struct Guarded *) buffers;
} Trial;

/* False when the device has no memory for it. A trial then runs any number of cases in turn. */
bool trial_open(Trial *trial, const Backend *backend);
void trial_close(Trial *trial);

typedef void Case(Trial *trial, int number);

/* Runs a case and fetches all its buffers. */
void trial_run(Trial *trial, Case *run_case, int number);

/* False after saying what is first found wrong. Raises *worst to the largest error, as a share of
 * its tolerance. */
bool trial_agrees(const Trial *trial, const Trial *expected, double *worst, Error *error);
bool trial_identical(const Trial *trial, const Trial *other);

/* The rest is for cases. */

PRINTF_LIKE(2) void describe(Trial *trial, const char *format, ...);

/* Takes the next choice among `count` out of a case's number. */
int pick(int *number, int count);

/* For a sum of `terms` products of numbers below 1. */
Tolerance of_products(int terms);

/* Values are uniform between -spread and spread. Strides and alignments vary. */
Matrix input(Trial *trial, int rows, int cols, float spread);
/* The same, but the kernel may change it. */
Matrix updated(Trial *trial, const char *name, int rows, int cols, float spread, Tolerance within);
/* Starts as NaN. */
Matrix output(Trial *trial, const char *name, int rows, int cols, Tolerance within);
Gradient gradient(Trial *trial, const char *name, int rows, int cols, bool add, Tolerance within);

/* Reads and changes what a matrix holds before the kernel runs. */
float peek(const Trial *trial, Matrix matrix, int row, int col);
void poke(Trial *trial, Matrix matrix, int row, int col, float value);

/* An input with the given bytes. */
const void *constant(Trial *trial, const void *bytes, size_t size);

/* An output of `count` structs without padding, whose `fields` are letters: f for a float, d for a
 * double and i for an int32_t. It starts as `initial`, or as NaN if that is NULL. */
void *records(Trial *trial, const char *name, const char *fields, int count, const void *initial,
              Tolerance within);

/* Aligned as the pool's memory is, and never compared. */
void *workspace(Trial *trial, size_t size);

/* Sequences with random keys, each after `gap` unused rows. Sets *rows to the rows they need. */
Spans spans_of(Trial *trial, const int32_t *lengths, int count, int gap, int *rows);
