/* The scores that eval prints, for people or as JSON. */
#pragma once

#include "eval/comparison.h"
#include "eval/matching.h"

typedef struct Findings {
    Score score;
    const char *normalizer;
    bool parts_voices;        /* the model writes two transcripts */
    size_t mixtures;          /* rows with two references */
    LoneScores lone;          /* if there are any, and the model writes one transcript */
    const Standing *standing; /* against --baseline, or NULL */
} Findings;

void findings_print(const Findings *found);
void findings_print_json(const Findings *found);
