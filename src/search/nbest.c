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

void nbest_extend(NBest *whole, const NBest *part, size_t most)
{
    if (whole->count == 0) {
        array_push(whole, (BeamHypothesis){0});
    }
    NBest longer = {0};
    for (size_t i = 0; i < whole->count; i++) {
        /* A pair ranks below all that take neither half from further down. */
        for (size_t j = 0; j < part->count && (i + 1) * (j + 1) <= most; j++) {
            const BeamHypothesis *first = &whole->items[i];
            const BeamHypothesis *second = &part->items[j];
            BeamHypothesis both = {.ended = second->ended, .score = first->score + second->score};
            tokens_append(&both.tokens, first->tokens.items, first->tokens.count);
            tokens_append(&both.tokens, second->tokens.items, second->tokens.count);
            array_push(&longer, both);
        }
    }
    nbest_keep(&longer, most);
    nbest_free(whole);
    *whole = longer;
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
