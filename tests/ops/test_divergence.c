/* The divergence of two joints against its definition and finite differences. */
#include "ops/differences.h"
#include "ops/divergence.h"

enum { CLASSES = 5, WIDTH = 3, FRAMES = 8, PREDICTIONS = 6, OPERANDS = 4 };

static const int32_t frame_counts[] = {4, 1, 3};
static const Labels labels = {(const int32_t[]){2, 0, 1}, (const int32_t[]){2, 0, 1}, NULL,
                              CLASSES - 1};

static Tensor *operand(const JointSide *side, int which)
{
    return (Tensor *[OPERANDS]){side->inputs.encoded, side->inputs.predicted,
                                side->joint->output.weight, side->joint->output.bias}[which];
}

static double value_at(const Tensor *tensor, int row, int col)
{
    return ((const float *)tensor->data)[row * tensor->cols + col];
}

static void fill_chances(const JointSide *side, int frame, int prediction, double *chances)
{
    const Linear *output = &side->joint->output;
    double sum = 0;
    for (int i = 0; i < CLASSES; i++) {
        double logit = value_at(output->bias, 0, i);
        for (int j = 0; j < WIDTH; j++) {
            logit += value_at(output->weight, i, j) *
                     tanh(value_at(side->inputs.encoded, frame, j) +
                          value_at(side->inputs.predicted, prediction, j));
        }
        sum += chances[i] = exp(logit);
    }
    for (int i = 0; i < CLASSES; i++) {
        chances[i] /= sum;
    }
}

static double by_definition(const JointSide *sides)
{
    const Sequences *frames = sides[0].inputs.frames;
    double sum = 0;
    for (int i = 0, first = 0; i < frames->count; first += labels.lengths[i++] + 1) {
        for (int cell = 0; cell < frames->lengths[i] * (labels.lengths[i] + 1); cell++) {
            int frame = frames->starts[i] + cell % frames->lengths[i];
            double p[CLASSES];
            double q[CLASSES];
            fill_chances(&sides[0], frame, first + cell / frames->lengths[i], p);
            fill_chances(&sides[1], frame, first + cell / frames->lengths[i], q);
            for (int k = 0; k < CLASSES; k++) {
                sum += p[k] * log(p[k] / q[k]) + q[k] * log(q[k] / p[k]);
            }
        }
    }
    return sum;
}

static void check_gradient(const JointSide *sides, const Tensor *tensor, double weight)
{
    const float step = 1.0f / 1024;
    float *values = tensor->data;
    for (size_t i = 0; i < tensor_elements(tensor); i++) {
        float value = values[i];
        values[i] = value + step;
        double above = by_definition(sides);
        double span = values[i];
        values[i] = value - step;
        double slope = (above - by_definition(sides)) / (span - values[i]);
        values[i] = value;
        assert_near(((float *)tensor->gradient)[i], weight * slope, 2e-5);
    }
}

static void it_is_the_definition_in_slices_of_any_size(void **state)
{
    Graph *g = *state;
    const Sequences *frames = sequences_new(g, 3, frame_counts, NULL);
    const int slices[] = {0, 1, 5, 12, 13}; /* the utterances have 12, 1 and 6 cells */
    for (size_t s = 0; s < COUNT_OF(slices); s++) {
        Joint joints[2];
        JointSide sides[2];
        for (int i = 0; i < 2; i++) {
            Linear output = {wave(g, CLASSES, WIDTH, 1 + i), wave(g, 1, CLASSES, 3 + i)};
            joints[i] = (Joint){ACTIVATION_TANH, 0, output, slices[s]};
            sides[i] = (JointSide){
                &joints[i],
                {wave(g, FRAMES, WIDTH, 5 + i), frames, wave(g, PREDICTIONS, WIDTH, 7 + i)}};
        }
        joint_divergence(g, sides, labels, (Loss){0, 0.5f});
        double totals[GRAPH_TOTALS];
        Error error;
        graph_collect(g, totals);
        assert_ok(graph_check(g, &error), &error);
        assert_near(totals[0], by_definition(sides), 2e-5);
        for (int i = 0; i < 2 * OPERANDS; i++) {
            check_gradient(sides, operand(&sides[i / OPERANDS], i % OPERANDS), 0.5);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_GRAPH(it_is_the_definition_in_slices_of_any_size),
        WITH_CPU_GRAPH(it_is_the_definition_in_slices_of_any_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
