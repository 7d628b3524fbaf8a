/* The files of torch.save. Their tensors are read through tensor_file.h. */
#pragma once

#include "formats/pickle.h"
#include "formats/safetensors.h"
#include "formats/zip.h"

/* Whether the bytes start as the zip form does, or the form from before torch 1.6. */
bool torch_recognises(Extent file);

/* The object that was saved, which lives in the arena. Errors do not name the path. */
const Pickle *torch_read_object(Extent file, Arena *arena, Error *error);

/* The class of torch's that stores this type: "FloatStorage". */
const char *torch_storage_name(DType dtype);

/* A state dict, ready to be written in the zip form. All zeros is empty. */
typedef struct TorchWriter {
    Buffer pickle;
    ZipMembers members;
    Arena names;
    ARRAY(size_t) stored; /* the tensors that have a storage of their own, as tied ones do not */
    uint64_t size;        /* of all that torch_write will write */
} TorchWriter;

/* Free the writer even after a failure. */
bool torch_writer_prepare(TorchWriter *writer, const StoredTensor *tensors, size_t count,
                          Error *error);
void torch_writer_free(TorchWriter *writer);

/* Never seeks. `write` gives each tensor's elements in its own type; too few or too many is an
 * error. torch.load accepts the result with weights_only=True and with mmap=True. */
bool torch_write(TorchWriter *writer, Output *output, TensorValues *write, void *context,
                 Error *error);
