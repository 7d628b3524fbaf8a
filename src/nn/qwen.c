#include "nn/qwen.h"

#include "ops/movement.h"
#include "ops/pointwise.h"

Tensor *qwen_embed(Graph *g, const Qwen *network, const int32_t *tokens, int count)
{
    Tensor *table = network->embedding;
    if (network->padding < 0 || !g->recording || !trains(table)) {
        return gather_rows(g, table, tokens, count);
    }
    AUTO_FREE int32_t *pads = allocate(count, sizeof *pads);
    AUTO_FREE int32_t *others = allocate(count, sizeof *others);
    for (int i = 0; i < count; i++) {
        pads[i] = tokens[i] == network->padding ? tokens[i] : -1;
        others[i] = tokens[i] == network->padding ? -1 : tokens[i];
    }
    Scope scope = scope_open(g);
    Tensor *fixed = gather_fixed_rows(g, table, pads, count);
    return scope_close(g, scope, add(g, gather_rows(g, table, others, count), fixed));
}

Tensor *qwen(Graph *g, const Qwen *network, Tensor *x, const TransformerInputs *inputs)
{
    TransformerInputs text = *inputs;
    text.causal = true;
    return transformer(g, &network->stack, x, &text);
}
