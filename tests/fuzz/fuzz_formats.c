/* The targets for src/formats, and for the settings' config files. */
#include <string.h>
#include <unistd.h>

#include "base/utf8.h"
#include "formats/mindspeed.h"
#include "formats/mvn_file.h"
#include "formats/nemo_archive.h"
#include "formats/nemo_config.h"
#include "formats/omegaconf.h"
#include "formats/tar.h"
#include "formats/tar_header.h"
#include "formats/yaml.h"
#include "fuzz/bundle.h"
#include "fuzz/fuzz.h"
#include "settings/config.h"

/* A view may repeat a few stored elements millions of times, which is slow and shows nothing. */
enum { MOST_ELEMENTS_READ = 1 << 16 };

static Error error;

/* What is written must read back, and be written the same again. */
void fuzz_json(const Buffer *input)
{
    AUTO_JSON json_object *value = json_parse(input->data, input->length, &error);
    if (!fuzz_passed(value, &error)) {
        return;
    }
    const char *text;
    fuzz_passed(json_get_int(value, "a", &(int){0}, &error), &error);
    fuzz_passed(json_get_real(value, "a", &(double){0}, &error), &error);
    fuzz_passed(json_get_bool(value, "a", &(bool){0}, &error), &error);
    fuzz_passed(json_get_string(value, "a", &text, &error), &error);
    AUTO_FREE char *line = json_line(value);
    EXPECT(utf8_valid(line, strlen(line)) && !strchr(line, '\n'));
    AUTO_JSON json_object *again = json_parse(line, strlen(line), &error);
    EXPECT(again);
    AUTO_FREE char *second = json_line(again);
    EXPECT(string_equal(line, second));
}

static void read_settings(const char *path, Command command)
{
    AUTO(settings_free) Settings settings;
    settings_init(&settings, command);
    if (fuzz_passed(config_read(&settings, path, &error), &error)) {
        fuzz_passed(options_complete(&settings, &error), &error);
        AUTO_JSON json_object *saved = config_for_checkpoint(&settings);
        EXPECT(config_compare(&settings, saved, &error));
    }
}

void fuzz_yaml(const Buffer *input)
{
    AUTO_JSON json_object *config = nemo_config_parse("input", input, &error);
    if (fuzz_passed(config, &error)) {
        AUTO(buffer_free) Buffer text = {0};
        fuzz_passed(yaml_format(config, &text, &error), &error);
    }
    EXPECT(bundle_write("config.yaml", input->data, input->length));
    read_settings("config.yaml", input->length % 4 ? COMMAND_TRAIN : COMMAND_EVAL);
}

static void read_tensors(const TensorFile *file)
{
    for (size_t i = 0; i < tensor_file_count(file); i++) {
        const StoredTensor *tensor = tensor_file_at(file, i);
        size_t count = shape_elements(&tensor->shape);
        EXPECT(tensor_file_find(file, tensor->name) == tensor);
        if (count <= MOST_ELEMENTS_READ) {
            AUTO_FREE float *values = allocate(count, sizeof *values);
            AUTO_FREE char *bytes = allocate(count, dtype_size(tensor->dtype));
            fuzz_passed(tensor_file_read(file, tensor, values, &error), &error);
            fuzz_passed(tensor_file_read_raw(file, tensor, bytes, &error), &error);
        }
    }
}

static void read_weights(const char *path)
{
    TensorFile *file = tensor_file_open(path, &error);
    if (fuzz_passed(file, &error)) {
        read_tensors(file);
    }
    tensor_file_close(file);
}

static void read_bare_pickle(const char *path)
{
    Extent file;
    if (!extent_open(path, &file, &error)) {
        return;
    }
    AUTO(arena_free) Arena arena = {0};
    const Pickle *root = pickle_read(file, &(uint64_t){0}, &arena, NULL, &error);
    close(file.descriptor);
    if (fuzz_passed(root, &error)) {
        AUTO_JSON json_object *config = omegaconf_from_pickle(root, &error);
        fuzz_passed(config, &error);
    }
}

/* The first file as a bare pickle, as weights in either form, and as a Lightning checkpoint. */
void fuzz_torch(const Buffer *input)
{
    AUTO(strings_free) Strings names = {0};
    bundle_unpack(input, "weights", &names);
    if (names.count) {
        read_bare_pickle(names.items[0]);
        read_weights(names.items[0]);
        AUTO_JSON json_object *config = NULL;
        fuzz_passed(nemo_config_from_checkpoint(names.items[0], &config, &error), &error);
    }
}

