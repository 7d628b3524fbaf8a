/* For functions that take a format and its values, as printf does. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

/* Fills `text` with what fits of them. `format` is the function's last named parameter. */
#define FORMAT_VARIADIC(text, size, format)     \
    do {                                        \
        va_list values_;                        \
        va_start(values_, format);              \
        vsnprintf(text, size, format, values_); \
        va_end(values_);                        \
    } while (0)
