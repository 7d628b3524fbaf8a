#include "nn/feed_forward.h"

#include "ops/gates.h"
#include "ops/pointwise.h"

static Tensor *hidden(Graph *g, const FeedForward *f, Tensor *x, const Sequences *sequences)
{
    if (f->gate.weight) {
        Tensor *gate = linear(g, &f->gate, x);
        return swiglu(g, gate, linear(g, &f->expand, x));
    }
    /* Dropout takes a pass of its own each way, and the activation then goes along with that. */
    bool drops = g->training && f->dropout > 0;
    Tensor *h = linear_fused(g, &f->expand, x, (Epilogue){drops ? ACTIVATION_NONE : f->activation});
    return activate(g, h, drops ? f->activation : ACTIVATION_NONE, f->dropout, sequences);
}

Tensor *feed_forward(Graph *g, const FeedForward *f, const LayerNorm *norm, Tensor *x,
                     Junction junction)
{
    Scope scope = scope_open(g);
    Tensor *h = scope_close(g, scope, hidden(g, f, branch_norm(g, norm, x), junction.sequences));
    return scope_close(g, scope, join_branch(g, junction, x, &f->contract, h));
}
