/* CTC and the transducer against every path in turn, finite differences, counting, and NeMo. */
#include <math.h>
#include <string.h>

#include "checks.h"
#include "ops/alignment.h"
#include "tensor/tape.h"
#include "tensor/workbench.h"

enum { BLANK = 3, CLASSES = BLANK + 1, WIDTH = 2, OPERANDS = 4 };

static Tensor *wave(Graph *g, int rows, int cols, int phase)
{
    Tensor *tensor = variable(g, rows, cols, NULL);
    for (int i = 0; i < rows * cols; i++) {
        ((float *)tensor->data)[i] = (float)sin(phase + 1.7 * i);
    }
    return tensor;
}

static const float *row_at(const Tensor *tensor, int row)
{
    return (const float *)tensor->data + (ptrdiff_t)row * tensor->cols;
}

static double collect(Graph *g)
{
    double totals[GRAPH_TOTALS];
    Error error;
    graph_collect(g, totals);
    assert_ok(graph_check(g, &error), &error);
    return totals[0];
}

static double softmax(const double *logits, int count, int which)
{
    double sum = 0;
    for (int i = 0; i < count; i++) {
        sum += exp(logits[i]);
    }
    return exp(logits[which]) / sum;
}

/* A batch. For CTC, `inputs.encoded` are the logits and there is no joint. */
typedef struct Problem {
    TransducerInputs inputs;
    Labels labels;
    Joint joint;
    TransducerRules rules;
} Problem;

static Problem transducer_of(Graph *g, const Sequences *frames, Labels labels,
                             TransducerRules rules)
{
    int predictions = frames->count;
    for (int i = 0; i < frames->count; i++) {
        predictions += labels.lengths[i];
    }
    int outputs = CLASSES + rules.duration_count;
    return (Problem){{wave(g, frames->rows, WIDTH, 0), frames, wave(g, predictions, WIDTH, 1)},
                     labels,
                     {ACTIVATION_TANH, 0, {wave(g, outputs, WIDTH, 2), wave(g, 1, outputs, 3)}},
                     rules};
}

static Tensor *operand(const Problem *problem, int which)
{
    return (Tensor *[OPERANDS]){problem->inputs.encoded, problem->inputs.predicted,
                                problem->joint.output.weight, problem->joint.output.bias}[which];
}

static void launch(Graph *g, const Problem *problem, float weight)
{
    g->site = 0;
    TransducerInputs inputs = problem->inputs;
    if (inputs.predicted) {
        transducer_loss(g, &problem->joint, &problem->rules, inputs, problem->labels,
                        (Loss){0, weight});
    } else {
        ctc_loss(g, inputs.encoded, inputs.frames, problem->labels, (Loss){0, weight});
    }
}

static double run(Graph *g, const Problem *problem, float weight)
{
    launch(g, problem, weight);
    return collect(g);
}

/* Where an utterance's path has got to. */
typedef struct Place {
    int frame;
    int frames_left;
    int prediction;
    const int32_t *tokens;
    int labels_left;
} Place;

static Place moved(Place place, int frames, int labels)
{
    return (Place){place.frame + frames, place.frames_left - frames, place.prediction + labels,
                   place.tokens + labels, place.labels_left - labels};
}

/* Tries every class in every frame. */
static double ctc_paths(const Problem *problem, Place place, int previous)
{
    if (place.frames_left == 0) {
        return place.labels_left == 0;
    }
    double logits[CLASSES];
    for (int i = 0; i < CLASSES; i++) {
        logits[i] = row_at(problem->inputs.encoded, place.frame)[i];
    }
    double sum = 0;
    for (int i = 0; i < CLASSES; i++) {
        bool emits = i != BLANK && i != previous;
        if (!emits || (place.labels_left > 0 && i == *place.tokens)) {
            sum += softmax(logits, CLASSES, i) * ctc_paths(problem, moved(place, 1, emits), i);
        }
    }
    return sum;
}

