/* Inside a TensorFile: where each tensor's bytes lie. A format's parser fills this table, and
 * tensor_entry.c reads through it. Only this folder includes this header. */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"
#include "formats/extent.h"
#include "formats/tensor_file.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensor files are little-endian");

enum { MAX_TENSORS = 1 << 18 }; /* in one file */

/* A pickle can repeat a long name at the cost of two bytes. */
enum { MAX_NAME_BYTES = 512 };

/* Elements that one tensor views, or several. */
typedef struct TensorStorage {
    Extent bytes;
    uint32_t checksum;
    atomic_bool unverified; /* it has a checksum, which no read has yet compared */
} TensorStorage;

typedef struct TensorEntry {
    StoredTensor tensor;
    const char *path;
    TensorStorage *storage;
    int64_t first; /* this and the rest count elements of the storage */
    int64_t span;  /* from the first to the last */
    bool strided;  /* if not, the elements lie in row-major order, and `strides` is not used */
    int64_t strides[SHAPE_MAX_RANK];

    bool in_pieces; /* then it has these, which fill it, and no storage */
    const struct TensorPiece *pieces;
} TensorEntry;

/* A box within a tensor. Its file is opened for each read, so its storage's descriptor is stale. */
typedef struct TensorPiece {
    TensorEntry part;
    Shape corner; /* the index of its first element */
    const struct TensorPiece *next;
} TensorPiece;

typedef struct TensorTable {
    Arena arena; /* the names and the storages */
    ARRAY(TensorEntry) entries;
} TensorTable;

/* Gives the elements in row-major order, as f32 or in their own type. No error from this header's
 * functions names the path, except tensor_file_open_within's and those about a piece's file. */
bool tensor_entry_read(const TensorEntry *entry, bool as_f32, void *values, Error *error);

/* Adds a safetensors file's tensors, having checked that they fill it exactly. */
bool safetensors_scan(const char *path, Extent file, TensorTable *table, Error *error);

/* Adds the tensors of a state dict, or of a checkpoint that holds one as "state_dict". */
bool torch_scan(const char *path, Extent file, TensorTable *table, Error *error);

/* Fills in the entry, but for its name and path, from a saved tensor. It is not added. */
bool torch_scan_one(Extent file, TensorTable *table, TensorEntry *entry, Error *error);

/* Adds the model's tensors of a distributed checkpoint, and appends the files that hold them. */
bool dcp_scan(const char *path, Extent metadata, TensorTable *table, Strings *paths, Error *error);

/* Opens weights that are part of the file `path`. It keeps a descriptor of its own. */
TensorFile *tensor_file_open_within(const char *path, Extent weights, Error *error);
