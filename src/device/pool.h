/* All device memory comes from here. The pool reserves one stretch of addresses and fills it from
 * the bottom, so what it costs is how far up it has reached. It never gives pages back, because the
 * first touch of one costs more than most kernels. Where a range goes depends only on which others
 * are taken, so a rehearsal foretells the real work to the byte. The books are kept on the host,
 * and the pool never touches the memory itself. */
#pragma once

#include "device/backend.h"

enum { POOL_ALIGNMENT = 256 };

typedef struct Pool Pool;

/* The back end must outlive the pool. */
Pool *pool_new(const Backend *backend);
void pool_free(Pool *pool);

/* Uninitialised memory, or NULL if it would reach past the limit. */
void *pool_take(Pool *pool, size_t bytes);
/* `memory` is from pool_take, or NULL. */
void pool_return(Pool *pool, void *memory);

/* The limit starts as all that the device has, and can only be lowered. */
size_t pool_limit(const Pool *pool);
void pool_lower_limit(Pool *pool, size_t bytes);

/* In a rehearsal there is no limit, and what is handed out must not be touched. Whatever is taken
 * in one is returned in it. */
void pool_rehearse(Pool *pool, bool rehearsing);

/* How far up the pool has reached since the last call. */
size_t pool_reach(Pool *pool);

size_t pool_bytes_in_use(const Pool *pool);
/* The most that were ever in use, rehearsals aside. */
size_t pool_peak_bytes(const Pool *pool);
/* All that were ever taken, likewise. */
size_t pool_bytes_taken(const Pool *pool);
