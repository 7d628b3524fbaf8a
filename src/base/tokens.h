#pragma once

#include <stdint.h>

#include "base/memory.h"

typedef ARRAY(int32_t) Tokens;

static inline void tokens_append(Tokens *tokens, const int32_t *more, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        array_push(tokens, more[i]);
    }
}

static inline void tokens_free(Tokens *tokens)
{
    free(tokens->items);
    *tokens = (Tokens){0};
}
