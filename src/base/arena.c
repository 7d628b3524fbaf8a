#include "base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <string.h>

#include "base/memory.h"

enum { CHUNK_BYTES = 64 << 10 };

typedef struct ArenaChunk {
    struct ArenaChunk *older;
    size_t used;
    size_t size;
    alignas(max_align_t) char bytes[];
} ArenaChunk;

static void *take(Arena *arena, size_t size, size_t alignment)
{
    ArenaChunk *chunk = arena->newest;
    size_t start = chunk ? ROUND_UP(chunk->used, alignment) : 0;
    if (!chunk || start + size > chunk->size) {
        size_t room = MAX(size, (size_t)CHUNK_BYTES);
        chunk = allocate(1, sizeof *chunk + room);
        chunk->older = arena->newest;
        chunk->size = room;
        arena->newest = chunk;
        arena->bytes += room;
        start = 0;
    }
    chunk->used = start + size;
    return chunk->bytes + start;
}

void *arena_allocate(Arena *arena, size_t count, size_t size)
{
    /* A product that wrapped round would give a small block for a large request. */
    if (size && count > PTRDIFF_MAX / size) {
        abort();
    }
    return take(arena, count * size, alignof(max_align_t));
}

void *arena_copy(Arena *arena, const void *data, size_t size)
{
    void *copy = arena_allocate(arena, 1, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_string(Arena *arena, const char *text, size_t length)
{
    char *copy = take(arena, length + 1, 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_text(Arena *arena, const char *text)
{
    return arena_string(arena, text, strlen(text));
}

void arena_free(Arena *arena)
{
    while (arena->newest) {
        ArenaChunk *chunk = arena->newest;
        arena->newest = chunk->older;
        free(chunk);
    }
    arena->bytes = 0;
}
