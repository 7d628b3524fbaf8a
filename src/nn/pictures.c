#include "nn/pictures.h"

#include <string.h>

#include "base/strings.h"

float *pictures_add(Pictures *pictures, const char *name, int panels, int rows, int cols)
{
    float *values = allocate((size_t)panels * rows * cols, sizeof *values);
    array_push(pictures, (Picture){string_copy(name), panels, rows, cols, values});
    return values;
}

float *pictures_add_beside(Pictures *pictures, const char *weight, const char *suffix, int panels,
                           int rows, int cols)
{
    AUTO_FREE char *module = string_copy(weight);
    for (int part = 0; part < 2 && strchr(module, '.'); part++) {
        *strrchr(module, '.') = '\0';
    }
    AUTO_FREE char *name = string_format("%s%s", module, suffix);
    return pictures_add(pictures, name, panels, rows, cols);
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
