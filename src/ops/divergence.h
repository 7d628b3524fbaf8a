/* How far two transducers' joints disagree over the same lattices. */
#pragma once

#include "ops/alignment.h"

typedef struct JointSide {
    const Joint *joint;
    TransducerInputs inputs;
} JointSide;

/* The sum over all cells of KL(p, q) + KL(q, p), where p and q are the softmax of each side's
 * logits. Both sides have the same frames, and both learn. Of the labels only the lengths matter.
 * As in the transducer's loss, the logits exist only a slice at a time. */
void joint_divergence(Graph *g, const JointSide sides[2], Labels labels, Loss loss);
