#include "models/espnet/refit.h"

#include <fnmatch.h>
#include <string.h>

#include "base/random.h"
#include "models/espnet/method.h"
#include "models/weights.h"

bool espnet_runs_over_vocabulary(const char *name)
{
    static const char *const MODULES[] = {"ctc.",
                                          "dec.embed.",
                                          "dec.output.",
                                          "decoder.embed.0.",
                                          "decoder.output_layer.",
                                          "encoder.conditioning_layer.",
                                          "transducer_tasks.joint_network.lin_out.",
                                          "transducer_tasks.ctc_lin.",
                                          "transducer_tasks.lm_lin."};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(MODULES); i++) {
        found |= string_starts_with(name, MODULES[i]);
    }
    return found;
}

/* Whether Mask-CTC borrows from a model without its further class. */
static bool lacks_mask(const Espnet *espnet, const Parameter *parameter, const Shape *lent)
{
    Shape lesser = weights_shape(parameter);
    lesser.sizes[string_equal(parameter->name, "encoder.conditioning_layer.weight") ? 1 : 0]--;
    return espnet->method == &MASK_CTC_METHOD && espnet_runs_over_vocabulary(parameter->name) &&
           shape_equal(lent, &lesser);
}

/* Of a vector or a matrix that is a row or a column short. */
static float *padded_with_zeros(const float *values, const Shape *lent, const Shape *wanted)
{
    size_t cols = shape_elements(lent) / lent->sizes[0];
    size_t stride = shape_elements(wanted) / wanted->sizes[0];
    float *padded = allocate(shape_elements(wanted), sizeof *padded);
    for (size_t row = 0; row < (size_t)lent->sizes[0]; row++) {
        memcpy(padded + row * stride, values + row * cols, cols * sizeof *values);
    }
    return padded;
}

/* Without projections, a hybrid model's layers take both directions side by side, and a
 * transducer's take their sum. */
static bool takes_sum(const Espnet *espnet, const TensorFile *file, const Parameter *parameter,
                      const Shape *lent)
{
    Shape twice = weights_shape(parameter);
    twice.sizes[1] *= 2;
    bool side_by_side = tensor_file_find(file, "enc.enc.0.nbrnn.bias_ih_l0_reverse") ||
                        tensor_file_find(file, "enc.enc.1.nbrnn.bias_ih_l0_reverse");
    return espnet->method == &TRANSDUCER_METHOD && side_by_side && twice.rank == 2 &&
           shape_equal(lent, &twice) && string_starts_with(parameter->name, "enc.") &&
           !strstr(parameter->name, "rnn0.");
}

/* As ESPnet does, it adds the two halves of the columns, in place. */
static void add_halves(float *values, const Shape *wanted)
{
    size_t cols = wanted->sizes[1];
    for (size_t i = 0; i < shape_elements(wanted); i++) {
        size_t first = i + i / cols * cols;
        values[i] = values[first] + values[first + cols];
    }
}

/* Where one stack starts those of both voices, the second's weights each move by about a tenth. */
static void set_voices_apart(const Espnet *espnet, const char *name, float *values, size_t count)
{
    Random random = {json_object_get_int64(json_member(espnet->arguments, "seed"))};
    for (const char *letter = name; *letter; letter++) {
        random.key = random_key(random.key, RANDOM_REDRAW, *letter);
    }
    for (size_t i = 0; i < count; i++) {
        values[i] *= (float)(1 + 0.1 * random_normal(&random));
    }
}

float *espnet_refit(const Espnet *espnet, const TensorFile *file, const char *name,
                    const Parameter *parameter, Error *error)
{
    const StoredTensor *stored = tensor_file_find(file, name);
    Shape wanted = weights_shape(parameter);
    bool pads = stored && lacks_mask(espnet, parameter, &stored->shape);
    bool sums = stored && takes_sum(espnet, file, parameter, &stored->shape);
    if (!pads && !sums && !weights_check_shape(stored, name, wanted, error)) {
        return NULL;
    }
    AUTO_FREE float *values = weights_read(file, stored, error);
    if (!values) {
        return NULL;
    }
    if (pads) {
        return padded_with_zeros(values, &stored->shape, &wanted);
    }
    if (sums) {
        add_halves(values, &wanted);
    }
    if (!string_equal(name, parameter->name) && fnmatch("enc*_sd.1.*", parameter->name, 0) == 0) {
        set_voices_apart(espnet, parameter->name, values, shape_elements(&wanted));
    }
    return TAKE(values);
}
