#include "models/changes.h"

#include <math.h>

#include "base/path.h"
#include "models/weights.h"

enum { RUN = 32 }; /* columns whose sums stay in registers */

bool changes_in_folder(const char *folder)
{
    return folder_has(folder, CHANGES_DESCRIPTION) && folder_has(folder, CHANGES_BASE);
}

static bool has_tensor(const Changes *changes, const char *name)
{
    return changes->tensors && tensor_file_find(changes->tensors, name);
}

bool changes_adapt(const Changes *changes, const Parameter *parameter)
{
    if (!parameter->spec.linear) {
        return false;
    }
    AUTO_FREE char *down = adapter_name(parameter, false);
    AUTO_FREE char *up = adapter_name(parameter, true);
    return has_tensor(changes, down) && has_tensor(changes, up);
}

bool changes_replace(const Changes *changes, const Parameter *parameter)
{
    return has_tensor(changes, parameter->name);
}

static bool read_description(Changes *changes, const char *folder, Error *error)
{
    AUTO_FREE char *path = path_join(folder, CHANGES_DESCRIPTION);
    AUTO_JSON json_object *json = json_read_object(path, error);
    if (!json) {
        return false;
    }
    bool ok = json_get_int(json, "rank", &changes->rank, error) &&
              json_get_real(json, "alpha", &changes->alpha, error) &&
              ((changes->rank > 0 && changes->alpha > 0 && isfinite(changes->alpha)) ||
               FAIL(error, "rank and alpha must be above 0"));
    return ok || FAIL_WITHIN(error, "%s", path);
}

bool changes_open(Model *model, const char *folder, Error *error)
{
    Changes *changes = &model->changes;
    AUTO_FREE char *path = path_join(folder, CHANGES_TENSORS);
    if (!read_description(changes, folder, error)) {
        return false;
    }
    changes->tensors = tensor_file_open(path, error);
    if (!changes->tensors) {
        return false;
    }
    size_t placed = 0;
    for (size_t i = 0; i < model->parameters.list.count; i++) {
        const Parameter *parameter = model->parameters.list.items[i];
        placed += changes_adapt(changes, parameter) ? 2 : changes_replace(changes, parameter);
    }
    size_t count = tensor_file_count(changes->tensors);
    return (model->weights && placed == count) ||
           FAIL(error, "%s: %zu of its %zu tensors have no place in the model beside it", path,
                count - placed, count);
}

float *changes_read(const Changes *changes, const char *name, Shape shape, Error *error)
{
    const StoredTensor *stored = tensor_file_find(changes->tensors, name);
    float *values = weights_check_shape(stored, name, shape, error)
                        ? weights_read(changes->tensors, stored, error)
                        : NULL;
    if (!values) {
        error_prefix(error, CHANGES_TENSORS);
    }
    return values;
}

/* row += scale * up down, where `down` may be read for a run past its end. */
static void merge_row(float *row, size_t cols, const float *up, const float *down, int rank,
                      float scale)
{
    for (size_t first = 0; first < cols; first += RUN) {
        float sums[RUN] = {0};
        for (int k = 0; k < rank; k++) {
#pragma GCC unroll RUN
            for (size_t i = 0; i < RUN; i++) {
                sums[i] += up[k] * down[k * cols + first + i];
            }
        }
        for (size_t i = 0; i < MIN(cols - first, (size_t)RUN); i++) {
            row[first + i] += scale * sums[i];
        }
    }
}

bool changes_merge(const Changes *changes, const Parameter *parameter, Shape shape, float *values,
                   Error *error)
{
    int rank = changes->rank;
    int64_t rows = shape.sizes[0];
    int64_t cols = parameter->tensor.cols;
    AUTO_FREE char *down_name = adapter_name(parameter, false);
    AUTO_FREE char *up_name = adapter_name(parameter, true);
    AUTO_FREE float *down = changes_read(changes, down_name, (Shape){2, {rank, cols}}, error);
    AUTO_FREE float *up =
        down ? changes_read(changes, up_name, (Shape){2, {rows, rank}}, error) : NULL;
    if (!up) {
        return false;
    }
    down = reallocate(down, rank * cols + RUN, sizeof *down);
    for (int i = 0; i < RUN; i++) {
        down[rank * cols + i] = 0;
    }
    for (int64_t row = 0; row < rows; row++) {
        merge_row(values + row * cols, cols, up + row * rank, down, rank,
                  (float)(changes->alpha / rank));
    }
    return true;
}
