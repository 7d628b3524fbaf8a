/* Writing safetensors files. They are read through tensor_file.h. */
#pragma once

#include "base/files.h"
#include "formats/tensor_file.h"

/* Writes all elements of the `index`th tensor, in as many pieces as it likes. */
typedef void TensorValues(void *context, size_t index, Output *output);

/* Writes f32, f16 or bf16 tensors atomically, with the metadata that transformers expects. The same
 * tensors give the same bytes. */
bool safetensors_write(const char *path, const StoredTensor *tensors, size_t count,
                       TensorValues *write, void *context, Error *error);
