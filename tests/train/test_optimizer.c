#include "train/optimizer.h"

#include "backends/backends.h"
#include "support/support.h"
#include "train/moments.h"
#include "train/toy.h"

static void set_gradient(Graph *g, Tensor *tensor, const float *values)
{
    tensor->gradient = parameter_gradient_memory(g, tensor->parameter);
    parameter_store(tensor->parameter, tensor->parameter->block->gradients, values);
}

static void check_values(Device *device, const Tensor *tensor, const double *expected)
{
    float values[3];
    parameter_download(device, tensor->parameter, values, tensor->data, 1);
    for (int i = 0; i < tensor->cols; i++) {
        assert_near(values[i], expected[i], 2e-7);
    }
}

/* The bias starts with a gradient of zero, and has none in the third step. The optimiser is made
 * anew from its file after each step. The expected values are those of NeMo's Novograd. */
static void novograd_is_nemos(void **state)
{
    (void)state;
    const float weight_gradients[][3] = {{1, 2, -2}, {0.1f, 0, 0.3f}, {-5, 1, 1}, {1, 1, 1}};
    const float bias_gradients[][2] = {{0, 0}, {3, 4}, {0}, {-1, 0.5f}};
    AUTO(settings_free) Settings settings = {0};
    settings_init(&settings, COMMAND_TRAIN);
    set_options(&settings, "opt=novograd betas=0.8,0.25 weight-decay=0.1");
    Backend backend;
    Error error;
    assert_ok(backend_open(&(BackendRequest){"cpu", .threads = 1}, &backend, &error), &error);
    Device *device = device_new(&backend);
    Graph *g = graph_new(device);
    Parameters set = {0};
    block_declare(&set);
    Tensor *weight = parameter_declare(&set, (ParameterSpec){{3}}, "weight");
    Tensor *bias = parameter_declare(&set, (ParameterSpec){{2}, .no_decay = true}, "bias");
    parameters_allocate(&set, g);
    parameter_store(weight->parameter, NULL, (const float[]){0.5f, -1, 2});
    parameter_store(bias->parameter, NULL, (const float[]){0.25f, 1});

    const char *path = scratch_path("moments.safetensors");
    for (size_t step = 0; step < COUNT_OF(weight_gradients); step++) {
        Optimizer *optimizer = optimizer_new(g, &set, &settings);
        assert_ok(step == 0 ||
                      moments_load(optimizer, &(Strings){&(char *){(char *)path}, 1}, &error),
                  &error);
        set_gradient(g, weight, weight_gradients[step]);
        if (step != 2) {
            set_gradient(g, bias, bias_gradients[step]);
        }
        optimizer_measure(optimizer, g, 0);
        optimizer_update(optimizer, g, (int64_t)step + 1, 0.05, 0.5);
        parameters_drop_gradients(&set);
        assert_ok(moments_save(optimizer, path, &error), &error);
        optimizer_free(optimizer);
    }
    check_values(device, weight, (const double[]){0.5032230164, -1.0943815705, 1.9539659568});
    check_values(device, bias, (const double[]){0.2146500962, 0.9186749523});
    parameters_free(&set);
    graph_free(g);
    device_free(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(novograd_is_nemos)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
