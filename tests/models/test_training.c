/* Whisper's loss, gradients and updates against transformers', and against themselves. */
#include <math.h>

#include "base/random.h"
#include "models/rig.h"
#include "train/schedule.h"

#define PEER_GRADIENTS WHISPER_FIXTURES "/gradients.safetensors"
#define TOLERANCE 1e-4

static void assert_relative(double ours, double theirs)
{
    assert_near(ours, theirs, TOLERANCE * fabs(theirs));
}

/* For each trained tensor, |ours - peer's| <= tolerance |peer's| + 1e-6 |all gradients|. */
static void assert_gradients_are_the_peers(const Rig *rig, StepResult result)
{
    const char *path = rig_save_gradients(rig, "gradients");
    const Parameters *set = &rig->model->parameters;
    double squares = 0;
    for (size_t p = 0; p < set->list.count; p++) {
        const Parameter *parameter = set->list.items[p];
        size_t count = tensor_elements(&parameter->tensor);
        AUTO_FREE float *ours = read_gradient(path, parameter);
        AUTO_FREE float *theirs = read_values(PEER_GRADIENTS, parameter->name);
        assert_int_equal(theirs == NULL, parameter->spec.fixed);
        assert_int_equal(ours != NULL, parameter->tensor.trains);
        if (!ours || !theirs) {
            continue;
        }
        for (size_t i = 0; i < count; i++) {
            ours[i] -= theirs[i];
        }
        double size = norm_of(theirs, count);
        double gap = norm_of(ours, count);
        if (!(gap <= TOLERANCE * size + 1e-6 * result.gradient_norm)) {
            fail_msg("%s is off by %g in %g", parameter->name, gap, size);
        }
        squares += size * size;
    }
    assert_relative(result.gradient_norm, sqrt(squares));
    assert_relative(result.loss, real_at(rig->expected, "loss"));
}

static void gradients_are_transformers_in_passes_of_any_size(void **state)
{
    AUTO(rig_close) Rig rig;
    rig_open(&rig, *state, WHISPER_MODEL, "language=de");
    static const int sizes[] = {CLIPS, 4, 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        StepJob job = rig_job(&rig);
        job.pass_size = sizes[i];
        assert_gradients_are_the_peers(&rig, rig_step(job));
    }
}

static void ten_steps_follow_the_trainer(void **state)
{
    AUTO(rig_close) Rig rig;
    rig_open(&rig, *state, WHISPER_MODEL,
             "language=de betas=0.9,0.999 lr=3e-3 sched=linear warmup=3 weight-decay=0.5");
    json_object *steps = json_member(rig.expected, "steps");
    assert_int_equal(json_object_array_length(steps), 10);
    Schedule schedule = schedule_from(&rig.settings, rig.model, 10);
    for (int step = 0; step < 10; step++) {
        StepJob job = rig_job(&rig);
        job.examples += step % 2 ? 4 : 0; /* an epoch is a batch of four and one of two */
        job.count = step % 2 ? 2 : 4;
        job.update = step + 1;
        job.rate = schedule_rate(&schedule, step);
        job.clip = real_at(rig.expected, "clip");
        StepResult result = rig_step(job);
        json_object *theirs = json_object_array_get_idx(steps, step);
        assert_relative(job.rate, real_at(theirs, "learning_rate"));
        assert_relative(result.loss, real_at(theirs, "loss"));
        assert_relative(result.gradient_norm, real_at(theirs, "grad_norm"));
    }
}

static void what_is_not_frozen_keeps_its_gradient(void **state)
{
    static const char *const frozen[] = {
        "encoder",
        "decoder",
        "decoder.embed_tokens,decoder.embed_positions,decoder.layers.0",
        "encoder.conv1.weight,encoder.conv2.bias,encoder.layers.1,decoder.layer_norm",
        ("encoder,decoder.embed_tokens,decoder.embed_positions,"
         "decoder.layers.0.self_attn_layer_norm,decoder.layers.0.self_attn.q_proj,"
         "decoder.layers.0.encoder_attn.k_proj,decoder.layers.1.final_layer_norm.weight"),
    };
    for (size_t i = 0; i < 2 * COUNT_OF(frozen); i++) {
        AUTO_FREE char *options = string_format("language=de freeze=%s recompute=%s", frozen[i / 2],
                                                i % 2 ? "on" : "off");
        AUTO(rig_close) Rig rig;
        rig_open(&rig, *state, WHISPER_MODEL, options);
        assert_gradients_are_the_peers(&rig, rig_step(rig_job(&rig)));
    }
}