static double transducer_paths(const Problem *problem, Place place, bool after_blank)
{
    if (place.frames_left <= 0 || place.labels_left < 0) {
        return place.frames_left == 0 && place.labels_left == 0 && after_blank;
    }
    const TransducerRules *rules = &problem->rules;
    double logits[CLASSES + MAX_DURATIONS] = {0};
    for (int i = 0; i < CLASSES + rules->duration_count; i++) {
        logits[i] = row_at(problem->joint.output.bias, 0)[i];
        for (int j = 0; j < WIDTH; j++) {
            double x = (double)row_at(problem->inputs.encoded, place.frame)[j] +
                       row_at(problem->inputs.predicted, place.prediction)[j];
            logits[i] += tanh(x) * row_at(problem->joint.output.weight, i)[j];
        }
    }
    double blank = softmax(logits, CLASSES, BLANK);
    double label = place.labels_left > 0 ? softmax(logits, CLASSES, *place.tokens) : 0;
    if (rules->duration_count == 0 || rules->ignore_durations) {
        return blank * transducer_paths(problem, moved(place, 1, 0), true) +
               label * transducer_paths(problem, moved(place, 0, 1), false);
    }
    double sum = 0;
    for (int i = 0; i < rules->duration_count; i++) {
        int frames = rules->durations[i];
        double rest = label * transducer_paths(problem, moved(place, frames, 1), false);
        if (frames > 0) {
            rest += blank * transducer_paths(problem, moved(place, frames, 0), true);
        }
        sum += rest * softmax(logits + CLASSES, rules->duration_count, i);
    }
    return sum * exp(-(double)rules->sigma);
}

static double enumerate(const Problem *problem)
{
    double loss = 0;
    Place place = {.tokens = problem->labels.tokens};
    for (int i = 0; i < problem->inputs.frames->count; i++) {
        place.frames_left = problem->inputs.frames->lengths[i];
        place.labels_left = problem->labels.lengths[i];
        double chance = problem->inputs.predicted ? transducer_paths(problem, place, false)
                                                  : ctc_paths(problem, place, BLANK);
        loss -= log(chance) * (problem->labels.scales ? problem->labels.scales[i] : 1);
        place = moved(place, place.frames_left, place.labels_left);
        place.prediction++;
    }
    return loss;
}

/* The two runs' weights add up to 1. */
static void check_against_every_path(Graph *g, const Problem *problem)
{
    assert_near(run(g, problem, 0.25f), enumerate(problem), 3e-6);
    run(g, problem, 0.75f);
    for (int which = 0; which < OPERANDS && operand(problem, which); which++) {
        Tensor *tensor = operand(problem, which);
        float *values = tensor->data;
        for (size_t i = 0; i < tensor_elements(tensor); i++) {
            float value = values[i];
            float sides[] = {value - 1e-4f, value + 1e-4f};
            values[i] = sides[0];
            double below = enumerate(problem);
            values[i] = sides[1];
            double slope = (enumerate(problem) - below) / ((double)sides[1] - sides[0]);
            values[i] = value;
            assert_near(((float *)tensor->gradient)[i], slope, 3e-6);
        }
    }
}

static const Labels mixed = {(const int32_t[]){2, 0, 1, 1, 0, 2}, (const int32_t[]){2, 0, 3, 0, 1},
                             (const float[]){1, 0.5f, 0.25f, 1, 2}, BLANK};

static const Sequences *mixed_frames(Graph *g)
{
    return sequences_new(g, 5, (int32_t[]){5, 1, 4, 3, 2}, (uint64_t[]){11, 12, 13, 14, 15});
}

static void ctc_sums_every_path(void **state)
{
    Graph *g = *state;
    const Sequences *frames = mixed_frames(g);
    check_against_every_path(g, &(Problem){{wave(g, frames->rows, CLASSES, 0), frames}, mixed});
}

