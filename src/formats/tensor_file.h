/* Named tensors on disk. Reading takes one tensor at a time, so a file is never all in memory. */
#pragma once

#include <stdint.h>

#include "base/dtype.h"
#include "base/strings.h"

enum { SHAPE_MAX_RANK = 6 };

typedef struct Shape {
    int rank;
    int64_t sizes[SHAPE_MAX_RANK];
} Shape;

size_t shape_elements(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);
/* "[384, 80, 3]". The caller frees it. */
char *shape_text(const Shape *shape);

typedef struct StoredTensor {
    const char *name;
    Shape shape;
    DType dtype;
    const struct StoredTensor *tied_to; /* for writers: an earlier one of the list, or NULL */
} StoredTensor;

typedef struct TensorFile TensorFile;

#define DCP_METADATA ".metadata"

/* Opens a safetensors file, a file of torch.save, or the index (*.index.json) of a sharded set of
 * either. Of a checkpoint it gives the "state_dict", the "model_state_dict" or the
 * "model". It also opens the .metadata of torch's distributed checkpoint, and gives its "model".
 * Every header is checked against its file's size here, so a cut file fails now; torch's
 * checksums are compared when a tensor is read. */
TensorFile *tensor_file_open(const char *path, Error *error);
void tensor_file_close(TensorFile *file);

/* Gives each tensor the name that `rename` allocates for it, or hides it if that is NULL. Two of
 * one name are an error. */
bool tensor_file_rename(TensorFile *file, char *(*rename)(const char *name), Error *error);

/* Tensors are in the order of their names. */
size_t tensor_file_count(const TensorFile *file);
const StoredTensor *tensor_file_at(const TensorFile *file, size_t index);
/* NULL if there is none. */
const StoredTensor *tensor_file_find(const TensorFile *file, const char *name);

/* The files that hold the tensors: one, or the shards in an order that their contents fix. */
const Strings *tensor_file_paths(const TensorFile *file);

/* Converts all of the tensor's elements to f32, in row-major order. */
bool tensor_file_read(const TensorFile *file, const StoredTensor *tensor, float *values,
                      Error *error);
/* The same without conversion: the elements in the tensor's own type. */
bool tensor_file_read_raw(const TensorFile *file, const StoredTensor *tensor, void *bytes,
                          Error *error);
