/* Reverse-mode differentiation on an eager tape. An op that has a trained operand records a node;
 * the backward pass visits the nodes last first, and frees memory as it goes. */
#pragma once

#include "tensor/graph.h"

/* Takes the state that the op gave to tape_record. */
typedef void NodeFunction(Graph *g, const void *state);

typedef struct Node {
    Tensor *output;
    void *state;
    NodeFunction *backward;
    NodeFunction *remake;
    Tensor *saved[7];
    int saved_count;
} Node;

/* Records that `backward` turns the gradient of `output` into those of the op's operands. The
 * state is copied. A node without an output always runs. */
Node *tape_record(Graph *g, Tensor *output, NodeFunction *backward, const void *state, size_t size);

/* Promises the node the data of `tensor`, which may be NULL, when its backward runs. */
void node_save(Node *node, Tensor *tensor);

/* Says that `remake` cheaply writes the node's output again, from what the node saved. The output
 * then takes no memory between the end of its scope and its first use in the backward pass. Norms
 * and activations do this, which saves over a third of a Transformer layer's activations. */
void node_offer_remake(Node *node, NodeFunction *remake);

/* Runs and drops the nodes from the last down to number `first`. The losses have already seeded
 * their operands' gradients; see ops/losses.h. */
void tape_backward(Graph *g, size_t first);

/* In a node's backward: the gradient of its output, which it may overwrite. */
Matrix gradient_of(const Tensor *output);

/* Where to put an operand's gradient: absent if the operand is NULL or does not train. */
Gradient gradient_target(Graph *g, Tensor *operand);

/* The same for an op that only adds, perhaps to some rows alone: a new gradient starts as zeros. */
Matrix gradient_running(Graph *g, Tensor *operand);

/* Adds `scale` times the gradient of `output` to that of `operand`, which has the same shape. */
void gradient_add(Graph *g, Tensor *operand, const Tensor *output, float scale);

/* The same with a scale of 1, as the node's last use of that gradient: it may move, not copy. */
void gradient_move(Graph *g, Tensor *operand, Tensor *output);
