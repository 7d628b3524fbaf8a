/* Writes what an ESPnet model computes, for comparison with ESPnet itself:
 *
 *   probe_espnet MODEL DATA_JSON OUT.safetensors
 *
 * From one training pass over all rows: loss, loss.TERM, gradient.NAME and statistic.NAME. */
#include <stdio.h>

#include "models/probe.h"

int main(int count, char **arguments)
{
    if (count != 4) {
        fprintf(stderr, "usage: probe_espnet MODEL DATA_JSON OUT.safetensors\n");
        return 1;
    }
    /* Label smoothing counts the tokens of the rows that the model admits. */
    return probe_run(&(Probe){arguments[1], arguments[2], arguments[3], .admits = true});
}