static const Rig *watched;
static int attentions_differentiated;

static void count_attention_backward(Stream *stream, const AttentionBackwardArgs *args)
{
    attentions_differentiated++;
    watched->kernels.attention_backward(stream, args);
}

static void backward_stops_where_nothing_trains(void **state)
{
    /* An encoder layer has one attention, and a decoder layer has two. */
    static const struct {
        const char *options;
        int attentions;
    } cases[] = {
        {"language=de", 6},
        {"language=de freeze=encoder.conv1,encoder.conv2,encoder.layers.0", 5},
        {"language=de freeze=decoder", 5},
        {"language=de freeze=encoder", 4},
        {"language=de freeze=encoder,decoder.embed_tokens,decoder.embed_positions,"
         "decoder.layers.0 recompute=on",
         2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(rig_close) Rig rig;
        rig_open(&rig, *state, WHISPER_MODEL, cases[i].options);
        watched = &rig;
        attentions_differentiated = 0;
        rig.device->backend.kernels.attention_backward = count_attention_backward;
        rig_step(rig_job(&rig));
        watched = NULL;
        assert_int_equal(attentions_differentiated, cases[i].attentions);
    }
}

static const char *model_with(const char *changes)
{
    const char *folder = model_copy("changed");
    model_edit(folder, "config.json", changes);
    return folder;
}

#define ALL_DROPOUTS "{\"dropout\": 0.1, \"activation_dropout\": 0.2, \"attention_dropout\": 0.3}"

static void recomputing_gives_the_same_bytes_in_less_memory(void **state)
{
    const char *model = model_with(ALL_DROPOUTS);
    model_edit(model, "config.json", "{\"encoder_layerdrop\": 0.3, \"decoder_layerdrop\": 0.3}");
    AUTO(rig_close) Rig keeping;
    AUTO(rig_close) Rig recomputing;
    rig_open(&keeping, *state, model, "language=de");
    rig_open(&recomputing, *state, model, "language=de recompute=on");
    const Parameters *set = &keeping.model->parameters;
    for (uint64_t key = 0; key < 4; key++) {
        StepJob jobs[] = {rig_job(&keeping), rig_job(&recomputing)};
        jobs[0].key = jobs[1].key = key;
        assert_near(rig_step(jobs[0]).loss, rig_step(jobs[1]).loss, 0);
        const char *kept = rig_save_gradients(&keeping, "kept");
        const char *recomputed = rig_save_gradients(&recomputing, "recomputed");
        for (size_t p = 0; p < set->list.count; p++) {
            const Parameter *parameter = set->list.items[p];
            AUTO_FREE float *a = read_gradient(kept, parameter);
            AUTO_FREE float *b = read_gradient(recomputed, parameter);
            assert_memory_equal(a, b, a ? tensor_elements(&parameter->tensor) * sizeof *a : 0);
        }
    }
    assert_true(pool_peak_bytes(recomputing.device->pool) < pool_peak_bytes(keeping.device->pool));
}

static void each_dropout_acts_in_training_alone(void **state)
{
    static const char *const changes[] = {"{\"dropout\": 0.2}", "{\"activation_dropout\": 0.2}",
                                          "{\"attention_dropout\": 0.2}",
                                          "{\"encoder_layerdrop\": 0.99}"};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        AUTO(rig_close) Rig rig;
        rig_open(&rig, *state, model_with(changes[i]), "language=de");
        double plain = real_at(rig.expected, "loss");
        StepJob job = rig_job(&rig);
        double loss = rig_step(job).loss;
        assert_true(fabs(loss - plain) > 10 * TOLERANCE * plain);
        job.pass_size = 1; /* a clip's draws do not depend on its company */
        assert_near(rig_step(job).loss, loss, 1e-6 * loss);

        rig.g->training = rig.g->recording = false;
        rig.model->family->add_losses(rig.model, rig.g, rig.examples, CLIPS, &(Loss){0});
        double totals[GRAPH_TOTALS];
        graph_collect(rig.g, totals);
        double labels = 0;
        for (int clip = 0; clip < CLIPS; clip++) {
            labels += rig.examples[clip].counts[0];
        }
        assert_relative(totals[0] / labels, plain);
    }
}

