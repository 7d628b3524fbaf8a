/* A model with adapters against the same model with their sums for weights, whose gradients the
 * other tests hold to the peers'. */
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "models/espnet_rig.h"
#include "models/lora.h"
#include "models/weights.h"

enum { RANK = 3 };

#define LORA "lora=3 lora-alpha=4.5"
#define SCALE 1.5

/* A rig's first moments are its last gradients. */
static const float *gradient_in(const Rig *rig, const Parameter *parameter)
{
    for (size_t i = 0; i < rig->optimizer->moments.count; i++) {
        const Moment *moment = &rig->optimizer->moments.items[i];
        if (moment->parameter == parameter) {
            return moment->buffer + parameter->offset;
        }
    }
    fail();
    return NULL;
}

static void assert_close(const float *ours, const double *expected, size_t count, double floor,
                         const char *name)
{
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < count; i++) {
        error += pow(ours[i] - expected[i], 2);
        size += pow(expected[i], 2);
    }
    if (!(sqrt(error) <= 1e-3 * sqrt(size) + floor)) {
        fail_msg("%s is off by %g of %g", name, sqrt(error), sqrt(size));
    }
}

/* Gives the adapter a change to make, and the plain weight the same. */
static void change_both(const Adapter *adapter, Tensor *plain)
{
    AUTO_FREE double *noise = named_noise(plain->parameter->name, tensor_elements(adapter->up));
    float *up = adapter->up->data;
    const float *down = adapter->down->data;
    float *weight = plain->data;
    for (int row = 0; row < plain->rows; row++) {
        for (int k = 0; k < RANK; k++) {
            up[row * RANK + k] = (float)(0.1 * noise[row * RANK + k]);
            for (int col = 0; col < plain->cols; col++) {
                weight[row * plain->cols + col] +=
                    (float)(SCALE * up[row * RANK + k] * down[k * plain->cols + col]);
            }
        }
    }
}

static void assert_chain_rule(const Rig *rig, const Parameter *adapted, const float *dweight,
                              double floor)
{
    const Adapter *adapter = &adapted->adapter;
    int cols = adapted->tensor.cols;
    const float *up = adapter->up->data;
    const float *down = adapter->down->data;
    AUTO_FREE double *dup = allocate(tensor_elements(adapter->up), sizeof *dup);
    AUTO_FREE double *ddown = allocate(tensor_elements(adapter->down), sizeof *ddown);
    for (int i = 0; i < (int)tensor_elements(&adapted->tensor); i++) {
        for (int k = 0; k < RANK; k++) {
            dup[i / cols * RANK + k] += SCALE * dweight[i] * down[k * cols + i % cols];
            ddown[k * cols + i % cols] += SCALE * dweight[i] * up[i / cols * RANK + k];
        }
    }
    assert_close(gradient_in(rig, adapter->up->parameter), dup, tensor_elements(adapter->up), floor,
                 adapter->up->parameter->name);
    assert_close(gradient_in(rig, adapter->down->parameter), ddown, tensor_elements(adapter->down),
                 floor, adapter->down->parameter->name);
}

static Parameter *namesake(const Model *model, const Parameter *parameter)
{
    for (size_t i = 0; i < model->parameters.list.count; i++) {
        if (string_equal(model->parameters.list.items[i]->name, parameter->name)) {
            return model->parameters.list.items[i];
        }
    }
    return NULL;
}

static char *new_folder(void)
{
    static int count;
    char *folder = string_format("%s-%d", scratch_path("lora"), count++);
    Error error;
    assert_ok(folder_make(folder, &error), &error);
    return folder;
}

/* Each weight must be the plain one, or one of its two neighbours in the type. */
static void assert_merges_into(const Rig *adapted, const Rig *plain, DType dtype)
{
    AUTO_FREE char *checkpoint = new_folder();
    AUTO_FREE char *folder = new_folder();
    AUTO(settings_free) Settings settings = {0};
    settings_init(&settings, COMMAND_INFO);
    Error error;
    assert_ok(lora_save(adapted->model, &adapted->settings, checkpoint, &error) &&
                  lora_merge(checkpoint, folder, &error),
              &error);
    Model *merged = model_open(folder, &settings, &error);
    assert_ok(merged, &error);
    weights_keep_types(merged);
    assert_int_equal(weights_saved_type(merged), dtype);
    double step = dtype == DTYPE_BF16 ? 0x1p-7 : dtype == DTYPE_F16 ? 0x1p-10 : 0x1p-20;
    for (size_t p = 0; p < merged->parameters.list.count; p++) {
        const Parameter *parameter = namesake(plain->model, merged->parameters.list.items[p]);
        const Tensor *tensor = &parameter->tensor;
        AUTO_FREE float *ours = weights_fetch(merged, merged->parameters.list.items[p], &error);
        assert_ok(ours, &error);
        AUTO_FREE float *expected = allocate(tensor_elements(tensor), sizeof *expected);
        parameter_download(plain->device, parameter, expected, tensor->data, tensor->rows);
        for (size_t i = 0; i < tensor_elements(tensor); i++) {
            assert_near(ours[i], expected[i],
                        tensor->trains ? step * fabsf(expected[i]) + 2e-7 : 0);
        }
    }
    model_close(merged);
}

