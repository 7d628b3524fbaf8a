/* Parameters to and from tensor files, under the peer's names and layouts. */
#pragma once

#include "base/files.h"
#include "models/model.h"

/* Fails if the model's file lacks a parameter, has one in another shape, or has a tensor that is
 * none of them. */
bool weights_check(const Model *model, Error *error);
/* The values that the model's files give a parameter, with any changes, in the peer's layout. It
 * need not be allocated. The caller frees them. */
float *weights_fetch(const Model *model, const Parameter *parameter, Error *error);
/* Into parameters that are allocated, but for those of fresh blocks. */
bool weights_load(Model *model, Error *error);

/* Has each parameter saved in the type that the model's file has it in, and not as f32. */
void weights_keep_types(Model *model);
/* The type that all parameters are saved in, or f32 if they differ. */
DType weights_saved_type(const Model *model);

/* As safetensors, without the companions. */
bool weights_save(const Model *model, const char *path, Error *error);
/* Only those that train, adapters included, as f32. */
bool weights_save_trained(const Parameters *parameters, const char *path, Error *error);
/* As torch.save writes a state dict, with the companions. It appears whole or not at all. */
bool weights_save_for_torch(const Model *model, const char *path, Error *error);

/* Adds a companion with the file's values, or with zeros if the model has no file. They are
 * borrowed, and NULL after a failure. */
void *weights_add_companion(Model *model, const char *name, Shape shape, DType dtype, Error *error);
/* Adds each batch norm's count of its training passes. Nothing reads it, but PyTorch requires it.
 */
bool weights_add_counters(Model *model, Error *error);
/* Adds another name for a parameter. */
void weights_add_twin(Model *model, const char *name, const Parameter *parameter);

/* The peer's parameters, their companions and their aliases, for a format's writer. */
typedef struct ModelTensors {
    const Model *model;
    StoredTensor *list; /* the caller frees it */
    size_t count;
    size_t parameter_count; /* they come first */
} ModelTensors;

ModelTensors weights_list(const Model *model);
/* Takes a ModelTensors; the type suits TensorValues. */
void weights_write(void *tensors, size_t index, Output *output);

/* The rest also serves what has a parameter's shape, such as one of its moments. */

Shape weights_shape(const Parameter *parameter);
/* Fails too if `stored` is NULL. */
bool weights_check_shape(const StoredTensor *stored, const char *name, Shape expected,
                         Error *error);
/* Fails on NaN or infinity. The caller frees the values. */
float *weights_read(const TensorFile *file, const StoredTensor *stored, Error *error);
/* From device memory, as f32 in the peer's layout. */
void weights_write_values(const Parameter *parameter, const float *from, Output *output);
