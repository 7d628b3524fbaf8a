/* A model's parameters. Declaring them makes the one table that drives allocation, initialisation,
 * freezing, import and export, under the names and shapes of the family's peer. */
#pragma once

#include "tensor/graph.h"

typedef enum Layout {
    LAYOUT_PLAIN,
    LAYOUT_CHANNELS_LAST, /* the peer's [out, in, taps...] is kept as [out, taps..., in] */
} Layout;

typedef enum Fill {
    FILL_NORMAL,  /* `scale` is the deviation; without one, the set's */
    FILL_UNIFORM, /* within `scale` of 0 */
    FILL_ZEROS,
    FILL_ONES,
    FILL_SINUSOIDS,   /* Whisper's: the sines, then the cosines */
    FILL_EMBEDDING,   /* normal, with a last row of zeros for padding */
    FILL_FORGET_GATE, /* an LSTM's bias: `scale` in the second quarter, and zeros elsewhere */
    FILL_POSITIVE,    /* uniform between 0 and `scale` */
} Fill;

enum { PARAMETER_MAX_RANK = 4 };

typedef struct ParameterSpec {
    int shape[PARAMETER_MAX_RANK]; /* the peer's; unused places are 0, as all of a scalar's are */
    Layout layout;
    int channels; /* the `in` of that layout, where the peer has flattened it with the taps */
    Fill fill;    /* when training from scratch */
    float scale;
    bool per_token;      /* its first axis runs over the vocabulary */
    bool no_decay;       /* exempt from weight decay */
    bool fixed;          /* never trained */
    bool statistic;      /* fixed, but a training pass moves it */
    bool linear;         /* the weight of a Linear that only linear ops and losses read */
    bool table;          /* only gather_rows reads it, or those as well */
    const float *values; /* optional, in place of the fill: in the peer's layout, and borrowed */
    const char *alias;   /* a tied weight's second name in files */
} ParameterSpec;

typedef enum Role { ROLE_TRAINED, ROLE_FROZEN, ROLE_STATISTIC, ROLE_COUNT } Role;

/* A block's parameters of one role, end to end, in as many equal shares as there are ranks. */
typedef struct Flat {
    size_t count;
    bool sharded; /* this rank owns one share; otherwise it owns all */
    float *own;
    float *whole; /* if sharded, only while it is gathered */
} Flat;

/* One layer's parameters. */
typedef struct Block {
    struct Parameters *set;
    int index;
    size_t first; /* of its parameters in the set's list */
    size_t count;
    bool trains;
    bool fresh;   /* it starts from its fills, whatever the model's file holds */
    bool passing; /* it is used only within block_run or after block_use, and once in a pass */
    Flat weights[ROLE_COUNT];
    /* Laid out like the trained weights. They exist only from the backward pass to the update. */
    float *gradients;
    float *own_gradients; /* if sharded: the sum over the ranks of this rank's share */
} Block;

/* LoRA (Hu et al., 2021): a frozen weight acts as if it were weight + scale * up down. */
typedef struct Adapter {
    Tensor *down; /* [rank, inputs] */
    Tensor *up;   /* [outputs, rank] */
    float scale;
} Adapter;

typedef struct Parameter {
    Tensor tensor; /* the handle that layers hold. A vector is one row */
    char *name;
    ParameterSpec spec;
    Block *block;
    Role role;
    size_t offset; /* in the block's weights of that role */
    bool reached;  /* by a backward pass since the gradients were dropped */
    DType saved_as;
    Adapter adapter; /* all zeros unless it has one */
    bool in_adapter; /* it is `down` or `up`, and so no tensor of the peer's */
} Parameter;

/* All zeros is an empty set. It must not move once it has a block. */
typedef struct Parameters {
    ARRAY(Parameter *) list;
    ARRAY(Block *) blocks;
    float deviation;
    int shards; /* set it to the number of ranks, before allocating, to split the set over them */

    /* Optional. With this a set is saved without being allocated, a parameter at a time. It gives
     * values in the peer's layout, which the caller frees; or NULL, and keeps the cause. */
    float *(*supply)(void *supplier, const Parameter *parameter);
    void *supplier;

    /* Once allocated: */
    Device *device;
    Ranks *ranks;
    struct Exchange *exchange; /* NULL without other ranks */
} Parameters;

void parameters_free(Parameters *set);

/* Starts a block, which the parameters declared next belong to. */
Block *block_declare(Parameters *set);
/* The same for a passing one. */
Block *layer_declare(Parameters *set);
PRINTF_LIKE(3)
Tensor *parameter_declare(Parameters *set, ParameterSpec spec, const char *name, ...);

/* Freezes the parameters whose names begin with `prefix`, in whole dot-separated parts; a leading
 * "model." may be left out. Returns how many there are. */
int parameters_freeze(Parameters *set, const char *prefix);

/* Freezes a linear weight, and declares its adapter after it in the list. That starts as no change.
 */
void parameter_adapt(Parameter *weight, int rank, float scale);
/* The names of those two, as PEFT has them. The caller frees it. */
char *adapter_name(const Parameter *weight, bool up);
/* Has a frozen parameter take no more memory than its f16 or bf16 file, if its readers allow it. */
void parameter_narrow(Parameter *parameter, DType dtype);

/* Makes room on the graph's device, after all declaring and freezing. */
void parameters_allocate(Parameters *set, Graph *g);
/* Undoes that. */
void parameters_release(Parameters *set);
/* Gives every parameter its fill, or only adapters and those of fresh blocks. */
void parameters_initialise(Parameters *set, uint64_t seed, bool only_fresh);

/* Running statistics do not count, and adapters only among the trained. */
size_t parameters_count(const Parameters *set, bool only_trained);

/* A run of a parameter's elements, in our layout; of their pairs, if it has been narrowed. */
typedef struct Portion {
    size_t first;
    size_t count;
    size_t offset; /* in a buffer laid out like the block's own weights of that role */
} Portion;

/* What this rank holds of a parameter, and so of its summed gradient and its moments. */
Portion parameter_own(const Parameter *parameter);
/* The part of that which is this rank's alone to measure and to save. */
Portion parameter_share(const Parameter *parameter);
/* How many elements a buffer laid out like the block's own weights has. */
size_t block_own_count(const Block *block, Role role);
/* The buffer of the gradients that an optimiser reads. */
float *block_own_gradients(const Block *block);
/* Points the block's tensors at its whole weights, or at nothing. */
void block_point_tensors(const Block *block);

/* Copies this rank's portion of a whole tensor, in the peer's layout, to its place in such a
 * buffer; or, if that is NULL, into the weights. */
void parameter_store(const Parameter *parameter, float *buffer, const float *values);

/* Copies any run of rows to the host, in the peer's layout, from device memory that is laid out
 * like the parameter: its data, its gradient or one of its moments. It is not narrowed. */
void parameter_download(Device *device, const Parameter *parameter, float *values, const void *from,
                        int rows);

/* For the tape: the place of a parameter's gradient, allocating its block's if need be. */
float *parameter_gradient_memory(Graph *g, Parameter *parameter);
/* Allocates those of a block, or those of every block that keeps them from pass to pass. */
void block_take_gradients(Block *block, Graph *g);
void parameters_take_gradients(Parameters *set, Graph *g);
void parameters_drop_gradients(Parameters *set);
