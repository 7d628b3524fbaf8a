/* The recurrent networks that tell speech from reverberation and from noise. */
#include <stdio.h>

#include "base/random.h"
#include "models/espnet/front_end.h"
#include "ops/pointwise.h"
#include "ops/slices.h"

static const char *key_for(char key[static 16], char letter, const char *rest)
{
    snprintf(key, 16, "%c%s", letter, rest);
    return key;
}

void masks_declare(MaskNetwork *network, const Module *module, const Section *arguments,
                   char letter, int bins, int count)
{
    char key[16];
    RnnShape shape = rnn_shape_of_type(arguments, key_for(key, letter, "type"));
    shape.vgg = false; /* ESPnet passes over that part of the name */
    shape.layers = section_int(arguments, key_for(key, letter, "layers"), 2, 1, RNN_MOST_LAYERS);
    shape.units = section_int(arguments, key_for(key, letter, "units"), 300, 1, RNN_MOST_UNITS);
    shape.width = section_int(arguments, key_for(key, letter, "projs"), 300, 1, RNN_MOST_UNITS);
    shape.dropout =
        (float)section_real(arguments, key_for(key, letter, "dropout_rate"), 0, 0, 0.99);
    Module recurrent = module_within(module, "brnn");
    rnn_stack_declare(&network->stack, &recurrent, &shape, bins);

    block_declare(module->set);
    network->count = count;
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *name = string_format("linears.%d", i);
        network->outputs[i] = declare_linear(module, name, shape.width, bins, true);
    }
}

/* A sequence for each channel of each utterance, with draws of its own. */
static const Sequences *channel_sequences(Graph *g, const Spectrum *arrays, int count)
{
    size_t total = 0;
    for (int i = 0; i < count; i++) {
        total += (size_t)arrays[i].channels * arrays[i].sequences->count;
    }
    AUTO_FREE int32_t *lengths = allocate(total, sizeof *lengths);
    AUTO_FREE uint64_t *keys = allocate(total, sizeof *keys);
    int next = 0;
    for (int i = 0; i < count; i++) {
        const Sequences *utterances = arrays[i].sequences;
        for (int channel = 0; channel < arrays[i].channels; channel++) {
            for (int j = 0; j < utterances->count; j++, next++) {
                lengths[next] = utterances->lengths[j];
                keys[next] = random_key(utterances->keys[j], RANDOM_MICROPHONES, channel);
            }
        }
    }
    return sequences_new(g, next, lengths, keys);
}

static Spectrum silent_frame(Graph *g, int bins)
{
    Tensor *frame = tensor_new(g, 1, 2 * bins);
    graph_zero(g, frame->data, tensor_bytes(frame));
    return (Spectrum){frame, sequences_new(g, 1, &(int32_t){1}, &(uint64_t){0}), 1};
}

Tensor *masks_listen(Graph *g, const MaskNetwork *network, const Spectrum *arrays, int count)
{
    Scope scope = scope_open(g);
    Spectrum silence;
    if (count == 0) {
        silence = silent_frame(g, network->outputs[0].weight->rows);
        arrays = &silence;
        count = 1;
    }
    AUTO_FREE Tensor **powers = allocate(count, sizeof(Tensor *));
    for (int i = 0; i < count; i++) {
        powers[i] = channel_powers(g, arrays[i]);
    }
    Tensor *all = count == 1 ? powers[0] : join_rows(g, powers, count);
    Tensor *magnitudes = scope_close(g, scope, curve(g, all, CURVE_ROOT, 0));
    const Sequences *sequences = channel_sequences(g, arrays, count);
    return scope_close(g, scope, rnn_stack_run(g, &network->stack, magnitudes, &sequences));
}
