/* Many small allocations with one lifetime. All zeros is an empty arena. */
#pragma once

#include <stddef.h>

typedef struct Arena {
    struct ArenaChunk *newest;
    size_t bytes; /* that it holds */
} Arena;

/* Zeroed, and aligned for any type. */
__attribute__((returns_nonnull)) void *arena_allocate(Arena *arena, size_t count, size_t size);
__attribute__((returns_nonnull)) void *arena_copy(Arena *arena, const void *data, size_t size);
/* A copy of `length` bytes, with a terminator. */
__attribute__((returns_nonnull)) char *arena_string(Arena *arena, const char *text, size_t length);

/* The same of terminated text. */
__attribute__((returns_nonnull)) char *arena_text(Arena *arena, const char *text);
/* Frees everything; the arena can be used again. */
void arena_free(Arena *arena);