/* The slope of the loss along `direction`, by a central difference. */
static double measure_slope(StepJob job, const Parameter *parameter, const float *direction)
{
    const float step = 2e-3f;
    const Tensor *tensor = &parameter->tensor;
    size_t count = tensor_elements(tensor);
    AUTO_FREE float *weights = allocate(count, sizeof *weights);
    AUTO_FREE float *moved = allocate(count, sizeof *moved);
    parameter_download(job.graph->device, parameter, weights, tensor->data, tensor->rows);
    double slope = 0;
    for (int side = -1; side <= 1; side += 2) {
        for (size_t i = 0; i < count; i++) {
            moved[i] = weights[i] + (float)side * step * direction[i];
        }
        parameter_store(parameter, NULL, moved);
        slope += side * rig_step(job).loss / (2 * step);
    }
    parameter_store(parameter, NULL, weights);
    return slope;
}

static void gradients_with_dropout_are_finite_differences(void **state)
{
    AUTO(rig_close) Rig rig;
    rig_open(&rig, *state, model_with(ALL_DROPOUTS), "language=de");
    StepJob job = rig_job(&rig);
    job.count = 2;
    rig_step(job);
    const char *path = rig_save_gradients(&rig, "gradients");
    const Parameters *set = &rig.model->parameters;
    Random random = {.key = 1};
    for (size_t p = 0; p < set->list.count; p++) {
        const Parameter *parameter = set->list.items[p];
        size_t count = tensor_elements(&parameter->tensor);
        AUTO_FREE float *gradient = read_gradient(path, parameter);
        if (!gradient) {
            continue;
        }
        /* Along random signs, the slope and its error are about as large as the gradient's norm
         * and its error. The absolute part allows for the rounding of the loss. */
        AUTO_FREE float *signs = allocate(count, sizeof *signs);
        double slope = 0;
        for (size_t i = 0; i < count; i++) {
            signs[i] = random_below(&random, 2) ? 1 : -1;
            slope += signs[i] * gradient[i];
        }
        double measured = measure_slope(job, parameter, signs);
        if (!(fabs(measured - slope) <= 5e-3 * norm_of(gradient, count) + 5e-4)) {
            fail_msg("%s has a slope of %g, and not %g", parameter->name, measured, slope);
        }
    }
}

static void a_step_leaves_no_memory_in_use(void **state)
{
    static const char *const options[] = {"language=de", "language=de recompute=on dropout=0.1",
                                          "language=de freeze=encoder"};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        AUTO(rig_close) Rig rig;
        rig_open(&rig, *state, WHISPER_MODEL, options[i]);
        size_t resting = pool_bytes_in_use(rig.device->pool);
        rig_step(rig_job(&rig));
        assert_int_equal(pool_bytes_in_use(rig.device->pool), resting);
        size_t peak = pool_peak_bytes(rig.device->pool);
        rig_step(rig_job(&rig));
        assert_int_equal(pool_peak_bytes(rig.device->pool), peak);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH_BACK_ENDS(gradients_are_transformers_in_passes_of_any_size),
        ON_BOTH_BACK_ENDS(ten_steps_follow_the_trainer),
        ON("cpu", what_is_not_frozen_keeps_its_gradient),
        ON("cpu", backward_stops_where_nothing_trains),
        ON_BOTH_BACK_ENDS(recomputing_gives_the_same_bytes_in_less_memory),
        ON("cpu", each_dropout_acts_in_training_alone),
        ON("cpu", gradients_with_dropout_are_finite_differences),
        ON("cpu", a_step_leaves_no_memory_in_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
