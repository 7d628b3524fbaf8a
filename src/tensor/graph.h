/* The context that ops run in. It owns their tensors, and remembers what failed first, so that
 * layers need no checks: after an error ops still return tensors, but launch nothing. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/memory.h"
#include "comm/ranks.h"
#include "tensor/tensor.h"

enum { GRAPH_TOTALS = 26 };

typedef struct Graph {
    Device *device;
    Ranks *ranks; /* borrowed; those that share each training pass */

    bool training;        /* dropout is live */
    bool recording;       /* ops record their backward pass */
    bool recompute;       /* blocks keep only their inputs, and run again in the backward pass */
    bool replaying;       /* work is running a second time, as a block then does */
    bool used_batch_norm; /* with the statistics of its batch, since this was last cleared */
    bool idle;         /* this rank has no rows of the pass, and runs a stand-in to keep in step */
    uint64_t step_key; /* for draws that are made once a batch */
    uint32_t site;     /* numbers the dropouts; see block.c */

    double flops;   /* what graph_credit has counted since this was last cleared */
    double *totals; /* on the device: GRAPH_TOTALS running sums, such as a step's losses */

    ARRAY(Tensor *) tensors; /* all since the last reset */
    ARRAY(Tensor *) scoped;  /* those that an open scope holds, oldest first */
    ARRAY(struct Node *) tape;
    Arena arena;      /* host memory that lasts until the next reset */
    size_t host_peak; /* the most bytes that all these have held */

    bool failed;
    Error error;
} Graph;

/* The device must outlive the graph. */
Graph *graph_new(Device *device);
void graph_free(Graph *g);

/* Frees every tensor and forgets the tape. Parameters' gradients, totals and the error stay. */
void graph_reset(Graph *g);

PRINTF_LIKE(2) void graph_fail(Graph *g, const char *format, ...);
/* False, with the first error, if anything has failed. */
bool graph_check(const Graph *g, Error *error);

/* Fails the graph unless an op's operands fit together. */
#define REQUIRE(g, condition) \
    ((condition) ? (void)0 : graph_fail(g, "%s: operands break %s", __func__, #condition))

#define LAUNCH(g, kernel, args)                                                     \
    (launch_begin(g, __func__, #kernel)                                             \
         ? ((g)->device->backend.kernels.kernel((g)->device->backend.stream, args), \
            launch_end(g, IF_PRODUCT(args)))                                        \
         : (void)0)
#define IF_PRODUCT(args) \
    _Generic(args, GemmArgs * : (args), const GemmArgs * : (args), default : NULL)
bool launch_begin(Graph *g, const char *op, const char *kernel);
void launch_end(Graph *g, const GemmArgs *product);

/* Counts the last launch's useful operations: two for each multiply-add of a matrix product, of
 * attention or of a convolution, unless it only repeats one. Products count themselves. */
void graph_credit(Graph *g, double flops);

/* Whether to take part in a collective on the host. A rank that has failed takes part in no more,
 * and must end the others. */
bool graph_in_step(Graph *g);

/* Memory for pool_return. NULL if the graph has failed, as it does when the device is full. */
void *graph_take(Graph *g, size_t bytes);
void graph_zero(Graph *g, void *memory, size_t bytes);
/* Waits for the device. The host's bytes are zeroed if the graph has failed. */
void graph_download(Graph *g, void *to, const void *from, size_t bytes);

/* Reads the totals and sets them to zero. */
void graph_collect(Graph *g, double totals[GRAPH_TOTALS]);

/* An uninitialised f32 tensor that belongs to the innermost scope. */
Tensor *tensor_new(Graph *g, int rows, int cols);
/* The same in any type. */
Tensor *tensor_new_as(Graph *g, DType dtype, int rows, int cols);
/* The type of a branch's activations. An op's result has its input's type, but for those that begin
 * a branch, which give this one, and those that add a residual, which give f32. */
DType branch_type(const Graph *g);
/* Copies `count` of the host's rows into the tensor, from its row `first`. */
void tensor_write(Graph *g, Tensor *tensor, int first, int count, const float *values);

/* Zeros that outlast scopes and resets, for the state of a search or a stream. They have no
 * gradient. tensor_release accepts NULL. */
Tensor *tensor_hold(Graph *g, int rows, int cols);
void tensor_release(Graph *g, Tensor *tensor);

/* Device memory for the innermost scope, of any size. */
void *graph_scratch(Graph *g, size_t bytes);
/* A device copy of a small host table. It lasts as long as the tape does when that is recording,
 * and otherwise as long as the innermost scope. */
const void *graph_constant(Graph *g, const void *table, size_t bytes);
/* The same until the next reset, in any case. */
const void *graph_lasting_constant(Graph *g, const void *table, size_t bytes);

/* A tensor is freed when its scope has closed and no node of the tape is left to read it. */
typedef struct Scope {
    size_t start;
} Scope;

Scope scope_open(Graph *g);
/* Lets go of the scope's tensors, and hands `result`, which may be NULL, to the scope around it.
 * The scope can be used again, as in `x = scope_close(g, scope, layer(g, x))` in a loop. */
Tensor *scope_close(Graph *g, Scope scope, Tensor *result);

/* For the tape: frees the data of a tensor that nothing needs. */
void tensor_free_if_unused(Graph *g, Tensor *tensor);
