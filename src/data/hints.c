#include "data/hints.h"

#include <string.h>

#include "formats/checksum.h"

static const struct {
    size_t offset;
    bool common; /* many rows say the same */
} TEXTS[] = {
    {offsetof(Hints, emotion), true},     {offsetof(Hints, event), true},
    {offsetof(Hints, text_form), true},   {offsetof(Hints, system), true},
    {offsetof(Hints, before), true},      {offsetof(Hints, after), true},
    {offsetof(Hints, hot_words), false},  {offsetof(Hints, history), false},
    {offsetof(Hints, first_pass), false}, {offsetof(Hints, fault), true},
};
_Static_assert(COUNT_OF(TEXTS) * sizeof(char *) == sizeof(Hints), "TEXTS lacks a hint");

static const char *text_at(const Hints *hints, size_t index)
{
    return *(const char *const *)((const char *)hints + TEXTS[index].offset);
}

static bool hints_equal(const Hints *a, const Hints *b)
{
    bool equal = true;
    for (size_t i = 0; equal && i < COUNT_OF(TEXTS); i++) {
        equal = string_equal(text_at(a, i), text_at(b, i));
    }
    return equal;
}

const Hints *hints_keep(Corpus *corpus, const Hints *hints)
{
    if (!hints || hints_equal(hints, &(Hints){0})) {
        return NULL;
    }
    size_t rows = corpus->utterances.count;
    const Hints *last = rows ? corpus->utterances.items[rows - 1].hints : NULL;
    if (last && hints_equal(hints, last)) {
        return last;
    }
    Hints *copy = arena_allocate(&corpus->strings, 1, sizeof *copy);
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++) {
        const char *text = text_at(hints, i);
        *(const char **)((char *)copy + TEXTS[i].offset) = text && !TEXTS[i].common
                                                               ? corpus_keep_text(corpus, text)
                                                               : corpus_keep_label(corpus, text);
    }
    return copy;
}

uint32_t hints_checksum(uint32_t checksum, const Hints *hints)
{
    for (size_t i = 0; hints && i < COUNT_OF(TEXTS); i++) {
        const char *text = text_at(hints, i);
        if (text) {
            checksum = checksum_bytes(checksum, &(uint8_t){(uint8_t)i}, 1);
            checksum = checksum_bytes(checksum, text, strlen(text) + 1);
        }
    }
    return checksum;
}
