/* probe_espnet for a model with --use-frontend, whose training pass depends on two draws:
 *
 *   probe_espnet_front_end MODEL DATA_JSON OUT.safetensors ROUTE CHANNEL
 *
 * The last two say how far through the choices each draw is to fall, from 0 to 1. It also writes
 * features.ROW.VOICE, which evaluation gives the encoder. */
#include <math.h>
#include <stdio.h>

#include "base/random.h"
#include "models/espnet/espnet.h"
#include "models/probe.h"

static uint64_t step_key;

static bool draws_near(uint64_t key, double route, double channel)
{
    Random random = {.key = random_key(key, RANDOM_MICROPHONES, 0)};
    return fabs(random_uniform(&random) - route) < 0.05 &&
           fabs(random_uniform(&random) - channel) < 0.05;
}

static void add_features(Results *results, const Model *model, Graph *g, const Example *example,
                         int row)
{
    Streams streams = espnet_inputs((const Espnet *)model, g, example, 1);
    for (int voice = 0; voice < streams.count; voice++) {
        const Tensor *x = streams.items[voice].frames;
        float *values = results_add(results, string_format("features.%d.%d", row, voice),
                                    (Shape){2, {x->rows, x->cols}});
        graph_download(g, values, x->data, tensor_bytes(x));
    }
    graph_reset(g);
    g->step_key = step_key; /* for the training pass that follows */
}

int main(int count, char **arguments)
{
    double route = count == 6 ? strtod(arguments[4], NULL) : NAN;
    double channel = count == 6 ? strtod(arguments[5], NULL) : NAN;
    if (!(route >= 0 && route <= 1 && channel >= 0 && channel <= 1)) {
        fprintf(stderr,
                "usage: probe_espnet_front_end MODEL DATA_JSON OUT.safetensors ROUTE CHANNEL\n");
        return 1;
    }
    while (!draws_near(step_key, route, channel)) {
        step_key++;
    }
    return probe_run(&(Probe){arguments[1], arguments[2], arguments[3], .admits = true,
                              .add_outputs = add_features});
}
