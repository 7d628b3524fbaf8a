#include "text/alphabet.h"

#include "text/unicode.h"

void alphabet_add(Alphabet *alphabet, const char *text, size_t number)
{
    if (!alphabet->places) {
        /* Only the pages of the scripts in use are ever touched. */
        alphabet->places = allocate(CODE_POINTS, sizeof *alphabet->places);
    }
    for (; *text; alphabet->total++) {
        int32_t point = (unsigned char)*text < 0x80 ? (unsigned char)*text++ : unicode_next(&text);
        if (!alphabet->places[point]) {
            array_push(&alphabet->letters, (Letter){.point = point, .first = number});
            alphabet->places[point] = (uint32_t)alphabet->letters.count;
        }
        alphabet->letters.items[alphabet->places[point] - 1].count++;
    }
}

size_t alphabet_count(const Alphabet *alphabet, int32_t point)
{
    uint32_t place = alphabet->places ? alphabet->places[point] : 0;
    return place ? alphabet->letters.items[place - 1].count : 0;
}

static int commonest_first(const void *a, const void *b)
{
    const Letter *first = a;
    const Letter *second = b;
    if (first->count != second->count) {
        return first->count > second->count ? -1 : 1;
    }
    return first->point - second->point;
}

void alphabet_sort(Alphabet *alphabet)
{
    if (alphabet->letters.count > 0) {
        qsort(alphabet->letters.items, alphabet->letters.count, sizeof(Letter), commonest_first);
    }
    for (size_t i = 0; i < alphabet->letters.count; i++) {
        alphabet->places[alphabet->letters.items[i].point] = (uint32_t)i + 1;
    }
}

void alphabet_free(Alphabet *alphabet)
{
    free(alphabet->letters.items);
    free(alphabet->places);
    *alphabet = (Alphabet){0};
}
