/* Writes what a NeMo model computes, for comparison with NeMo itself:
 *
 *   probe_nemo MODEL MANIFEST OUT.safetensors [ATT_CONTEXT]
 *
 * In evaluation mode, for row i: encoded.i, and the logits ctc.i and joint.i. Then, from one
 * training pass over all rows: loss, loss.HEAD, gradient.NAME and statistic.NAME. */
#include <stdio.h>

#include "models/nemo_results.h"
#include "models/probe.h"

int main(int count, char **arguments)
{
    if (count < 4 || count > 5) {
        fprintf(stderr, "usage: probe_nemo MODEL MANIFEST OUT.safetensors [ATT_CONTEXT]\n");
        return 1;
    }
    AUTO_FREE char *context = count == 5 ? string_format("att-context=%s", arguments[4]) : NULL;
    char *options[] = {context, NULL};
    return probe_run(&(Probe){arguments[1], arguments[2], arguments[3], options,
                              .add_outputs = results_add_outputs});
}