static void ctc_of_outputs_is_that_of_their_logits_in_slices_of_any_size(void **state)
{
    Graph *g = *state;
    const Sequences *frames = mixed_frames(g);
    Tensor *whole[3];
    double loss = 0;
    for (int slice = 0; slice <= frames->rows; slice++) {
        Tensor *own[] = {wave(g, frames->rows, WIDTH, 0), wave(g, CLASSES, WIDTH, 1),
                         wave(g, 1, CLASSES, 2)};
        Linear output = {own[1], own[2]};
        if (slice == 0) {
            ctc_loss(g, linear(g, &output, own[0]), frames, mixed, (Loss){0, 0.5f});
            tape_backward(g, 0);
            loss = collect(g);
            memcpy(whole, own, sizeof own);
            continue;
        }
        ctc_loss_of_outputs(g, &output, own[0], slice, frames, mixed, (Loss){0, 0.5f});
        assert_near(collect(g), loss, 3e-6);
        for (size_t which = 0; which < COUNT_OF(own); which++) {
            for (size_t i = 0; i < tensor_elements(own[which]); i++) {
                assert_near(((float *)own[which]->gradient)[i],
                            ((float *)whole[which]->gradient)[i], 3e-6);
            }
        }
    }
}

static const TransducerRules timed = {0, 3, {0, 1, 3}, 0.05f};

static void the_transducer_sums_every_path_in_slices_of_any_size(void **state)
{
    Graph *g = *state;
    const TransducerRules rule_sets[] = {{0}, timed, {0, 2, {1, 2}}, {0, 2, {0, 1}, 0.05f, true}};
    /* The utterances have 15, 1, 16, 3 and 4 cells. */
    const int slices[] = {0, 1, 2, 7, 15, 16, 20};
    for (size_t i = 0; i < COUNT_OF(rule_sets) * COUNT_OF(slices); i++) {
        Problem problem = transducer_of(g, mixed_frames(g), mixed, rule_sets[i / COUNT_OF(slices)]);
        problem.joint.slice_cells = slices[i % COUNT_OF(slices)];
        check_against_every_path(g, &problem);
    }
}

/* From tests/parity/nemo/make_loss_fixtures.py. */
static const struct {
    TransducerRules rules;
    double loss;
    double dpredicted[3 * WIDTH];
    double dbias[CLASSES + 3];
} nemo[] = {
    {{0.25, 0, {0}, 0, false},
     6.6668337,
     {0.1732907, 0.1027165, -0.1988452, 0.1141927, 0.7960526, -1.6198637},
     {0.6269021, 0.6048922, 0.6216274, -1.8534217}},
    {{0, 3, {0, 1, 2}, 0.05, false},
     6.4768124,
     {-0.0791706, 0.2278407, -0.4108375, 0.5449463, 0.2227615, -1.6144609},
     {-0.0629608, 0.2691359, -0.1403660, -0.0658091, 0.4912324, -0.4118910, -0.0793414}},
    {{0.25, 3, {0, 1, 3}, 0.05, false},
     9.3275772,
     {-0.2640525, 0.3748801, -0.6443042, 0.3662245, 0.6222992, -1.7677807},
     {-0.2411550, 0.2800080, -0.2479949, 0.2091419, 0.0410265, -0.6877323, 0.6467058}},
    {{0.25, 2, {1, 2}, 0.02, false},
     5.9801354,
     {-0.1797166, 0.5019895, -0.7586381, 1.1691552, 0.3947364, -0.9482592},
     {-0.2323252, 0.3179448, -0.3685701, 0.2829504, -0.4504361, 0.4504361}},
    {{0.25, 3, {0, 1, 2}, 0.05, true},
     6.6668337,
     {0.1732907, 0.1027165, -0.1988452, 0.1141927, 0.7960526, -1.6198637},
     {0.6269021, 0.6048922, 0.6216274, -1.8534217, 0.0000000, 0.0000000, 0.0000000}},
};

static void fast_emit_and_durations_are_nemos(void **state)
{
    Graph *g = *state;
    const Sequences *frames = sequences_new(g, 1, (int32_t[]){6}, NULL);
    Labels labels = {mixed.tokens, mixed.lengths, NULL, BLANK};
    for (size_t i = 0; i < COUNT_OF(nemo); i++) {
        Problem problem = transducer_of(g, frames, labels, nemo[i].rules);
        assert_near(run(g, &problem, 1), nemo[i].loss, 2e-6);
        for (int j = 0; j < 3 * WIDTH; j++) {
            assert_near(((float *)problem.inputs.predicted->gradient)[j], nemo[i].dpredicted[j],
                        2e-6);
        }
        for (int j = 0; j < problem.joint.output.bias->cols; j++) {
            assert_near(((float *)problem.joint.output.bias->gradient)[j], nemo[i].dbias[j], 2e-6);
        }
    }
}

