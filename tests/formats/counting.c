#include "counting.h"

#include "support/support.h"

bool read_and_close(TensorFile *file, size_t counting, Error *error)
{
    bool ok = file;
    for (size_t i = 0; ok && i < tensor_file_count(file); i++) {
        const StoredTensor *tensor = tensor_file_at(file, i);
        size_t count = shape_elements(&tensor->shape);
        AUTO_FREE float *values = allocate(count, sizeof *values);
        ok = tensor_file_read(file, tensor, values, error);
        for (size_t j = 0; ok && counting && j < count; j++) {
            assert_near(values[j], j, 0);
        }
    }
    assert_true(!ok || !counting || tensor_file_count(file) == counting);
    tensor_file_close(file);
    return ok;
}
