/* Which transcript is scored against which reference, where two people speak at once. */
#pragma once

#include "models/model.h"
#include "text/error_rate.h"
#include "text/normalizer.h"

/* A text for each voice. */
typedef struct Voices {
    char *texts[MAX_VOICES];
    int count;
} Voices;

/* The row's references; none if it lacks one. */
Voices voices_said(const Model *model, const Utterance *row);
Voices voices_heard(const Transcript *transcript);
void voices_free(Voices *voices);

/* Every reference against every transcript. There are as many of each: a lone transcript stands
 * for both voices, and a lone reference has an empty one beside it. */
typedef struct Matching {
    int count;
    char *said[MAX_VOICES]; /* as they were written */
    char *heard[MAX_VOICES];
    Score scores[MAX_VOICES][MAX_VOICES]; /* by reference, then by transcript */
} Matching;

Matching matching_of(const Normalizer *normalizer, const Voices *said, const Voices *heard);
void matching_free(Matching *matching);
/* The transcript that a reference gets when they are paired for the fewest errors in `unit`. */
int matching_partner(const Matching *matching, Unit unit, int reference);
/* Of one utterance, with each unit under its own best pairing. */
Score matching_score(const Matching *matching);
/* The same for edits_without_spaces. */
Edits matching_letters(const Normalizer *normalizer, const Matching *matching);

/* Two more ways to score a model that writes one transcript. */
typedef struct LoneScores {
    Score closer;        /* against only the reference for which it has the lower rate */
    Score other_deleted; /* as if it had also written an empty one */
} LoneScores;

void lone_scores_add(LoneScores *scores, const Normalizer *normalizer, const Voices *said,
                     const char *heard);
