/* What the tests of several ops share. */
#pragma once

#include "tensor/workbench.h"

#define ON_BOTH(test) WITH_GRAPH(test), WITH_CPU_GRAPH(test)

/* The graph has failed with `cause` in its message. It can then go on. */
static inline void assert_refused(Graph *g, const char *cause)
{
    Error error;
    assert_fails(graph_check(g, &error), &error, cause);
    g->failed = false;
}