static void dropout_depends_on_neither_the_slices_nor_the_batch(void **state)
{
    Graph *g = *state;
    g->training = true;
    Problem whole = transducer_of(g, mixed_frames(g), mixed, timed);
    whole.joint.dropout = 0.5f;
    assert_true(fabs(run(g, &whole, 1) - enumerate(&whole)) > 0.01);

    const Sequences *third = sequences_new(g, 1, (int32_t[]){4}, (uint64_t[]){13});
    Labels labels = {mixed.tokens + 2, mixed.lengths + 2, mixed.scales + 2, BLANK};
    for (int cells = 0; cells <= 5; cells += 5) {
        Problem alone = {{variable(g, 4, WIDTH, row_at(whole.inputs.encoded, 6)), third,
                          variable(g, 4, WIDTH, row_at(whole.inputs.predicted, 4))},
                         labels,
                         whole.joint,
                         timed};
        alone.joint.slice_cells = cells;
        run(g, &alone, 1);
        for (int i = 0; i < 4 * WIDTH; i++) {
            double tolerance = cells ? 1e-7 : 0;
            assert_near(((float *)alone.inputs.encoded->gradient)[i],
                        ((float *)whole.inputs.encoded->gradient)[6 * WIDTH + i], tolerance);
            assert_near(((float *)alone.inputs.predicted->gradient)[i],
                        ((float *)whole.inputs.predicted->gradient)[4 * WIDTH + i], tolerance);
        }
    }
}

static void only_what_trains_while_recording_gets_a_gradient(void **state)
{
    Graph *g = *state;
    Problem all = transducer_of(g, mixed_frames(g), mixed, timed);
    Problem ctc = {{wave(g, all.inputs.frames->rows, CLASSES, 0), all.inputs.frames}, mixed};
    g->recording = false;
    double loss = run(g, &all, 1);
    assert_near(run(g, &ctc, 1), enumerate(&ctc), 3e-6);
    assert_null(ctc.inputs.encoded->gradient);
    for (int which = 0; which < OPERANDS; which++) {
        assert_null(operand(&all, which)->gradient);
    }
    g->recording = true;
    run(g, &all, 1);
    for (int trained = 0; trained < OPERANDS; trained++) {
        Problem problem = transducer_of(g, all.inputs.frames, mixed, timed);
        for (int which = 0; which < OPERANDS; which++) {
            operand(&problem, which)->trains = which == trained;
        }
        assert_near(run(g, &problem, 1), loss, 0);
        assert_null(operand(&problem, (trained + 1) % OPERANDS)->gradient);
        Tensor *expected = operand(&all, trained);
        assert_memory_equal(operand(&problem, trained)->gradient, expected->gradient,
                            tensor_elements(expected) * sizeof(float));
    }
}

static double log_choose(int n, int k)
{
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1);
}

