#include "tensor/tape.h"

#include <assert.h>

#include "tensor/parameters.h"

Node *tape_record(Graph *g, Tensor *output, NodeFunction *backward, const void *state, size_t size)
{
    Node *node = arena_allocate(&g->arena, 1, sizeof *node);
    node->output = output;
    node->state = arena_copy(&g->arena, state, size);
    node->backward = backward;
    if (output) {
        output->trains = true;
    }
    array_push(&g->tape, node);
    return node;
}

void node_save(Node *node, Tensor *tensor)
{
    if (tensor && !tensor->parameter) {
        assert(node->saved_count < (int)COUNT_OF(node->saved));
        node->saved[node->saved_count++] = tensor;
        tensor->saves++;
    }
}

void node_offer_remake(Node *node, NodeFunction *remake)
{
    node->remake = remake;
    node->output->maker = node;
}

/* A remade tensor stays until its last reader has run, so it is remade only once. */
static void restore_saved(Graph *g, const Node *node)
{
    for (int i = 0; i < node->saved_count; i++) {
        Tensor *tensor = node->saved[i];
        const Node *maker = TAKE(tensor->maker);
        if (maker && !tensor->data) {
            restore_saved(g, maker);
            tensor->data = graph_take(g, tensor_bytes(tensor));
            maker->remake(g, maker->state);
        }
    }
}

void tape_backward(Graph *g, size_t first)
{
    while (g->tape.count > first) {
        Node *node = g->tape.items[--g->tape.count];
        if (!node->output) {
            node->backward(g, node->state);
        } else if (node->output->gradient) {
            restore_saved(g, node);
            Scope scope = scope_open(g);
            node->backward(g, node->state);
            scope_close(g, scope, NULL);
            pool_return(g->device->pool, TAKE(node->output->gradient));
        }
        for (int i = 0; i < node->saved_count; i++) {
            node->saved[i]->saves--;
            tensor_free_if_unused(g, node->saved[i]);
        }
    }
}

Matrix gradient_of(const Tensor *output)
{
    return (Matrix){output->gradient, output->rows, output->cols, output->cols, output->dtype};
}

Gradient gradient_target(Graph *g, Tensor *operand)
{
    if (!trains(operand)) {
        return (Gradient){0};
    }
    bool add = operand->gradient != NULL;
    if (!add) {
        operand->gradient = operand->parameter ? parameter_gradient_memory(g, operand->parameter)
                                               : graph_take(g, tensor_bytes(operand));
    }
    return (Gradient){gradient_of(operand), add};
}

Matrix gradient_running(Graph *g, Tensor *operand)
{
    Gradient target = gradient_target(g, operand);
    if (target.matrix.data && !target.add) {
        graph_zero(g, target.matrix.data, tensor_bytes(operand));
    }
    return target.matrix;
}

void gradient_add(Graph *g, Tensor *operand, const Tensor *output, float scale)
{
    if (!trains(operand)) {
        return;
    }
    Gradient target = gradient_target(g, operand);
    AddArgs args = {.b = gradient_of(output), .y = target.matrix, .scale = scale};
    if (target.add) {
        args.a = target.matrix;
    }
    LAUNCH(g, add, &args);
}

void gradient_move(Graph *g, Tensor *operand, Tensor *output)
{
    if (trains(operand) && !operand->gradient && !operand->parameter &&
        operand->dtype == output->dtype) {
        operand->gradient = TAKE(output->gradient);
    } else {
        gradient_add(g, operand, output, 1);
    }
}
