/* Counted randomness. A draw is a pure function of a key and a position, so nothing about it is
 * stored in a checkpoint, and no thread, batch or rank can disturb another's draws. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/host_device.h"

typedef struct Philox {
    uint32_t words[4];
} Philox;

#define PHILOX_ROUNDS 10
#define PHILOX_MULTIPLIER_0 0xD2511F53u
#define PHILOX_MULTIPLIER_1 0xCD9E8D57u
#define PHILOX_KEY_STEP_0 0x9E3779B9u
#define PHILOX_KEY_STEP_1 0xBB67AE85u

/* Philox4x32-10 (Salmon et al., 2011). The key's low half is its first word. */
HOST_DEVICE static inline Philox philox(uint64_t key, Philox counter)
{
    uint32_t key_0 = (uint32_t)key;
    uint32_t key_1 = (uint32_t)(key >> 32);
    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        const uint32_t *in = counter.words;
        uint64_t product_0 = (uint64_t)PHILOX_MULTIPLIER_0 * in[0];
        uint64_t product_1 = (uint64_t)PHILOX_MULTIPLIER_1 * in[2];
        counter = (Philox){{(uint32_t)(product_1 >> 32) ^ in[1] ^ key_0, (uint32_t)product_1,
                            (uint32_t)(product_0 >> 32) ^ in[3] ^ key_1, (uint32_t)product_0}};
        key_0 += PHILOX_KEY_STEP_0;
        key_1 += PHILOX_KEY_STEP_1;
    }
    return counter;
}

/* What a key is derived for. Stored runs depend on these numbers: only append. */
typedef enum RandomUse {
    RANDOM_EPOCH = 1,
    RANDOM_UTTERANCE,
    RANDOM_STEP,
    RANDOM_SHUFFLE,
    RANDOM_INITIALISE,
    RANDOM_SPEED,
    RANDOM_SPEC_AUGMENT,
    RANDOM_LAYER_DROP,
    RANDOM_DITHER,
    RANDOM_BUCKETS,
    RANDOM_CONTEXT,
    RANDOM_POSITIONS,
    RANDOM_PLAIN_LOSS,
    RANDOM_REDRAW,
    RANDOM_PREPROCESS,
    RANDOM_GRADIENT_NOISE,
    RANDOM_SAMPLING,
    RANDOM_LANGUAGE_QUERY,
    RANDOM_PACKING,
    RANDOM_WINDOW,
    RANDOM_MASKS,
    RANDOM_MICROPHONES,
} RandomUse;

/* An independent key for the `index`th `use` under `parent`, which may be a seed. */
uint64_t random_key(uint64_t parent, RandomUse use, uint64_t index);

/* Another key for each `redraw`, of which 0 leaves it as it is. */
uint64_t random_redrawn(uint64_t key, uint64_t redraw);

/* Successive positions under one key: `Random random = {.key = random_key(...)};`. */
typedef struct Random {
    uint64_t key;
    uint64_t position;
} Random;

uint64_t random_bits(Random *random);
/* In [0, 1). */
double random_uniform(Random *random);
/* In [0, bound), for a bound above 0. */
uint64_t random_below(Random *random, uint64_t bound);
double random_normal(Random *random);
