/* Lets tests/parity/test_formats.py reach the formats. Results go to standard output. */
#include <stdio.h>

#include "base/files.h"
#include "base/log.h"
#include "base/utf8.h"
#include "formats/hub.h"
#include "formats/safetensors.h"
#include "formats/tensorboard.h"
#include "formats/yaml.h"

/* Each takes two arguments. */
typedef bool Command(const char *first, const char *second, Error *error);

static bool repair_text(const char *from, const char *to, Error *error)
{
    AUTO(buffer_free) Buffer text = {0};
    AUTO(buffer_free) Buffer repaired = {0};
    if (!file_read(from, SIZE_MAX, &text, error)) {
        return false;
    }
    utf8_append_repaired(&repaired, text.data, text.length);
    return file_write(to, repaired.data, repaired.length, error);
}

static bool yaml_to_json(const char *from, const char *to, Error *error)
{
    AUTO_JSON json_object *mapping = yaml_read_mapping(from, error);
    return mapping && json_write(to, mapping, error);
}

static bool json_to_yaml(const char *from, const char *to, Error *error)
{
    AUTO_JSON json_object *mapping = json_read_object(from, error);
    return mapping && yaml_write(to, mapping, error);
}

typedef struct Copy {
    TensorFile *file;
    bool ok;
    Error *error;
} Copy;

static void copy_values(void *context, size_t index, Output *output)
{
    Copy *copy = context;
    const StoredTensor *tensor = tensor_file_at(copy->file, index);
    size_t count = shape_elements(&tensor->shape);
    AUTO_FREE float *values = allocate(count, sizeof *values);
    copy->ok &= tensor_file_read(copy->file, tensor, values, copy->error);
    output_write(output, values, count * sizeof *values);
}

static bool copy_tensors(const char *from, const char *to, Error *error)
{
    Copy copy = {tensor_file_open(from, error), true, error};
    if (!copy.file) {
        return false;
    }
    size_t count = tensor_file_count(copy.file);
    AUTO_FREE StoredTensor *tensors = allocate(count, sizeof *tensors);
    for (size_t i = 0; i < count; i++) {
        tensors[i] = *tensor_file_at(copy.file, i);
        tensors[i].dtype = DTYPE_F32; /* as copy_values writes them */
    }
    bool ok = safetensors_write(to, tensors, count, copy_values, &copy, error) && copy.ok;
    tensor_file_close(copy.file);
    return ok;
}

/* Event i has step 2^i - 1, time 1000 + i and value i / 4. */
static bool write_events(const char *tag, const char *to, Error *error)
{
    EventFile *file = event_file_create(to, error);
    bool ok = file != NULL;
    for (int i = 0; ok && i < 40; i++) {
        ok = event_file_add(file, tag, ((int64_t)1 << i) - 1, 1000 + i, i / 4.0, error);
    }
    event_file_close(file);
    return ok;
}

static bool fetch(const char *name, const char *file, Error *error)
{
    HubModel *model = hub_open(name, error);
    bool ok = model && hub_fetch(model, file, error);
    if (ok) {
        printf("%s/%s", hub_folder(model), file);
    }
    hub_close(model);
    return ok;
}

static void print_notice(const char *line)
{
    fprintf(stderr, "%s\n", line);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        Command *run;
    } commands[] = {
        {"repair-text", repair_text},   {"yaml-to-json", yaml_to_json},
        {"json-to-yaml", json_to_yaml}, {"copy-tensors", copy_tensors},
        {"write-events", write_events}, {"fetch", fetch},
    };
    log_set_sink((LogSink){.notice = print_notice});
    Error error = {.message = "usage: probe_formats COMMAND FIRST SECOND"};
    for (size_t i = 0; count == 4 && i < COUNT_OF(commands); i++) {
        if (string_equal(arguments[1], commands[i].name) &&
            commands[i].run(arguments[2], arguments[3], &error)) {
            return 0;
        }
    }
    print_notice(error.message);
    return 1;
}
