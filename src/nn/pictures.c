#include "nn/pictures.h"

#include "base/strings.h"

float *pictures_add(Pictures *pictures, const char *name, int panels, int rows, int cols)
{
    float *values = allocate((size_t)panels * rows * cols, sizeof *values);
    array_push(pictures, (Picture){string_copy(name), panels, rows, cols, values});
    return values;
}

void pictures_free(Pictures *pictures)
{
    for (size_t i = 0; i < pictures->count; i++) {
        free(pictures->items[i].name);
        free(pictures->items[i].values);
    }
    free(pictures->items);
    *pictures = (Pictures){0};
}