/* With equal logits, the paths need only be counted. */
static void long_utterances_lose_no_digits(void **state)
{
    Graph *g = *state;
    enum { FRAMES = 4000, LABELS = 150 };
    int32_t tokens[LABELS];
    for (int i = 0; i < LABELS; i++) {
        tokens[i] = i % BLANK;
    }
    const Sequences *frames = sequences_new(g, 1, (int32_t[]){FRAMES}, NULL);
    Labels labels = {tokens, (int32_t[]){LABELS}, NULL, BLANK};

    Problem ctc = {{variable(g, FRAMES, CLASSES, NULL), frames}, labels};
    assert_near(run(g, &ctc, 1), FRAMES * log(CLASSES) - log_choose(FRAMES + LABELS, 2 * LABELS),
                5e-4);
    double starts_with_a_label = 2.0 * LABELS / (FRAMES + LABELS);
    assert_floats(ctc.inputs.encoded->gradient, 0.25 - starts_with_a_label, 0.25, 0.25,
                  starts_with_a_label - 0.75);

    /* The first input moves the blank's logit alone, and so counts a frame's labels. */
    Problem problem = {{variable(g, FRAMES, 1, NULL), frames, variable(g, LABELS + 1, 1, NULL)},
                       labels,
                       {.output = {variable(g, CLASSES, 1, (float[]){0, 0, 0, 1})}}};
    assert_near(run(g, &problem, 1),
                (FRAMES + LABELS) * log(CLASSES) - log_choose(FRAMES - 1 + LABELS, LABELS), 5e-4);
    for (int t = 0; t < FRAMES; t++) {
        assert_near(((float *)problem.inputs.encoded->gradient)[t], 0.25 * LABELS / FRAMES - 0.75,
                    1e-6);
    }
}

static void the_transducer_refuses_just_what_has_no_path(void **state)
{
    Graph *g = *state;
    const TransducerRules rule_sets[] = {
        {0}, timed, {0, 2, {1, 2}}, {0, 2, {0, 2}}, {0, 2, {2, 3}}, {0, 1, {0}}};
    for (size_t i = 0; i < COUNT_OF(rule_sets); i++) {
        for (int32_t size = 0; size < 8 * 4; size++) {
            int32_t frames = size / 4 + 1;
            int32_t length = size % 4;
            Problem problem =
                transducer_of(g, sequences_new(g, 1, &frames, NULL),
                              (Labels){mixed.tokens, &length, NULL, BLANK}, rule_sets[i]);
            double loss = enumerate(&problem);
            assert_int_equal(transducer_can_align(&rule_sets[i], frames, length),
                             isfinite(loss) != 0);
            launch(g, &problem, 1);
            if (isfinite(loss)) {
                assert_near(collect(g), loss, 3e-6);
            } else {
                assert_refused(g, "cannot align");
            }
        }
    }
}

static void operands_that_do_not_fit_are_refused(void **state)
{
    Graph *g = *state;
    const Sequences *frames = sequences_new(g, 1, (int32_t[]){2}, NULL);
    Labels labels = {(int32_t[]){1, 1}, (int32_t[]){2}, NULL, BLANK};
    assert_int_equal(ctc_least_frames(labels.tokens, 2), 3);
    ctc_loss(g, wave(g, 2, CLASSES, 0), frames, labels, (Loss){0});
    assert_refused(g, "CTC needs 3 frames");

    Problem good = transducer_of(g, frames, labels, timed);
    Problem bad[] = {good, good, good, good, good};
    bad[0].labels.tokens = (int32_t[]){1, BLANK};
    bad[1].inputs.frames = sequences_new(g, 1, (int32_t[]){3}, NULL);
    bad[2].inputs.predicted = wave(g, 2, WIDTH, 0);
    bad[3].rules.duration_count = 2;
    bad[4].rules.durations[2] = 1;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        launch(g, &bad[i], 1);
        assert_refused(g, "operands break");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_GRAPH(ctc_sums_every_path),
        WITH_CPU_GRAPH(ctc_sums_every_path),
        WITH_CPU_GRAPH(ctc_of_outputs_is_that_of_their_logits_in_slices_of_any_size),
        WITH_GRAPH(the_transducer_sums_every_path_in_slices_of_any_size),
        WITH_CPU_GRAPH(the_transducer_sums_every_path_in_slices_of_any_size),
        WITH_CPU_GRAPH(fast_emit_and_durations_are_nemos),
        WITH_CPU_GRAPH(dropout_depends_on_neither_the_slices_nor_the_batch),
        WITH_CPU_GRAPH(only_what_trains_while_recording_gets_a_gradient),
        WITH_CPU_GRAPH(long_utterances_lose_no_digits),
        WITH_CPU_GRAPH(the_transducer_refuses_just_what_has_no_path),
        WITH_GRAPH(operands_that_do_not_fit_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
