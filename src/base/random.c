#include "base/random.h"

#include <math.h>

static uint64_t draw(uint64_t key, uint64_t position, uint32_t use)
{
    /* The last word keeps these counters apart from dropout's, which put a head there. */
    Philox counter = {{(uint32_t)position, (uint32_t)(position >> 32), use, UINT32_MAX}};
    Philox bits = philox(key, counter);
    return (uint64_t)bits.words[1] << 32 | bits.words[0];
}

uint64_t random_key(uint64_t parent, RandomUse use, uint64_t index)
{
    return draw(parent, index, use);
}

uint64_t random_redrawn(uint64_t key, uint64_t redraw)
{
    return redraw ? random_key(key, RANDOM_REDRAW, redraw) : key;
}

uint64_t random_bits(Random *random)
{
    return draw(random->key, random->position++, 0);
}

double random_uniform(Random *random)
{
    return (double)(random_bits(random) >> 11) * 0x1p-53;
}

uint64_t random_below(Random *random, uint64_t bound)
{
    return (uint64_t)(((unsigned __int128)random_bits(random) * bound) >> 64);
}

double random_normal(Random *random)
{
    double radius = sqrt(-2 * log(1 - random_uniform(random)));
    return radius * cos(2 * M_PI * random_uniform(random));
}