static void compare(Rig *adapted, Rig *plain, DType dtype)
{
    const Parameters *set = &adapted->model->parameters;
    for (size_t i = 0; i < set->list.count; i++) {
        const Parameter *parameter = set->list.items[i];
        if (parameter->adapter.up) {
            assert_true(parameter->tensor.dtype == dtype || parameter->spec.layout != LAYOUT_PLAIN);
            change_both(&parameter->adapter, &namesake(plain->model, parameter)->tensor);
        } else if (!parameter->in_adapter) {
            assert_false(parameter->tensor.trains);
            namesake(plain->model, parameter)->tensor.trains = false;
        }
    }
    StepResult expected = rig_step(rig_job(plain));
    assert_near(rig_step(rig_job(adapted)).loss, expected.loss, 2e-5 * expected.loss);
    for (size_t i = 0; i < set->list.count; i++) {
        const Parameter *parameter = set->list.items[i];
        if (parameter->adapter.up) {
            assert_chain_rule(adapted, parameter,
                              gradient_in(plain, namesake(plain->model, parameter)),
                              1e-6 * expected.gradient_norm);
        }
    }
    assert_merges_into(adapted, plain, dtype);
}

/* On a copy of the rig's model in that type. It closes the rig. */
static void check(Rig *source, DType dtype, const char *options)
{
    const Model *model = source->model;
    for (size_t i = 0; i < model->parameters.list.count; i++) {
        model->parameters.list.items[i]->saved_as = dtype;
    }
    AUTO_FREE char *folder = new_folder();
    Error error;
    assert_ok(model->family->save(model, folder, &error), &error);
    const char *list = source->dataset.corpus.utterances.items[0].list;
    AUTO_FREE char *own = string_format("base=%s %s", folder, options);
    AUTO_FREE char *with_lora = string_format(LORA " %s", own);
    Rig plain;
    Rig adapted;
    rig_open_on(&plain, "cpu", folder, list, own);
    rig_open_on(&adapted, "cpu", folder, list, with_lora);
    compare(&adapted, &plain, dtype);
    rig_close(&adapted);
    rig_close(&plain);
    rig_close(source);
}

static void whisper(void **state)
{
    (void)state;
    for (DType dtype = DTYPE_F32; dtype <= DTYPE_F16; dtype++) {
        Rig rig;
        rig_open(&rig, "cpu", WHISPER_MODEL, "");
        check(&rig, dtype,
              dtype == DTYPE_F16 ? "language=de recompute=on dropout=0.1" : "language=de");
    }
}

static void nemo(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"citrinet", ""},
        {"quartznet", ""},
        {"ctc_conformer", ""},
        {"hybrid", ""},
        {"tdt", ""},
        {"streaming", ""},
        {"local_attention", ""},
        {"hybrid", "freeze=joint,ctc_decoder"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Rig rig;
        rig_open_nemo(&rig, "cpu", cases[i][0], "clips", "");
        check(&rig, i % 2 ? DTYPE_F16 : DTYPE_BF16, cases[i][1]);
    }
}

static void espnet(void **state)
{
    (void)state;
    static const char *const groups[] = {"encoders", "decoders", "transformers"};
    AUTO_FREE char *working = getcwd(NULL, 0);
    assert_int_equal(chdir(ESPNET_NETWORKS), 0);
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        AUTO_JSON json_object *cases = espnet_cases(groups[i]);
        struct json_object_iter each;
        json_object_object_foreachC (cases, each) {
            AUTO_FREE char *name = string_format("%s/%s", groups[i], each.key);
            Rig rig;
            rig_open_espnet(&rig, "cpu", name, "");
            check(&rig, DTYPE_F16, "");
        }
    }
    assert_int_equal(chdir(working), 0);
}

static void funasr(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"sensevoice", ""}, {"sensevoice", "freeze=ctc"}, {"nano", ""}, {"nano", "freeze=none"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *folder = path_join(FIXTURES "/funasr", cases[i][0]);
        AUTO_FREE char *list = path_join(folder, "rows.jsonl");
        Rig rig;
        rig_open_on(&rig, "cpu", folder, list, "");
        check(&rig, DTYPE_BF16, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whisper),
        cmocka_unit_test(nemo),
        cmocka_unit_test(espnet),
        cmocka_unit_test(funasr),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
