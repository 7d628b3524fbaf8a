/* A transducer's joint on a slice of cells at a time, for the losses over its lattices. */
#pragma once

#include "ops/alignment.h"

typedef struct JointRun {
    JointActivateArgs activate; /* the caller gives its `hidden` room for a slice */
    Matrix weight;
    const float *bias;

    /* Each is optional, and is added to. */
    Matrix dencoded;
    Matrix dpredicted;
    Matrix dweight;
    Matrix dbias;
} JointRun;

/* The host's table of the utterances, as lattices_describe gives it. Fails the graph unless the
 * inputs fit them and the joint. */
Lattice *joint_describe(Graph *g, const Joint *joint, TransducerInputs inputs, Labels labels,
                        int classes);
/* One past a lattice's last cell. */
int64_t joint_end_cell(const Lattice *lattice);

/* For the first `outputs` of the joint's logits. */
JointRun joint_prepare(Graph *g, const Joint *joint, TransducerInputs inputs, int outputs);
bool joint_trains(const JointRun *run);

/* The most cells of a slice, where each takes `copies` times the room of a loss with one joint. */
int joint_slice_cells(const Graph *g, const Joint *joint, int outputs, int copies);

/* The slice has as many cells as `logits` has rows. */
void joint_compute(Graph *g, const JointRun *run, Slice slice, Matrix logits);
/* For the slice that was computed last, whose activations it uses up. */
void joint_differentiate(Graph *g, const JointRun *run, Slice slice, Matrix dlogits);
