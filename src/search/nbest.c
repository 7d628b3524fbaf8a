#include "search/nbest.h"

#include <math.h>
#include <string.h>

#define HOPELESS 10.0 /* the distance from the best score */
enum { HOPELESS_LENGTHS = 3 };

void nbest_free(NBest *list)
{
    for (size_t i = 0; i < list->count; i++) {
        tokens_free(&list->items[i].tokens);
    }
    free(list->items);
    *list = (NBest){0};
}

void nbest_keep(NBest *list, size_t most)
{
    BeamHypothesis *items = list->items;
    for (size_t place = 0; place < MIN(most, list->count); place++) {
        size_t best = place;
        for (size_t i = place + 1; i < list->count; i++) {
            best = items[i].score > items[best].score ? i : best;
        }
        BeamHypothesis chosen = items[best];
        memmove(items + place + 1, items + place, (best - place) * sizeof chosen);
        items[place] = chosen;
    }
    while (list->count > most) {
        tokens_free(&items[--list->count].tokens);
    }
}

bool nbest_is_hopeless(const NBest *list, int length)
{
    double best = -INFINITY;
    for (size_t i = 0; i < list->count; i++) {
        best = fmax(best, list->items[i].score);
    }
    for (int back = 0; back < HOPELESS_LENGTHS; back++) {
        double best_of_length = -INFINITY;
        for (size_t i = 0; i < list->count; i++) {
            if ((int)list->items[i].tokens.count == length - back) {
                best_of_length = fmax(best_of_length, list->items[i].score);
            }
        }
        if (best_of_length == -INFINITY || best - best_of_length <= HOPELESS) {
            return false;
        }
    }
    return true;
}
