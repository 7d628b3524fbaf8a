#include "models/rig.h"

#include <math.h>
#include <string.h>

#include "backends/backends.h"
#include "base/files.h"
#include "base/path.h"
#include "models/lora.h"
#include "settings/options.h"
#include "train/moments.h"

static void set_options(Settings *settings, const char *options)
{
    AUTO_FREE char *text = string_format("betas=0,0.999 %s", options);
    char *rest = NULL;
    for (char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        const char *name = strsep(&word, "=");
        Error error;
        const Option *option = option_find(COMMAND_TRAIN, name, &error);
        assert_ok(option && option_set(settings, option, word, SOURCE_FLAG, &error), &error);
    }
}

static void load_clips(Rig *rig, char *list)
{
    Error error;
    assert_ok(model_read_dataset(rig->model, &rig->settings, &list, 1, true, &rig->dataset, &error),
              &error);
    rig->count = (int)rig->dataset.corpus.utterances.count;
    assert_true(rig->count <= CLIPS && rig->dataset.dropped.count == 0);
    for (int i = 0; i < rig->count; i++) {
        rig->examples[i] = example_load(rig->model, &rig->dataset.corpus.utterances.items[i], i + 1,
                                        (ExampleRecipe){.labels = true});
        assert_non_null(rig->examples[i].features);
    }
}

static json_object *read_expected(const char *path)
{
    Error error;
    json_object *expected = json_read_object(path, &error);
    assert_ok(expected, &error);
    return expected;
}

static bool set_up(Rig *rig, const char *back_end, const char *model, const char *options,
                   Error *error)
{
    *rig = (Rig){0};
    settings_init(&rig->settings, COMMAND_TRAIN);
    set_options(&rig->settings, options);
    BackendRequest request = {back_end, .threads = 1};
    request.fp32 = string_equal(rig->settings.precision, "fp32");
    Backend backend;
    assert_ok(backend_open(&request, &backend, error), error);
    rig->kernels = backend.kernels;
    rig->device = device_new(&backend);
    rig->g = graph_new(rig->device);
    rig->g->recompute = rig->settings.recompute;
    rig->model = model_open(model, &rig->settings, error);
    if (!rig->model) {
        return false;
    }
    for (size_t i = 0; i < rig->settings.freeze.count; i++) {
        const char *prefix = rig->settings.freeze.items[i];
        assert_true(string_equal(prefix, "none") ||
                    parameters_freeze(&rig->model->parameters, prefix) > 0);
    }
    if (!lora_prepare(rig->model, &rig->settings, error) ||
        !model_load(rig->model, rig->g, 0, error)) {
        return false;
    }
    rig->optimizer = optimizer_new(rig->g, &rig->model->parameters, &rig->settings);
    return true;
}

bool rig_try(Rig *rig, const char *back_end, const char *model, const char *options, Error *error)
{
    if (!set_up(rig, back_end, model, options, error)) {
        return false;
    }
    rig->whisper = (const Whisper *)rig->model;
    load_clips(rig, WHISPER_FIXTURES "/clips.json");
    rig->expected = read_expected(WHISPER_FIXTURES "/expected.json");
    return true;
}

void rig_open_nemo(Rig *rig, const char *back_end, const char *kind, const char *clips,
                   const char *options)
{
    AUTO_FREE char *model = string_format(NEMO_FIXTURES "/%s.nemo", kind);
    AUTO_FREE char *list = string_format(NEMO_FIXTURES "/%s.json", clips);
    rig_open_on(rig, back_end, model, list, options);
    rig->nemo = (const Nemo *)rig->model;
    AUTO_JSON json_object *all = read_expected(NEMO_FIXTURES "/expected.json");
    rig->expected = json_object_get(json_member(all, kind));
}

void rig_open_on(Rig *rig, const char *back_end, const char *model, const char *list,
                 const char *options)
{
    Error error;
    assert_ok(set_up(rig, back_end, model, options, &error), &error);
    AUTO_FREE char *path = string_copy(list);
    load_clips(rig, path);
}

void rig_open(Rig *rig, const char *back_end, const char *model, const char *options)
{
    Error error;
    assert_ok(rig_try(rig, back_end, model, options, &error), &error);
}

void rig_close(Rig *rig)
{
    for (int i = 0; i < CLIPS; i++) {
        example_free(&rig->examples[i]);
    }
    json_object_put(rig->expected);
    dataset_free(&rig->dataset);
    optimizer_free(rig->optimizer);
    model_close(rig->model);
    graph_free(rig->g);
    assert_int_equal(pool_bytes_in_use(rig->device->pool), 0);
    device_free(rig->device);
    settings_free(&rig->settings);
}