/* The files as a checkpoint folder of MindSpeed-MM's. */
void fuzz_dcp(const Buffer *input)
{
    AUTO(strings_free) Strings names = {0};
    bundle_unpack(input, DCP_METADATA, &names);
    AUTO_FREE char *weights = mindspeed_find_weights(".", &error);
    if (fuzz_passed(weights, &error)) {
        EXPECT(mindspeed_recognises("."));
        read_weights(weights);
    }
}

/* A change to a header's length would otherwise nearly always be refused as such. */
static void mend_header_length(const char *path)
{
    AUTO(buffer_free) Buffer file = bundle_read(path);
    const char *brace = memrchr(file.data, '}', file.length);
    uint64_t length;
    if (brace && (size_t)(brace - file.data) >= sizeof length) {
        length = brace + 1 + strspn(brace + 1, " ") - file.data - sizeof length;
        memcpy(file.data, &length, sizeof length);
        EXPECT(bundle_write(path, file.data, file.length));
    }
}

/* The first file, which may be the index of the others. */
void fuzz_safetensors(const Buffer *input)
{
    AUTO(strings_free) Strings names = {0};
    bundle_unpack(input, "model.safetensors", &names);
    if (!names.count) {
        return;
    }
    read_weights(names.items[0]);
    for (size_t i = 0; i < names.count; i++) {
        if (string_ends_with(names.items[i], ".safetensors")) {
            mend_header_length(names.items[i]);
        }
    }
    read_weights(names.items[0]);
}

/* Gives each block that looks like a tar's header its right checksum. True if one changed. */
static bool mend_tar_checksums(const char *path)
{
    AUTO(buffer_free) Buffer file = bundle_read(path);
    bool changed = false;
    for (size_t at = 0; at + TAR_BLOCK <= file.length; at += TAR_BLOCK) {
        TarHeader *header = (TarHeader *)(file.data + at);
        AUTO_FREE char *sum = string_format("%06o", tar_header_sum(header));
        size_t size = strlen(sum) + 1;
        if (memcmp(header->magic, "ustar", strlen("ustar")) == 0 &&
            memcmp(header->checksum, sum, size) != 0) {
            memcpy(header->checksum, sum, size);
            changed = true;
        }
    }
    return changed && bundle_write(path, file.data, file.length);
}

static void read_archive(const char *path)
{
    Tar *tar = tar_open(path, &error);
    fuzz_passed(tar, &error);
    for (size_t i = 0; tar && i < tar_count(tar); i++) {
        const TarMember *member = tar_at(tar, i);
        char last;
        EXPECT(tar_find(tar, member->name));
        EXPECT(!member->size ||
               extent_read(tar_extent(tar, member), member->size - 1, &last, 1, &error));
    }
    tar_close(tar);

    AUTO(nemo_archive_free) NemoArchive archive = {0};
    if (nemo_archive_recognises(path) &&
        fuzz_passed(nemo_archive_read(path, &archive, &error), &error)) {
        nemo_archive_find(&archive, "tokenizer.model");
        if (archive.weights) {
            read_tensors(archive.weights);
        }
    }
}

/* The first file or folder, as a tar and as any of NeMo's forms. */
void fuzz_archive(const Buffer *input)
{
    AUTO(strings_free) Strings names = {0};
    bundle_unpack(input, "model.nemo", &names);
    if (names.count) {
        read_archive(names.items[0]);
        if (mend_tar_checksums(names.items[0])) {
            read_archive(names.items[0]);
        }
    }
}

void fuzz_mvn(const Buffer *input)
{
    AUTO(mvn_free) Mvn mvn = {0};
    AUTO(mvn_free) Mvn again = {0};
    bundle_write("am.mvn", input->data, input->length);
    if (fuzz_passed(mvn_read("am.mvn", &mvn, &error), &error)) {
        EXPECT(mvn_write("again.mvn", &mvn, &error) && mvn_read("again.mvn", &again, &error));
        EXPECT(again.shifts.count == mvn.scales.count);
        for (size_t i = 0; i < again.shifts.count; i++) {
            EXPECT(again.shifts.items[i] == mvn.shifts.items[i]);
            EXPECT(again.scales.items[i] == mvn.scales.items[i]);
        }
    }
}
