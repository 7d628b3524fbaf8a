/* Players with their sound in them. */
#pragma once

#include "data/corpus.h"

typedef struct Player {
    const Utterance *row;
    char *html;
    bool used;
} Player;

/* Those of the last page, since the next has much the same rows. All zeros is none. */
typedef ARRAY(Player) Players;

/* A player of the row's clip, or of its start if it is long; or else why there is none. */
void players_write(Buffer *html, Players *players, const Utterance *row);
/* Frees those that were not written since the last call. */
void players_sweep(Players *players);
void players_free(Players *players);
