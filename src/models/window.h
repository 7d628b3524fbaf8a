/* Several clips, laid out in one window and made one example. */
#pragma once

#include "data/packing.h"
#include "models/example.h"

/* One row's sound. */
typedef struct Piece {
    const Utterance *utterance;
    uint64_t key;   /* of its random draws */
    bool continues; /* the piece before it, in their recording */
    Samples samples;
    size_t lead;    /* the first so many samples are its recording's pause before it */
    double seconds; /* as decoded, without that pause */
    bool too_long;  /* for a window, so that it was not read to its end */
    size_t start;   /* these two are its place in the window, in samples and without that pause */
    size_t end;
} Piece;

/* Reads the piece's utterance, and up to `pause` seconds before it. */
bool piece_load(const struct Model *model, double pause, Piece *piece, Error *error);

/* All zeros, but for the key, is a window without speech. */
typedef struct Window {
    uint64_t key;
    ARRAY(Piece) pieces;
    bool crowded; /* its text leaves no room for times */
    /* Optional: what may be taken to come before it, the nearest first, and after it. */
    const Utterance *before[MOST_ROWS_BEFORE];
    size_t before_count;
    const Utterance *after;
    double pause_after;

    /* window_make draws these, and how much of `before` is the prompt. */
    Samples samples;
    bool timed;
    size_t cut; /* the start of speech that goes on past the window's end, or 0 */
} Window;

/* What a family must add for --pack. */
typedef struct Packer {
    /* Takes note of admitted rows, gives each its burden, and returns a window's tokens. */
    int (*weigh)(struct Model *model, const Corpus *corpus, Burden *burdens);
    /* Gives the example its features and labels, on many threads at once. */
    void (*fill)(const struct Model *model, const Window *window, bool augment, Example *example);
    /* Gives it labels that take as much memory as any window's. */
    void (*label_fully)(const struct Model *model, Example *example);
} Packer;

/* The rules by which the model's windows are filled, but for the seed and the shuffling. */
PackingRules window_rules(const struct Model *model, int tokens);

bool window_has_room(const struct Model *model, const Window *window, const Piece *piece);
/* Lays the pieces out and makes the example, which has the first one's utterance. Then frees the
 * window, and leaves it all zeros. */
Example window_make(const struct Model *model, Window *window, ExampleRecipe recipe);
