/* Picks, from batches that are known only by their rows, those that may take the most memory. What
 * decides that differs by model, so it keeps the leaders in several measures. */
#pragma once

#include "models/model.h"

/* A row, at the speed at which it will be heard. */
typedef struct Clip {
    const Utterance *utterance;
    FeatureShape features;
    bool packed; /* it stands for a window that is as full as any can be */
} Clip;

typedef ARRAY(Clip) Clips;

enum { HEAVY_MEASURES = 7, HEAVY_PLACES = 2 };

typedef struct Leader {
    double weight;
    size_t number; /* of its offer, from 1 */
    Clips clips;
} Leader;

/* All zeros has seen no batch. */
typedef struct Heaviest {
    size_t offers;
    Leader leaders[HEAVY_MEASURES * HEAVY_PLACES];
} Heaviest;

typedef ARRAY(Clips) Sketches;

Clip clip_of(const Model *model, const Utterance *utterance, double speed);
/* An example of its sizes, with neither features nor labels. */
Example clip_outline(const Clip *clip);
size_t clips_bytes(const Clip *clips, size_t count);

void heaviest_offer(Heaviest *heaviest, const Clip *clips, size_t count);
/* Moves each leader to the list, once, which leaves nothing to free. */
void heaviest_finish(Heaviest *heaviest, Sketches *sketches);

void sketches_add(Sketches *sketches, const Clip *clips, size_t count);
void sketches_free(Sketches *sketches);