StepJob rig_job(Rig *rig)
{
    return (StepJob){rig->model, rig->g,     rig->optimizer, rig->examples,
                     rig->count, rig->count, .update = 1};
}

StepResult rig_step(StepJob job)
{
    StepResult result;
    Error error;
    assert_ok(train_step(&job, &result, &error), &error);
    assert_true(result.updated);
    return result;
}

static void validate(Rig *rig, const Example *examples, int count, double *sums)
{
    const Model *model = rig->model;
    Loss losses[MAX_LOSSES];
    for (int i = 0; i < model->loss_count; i++) {
        losses[i] = (Loss){i};
    }
    Transcript transcripts[CLIPS * MAX_HEADS] = {0};
    Error error;
    assert_ok(
        model->family->transcribe(model, rig->g, examples, count, losses, transcripts, &error),
        &error);
    graph_collect(rig->g, sums);
    for (int i = 0; i < count * model->head_count; i++) {
        assert_true(transcripts[i].segments.count > 0);
        transcript_free(&transcripts[i]);
    }
}

void rig_assert_labels_are_optional(Rig *rig)
{
    double without[GRAPH_TOTALS];
    double with[GRAPH_TOTALS];
    tokens_free(&rig->examples[0].labels); /* as validation leaves a misfit */
    memset(rig->examples[0].counts, 0, sizeof rig->examples[0].counts);
    validate(rig, rig->examples + 1, rig->count - 1, without);
    validate(rig, rig->examples, rig->count, with);
    assert_true(without[0] > 0);
    assert_memory_equal(with, without, sizeof with);
}

const char *rig_save_gradients(const Rig *rig, const char *name)
{
    Error error;
    const char *path = scratch_path(name);
    assert_ok(moments_save(rig->optimizer, path, &error), &error);
    return path;
}

float *read_values(const char *path, const char *name)
{
    Error error;
    TensorFile *file = tensor_file_open(path, &error);
    assert_ok(file, &error);
    const StoredTensor *stored = tensor_file_find(file, name);
    float *values = stored ? allocate(shape_elements(&stored->shape), sizeof *values) : NULL;
    assert_ok(!stored || tensor_file_read(file, stored, values, &error), &error);
    tensor_file_close(file);
    return values;
}

float *read_gradient(const char *path, const Parameter *parameter)
{
    AUTO_FREE char *name = string_format("%s.exp_avg", parameter->name);
    return read_values(path, name);
}

double norm_of(const float *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += (double)values[i] * values[i];
    }
    return sqrt(sum);
}

float *download(Graph *g, const Tensor *x)
{
    float *values = allocate(tensor_elements(x), sizeof *values);
    graph_download(g, values, x->data, tensor_elements(x) * sizeof *values);
    Error error;
    assert_ok(graph_check(g, &error), &error);
    return values;
}

const char *model_copy(const char *name)
{
    const char *folder = scratch_path(name);
    AUTO(strings_free) Strings files = {0};
    Error error;
    assert_ok(folder_make(folder, &error) && folder_list(WHISPER_MODEL, &files, &error), &error);
    for (size_t i = 0; i < files.count; i++) {
        AUTO_FREE char *from = path_join(WHISPER_MODEL, files.items[i]);
        AUTO_FREE char *to = path_join(folder, files.items[i]);
        assert_ok(file_copy(from, to, &error), &error);
    }
    return folder;
}

void model_edit(const char *folder, const char *file, const char *changes)
{
    Error error;
    AUTO_FREE char *path = path_join(folder, file);
    AUTO_JSON json_object *json = json_read_object(path, &error);
    AUTO_JSON json_object *members = json_parse(changes, strlen(changes), &error);
    assert_ok(json && members, &error);
    struct json_object_iter member;
    json_object_object_foreachC (members, member) {
        json_object_object_add(json, member.key, json_object_get(member.val));
    }
    assert_ok(json_write(path, json, &error), &error);
}

const char *english_only_model(void)
{
    const char *folder = model_copy("english");
    model_edit(folder, "generation_config.json",
               "{\"is_multilingual\": false, \"lang_to_id\": null, \"task_to_id\": null}");
    return folder;
}

double real_at(json_object *object, const char *key)
{
    json_object *value = json_member(object, key);
    assert_non_null(value);
    return json_object_get_double(value);
}
