#include "models/espnet_rig.h"

#include <math.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "backends/backends.h"
#include "base/files.h"
#include "base/path.h"
#include "models/espnet/family.h"
#include "models/weights.h"
#include "settings/options.h"

static const double GAIN = 1.5;

json_object *espnet_cases(const char *group)
{
    Error error;
    AUTO_FREE char *path = string_format(ESPNET_NETWORKS "/%s.cases", group);
    json_object *cases = json_read_object(path, &error);
    assert_ok(cases, &error);
    return cases;
}

double *named_noise(const char *name, size_t count)
{
    double *values = allocate(count, sizeof *values);
    uint32_t start = (uint32_t)crc32_z(0, (const Bytef *)name, strlen(name));
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = start + (uint32_t)i;
        bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
        bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
        values[i] = (bits ^ bits >> 16) / 0x1p31 - 1;
    }
    return values;
}

/* As model_peer.py's weights_for. */
static void fill(const Parameter *parameter)
{
    const char *name = parameter->name;
    Shape shape = weights_shape(parameter);
    size_t count = shape_elements(&shape);
    double scale = shape.rank > 1 ? GAIN * sqrt(3.0 * (double)shape.sizes[0] / (double)count) : 0.3;
    bool about_one = shape.rank == 1 &&
                     (string_ends_with(name, "weight") || string_ends_with(name, "running_var"));
    AUTO_FREE double *noise = named_noise(name, count);
    AUTO_FREE float *values = allocate(count, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        values[i] = (float)(scale * noise[i] + about_one);
    }
    parameter_store(parameter, NULL, parameter->spec.values ? parameter->spec.values : values);
}

/* Returns a scratch folder, so that the rig reads the weights as it would any model's. */
static const char *write_model(json_object *description)
{
    const char *folder = scratch_path("espnet");
    AUTO_FREE char *path = path_join(folder, "model.json");
    AUTO(settings_free) Settings settings = {0};
    settings_init(&settings, COMMAND_TRAIN);
    settings.base = string_copy(path);
    Error error;
    Backend backend;
    assert_ok(folder_make(folder, &error) && json_write(path, description, &error) &&
                  backend_open(&(BackendRequest){"reference"}, &backend, &error),
              &error);
    Device *device = device_new(&backend);
    Graph *g = graph_new(device);
    Model *model = model_open(path, &settings, &error);
    assert_ok(model, &error);
    parameters_allocate(&model->parameters, g);
    for (size_t i = 0; i < model->parameters.list.count; i++) {
        fill(model->parameters.list.items[i]);
    }
    AUTO_FREE char *weights = path_join(folder, ESPNET_WEIGHTS);
    assert_ok(weights_save_for_torch(model, weights, &error), &error);
    model_close(model);
    graph_free(g);
    device_free(device);
    return folder;
}

void rig_open_espnet(Rig *rig, const char *back_end, const char *name, const char *options)
{
    AUTO_FREE char *group = path_parent(name);
    AUTO_JSON json_object *cases = espnet_cases(group);
    json_object *expected = json_member(cases, path_name(name));
    assert_non_null(expected);
    const char *model = write_model(json_member(expected, "model"));
    AUTO_FREE char *list = string_format(ESPNET_NETWORKS "/%s.json",
                                         json_object_get_string(json_member(expected, "batch")));
    AUTO_FREE char *all = string_format("base=%s %s", model, options);
    /* As in ESPnet, the paths in a data.json start from the working folder. */
    AUTO_FREE char *working = getcwd(NULL, 0);
    assert_int_equal(chdir(ESPNET_NETWORKS), 0);
    rig_open_on(rig, back_end, model, list, all);
    assert_int_equal(chdir(working), 0);
    rig->expected = json_object_get(expected);
}
