/* The scores that eval prints, for people or as JSON. */
#pragma once

#include "eval/matching.h"
#include "report/scoreboard.h"

typedef struct Scoresheet {
    Score score;
    const char *normalizer;
    bool parts_voices;        /* the model writes two transcripts */
    size_t mixtures;          /* rows with two references */
    LoneScores lone;          /* if there are any, and the model writes one transcript */
    const Standing *standing; /* against --baseline, or NULL */
} Scoresheet;

void scoresheet_print(const Scoresheet *sheet);
void scoresheet_print_json(const Scoresheet *sheet);
