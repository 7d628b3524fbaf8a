/* An event file is a series of TFRecords, each holding one Event message of event.proto. */
#include "formats/tensorboard.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/path.h"
#include "formats/png_file.h"
#include "formats/protobuf.h"

#define NAME_PREFIX "events.out.tfevents."

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are little-endian");

enum { EVENT_WALL_TIME = 1, EVENT_STEP = 2, EVENT_FILE_VERSION = 3, EVENT_SUMMARY = 5 };
enum { SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_SIMPLE = 2, VALUE_IMAGE = 4 };
enum { IMAGE_HEIGHT = 1, IMAGE_WIDTH = 2, IMAGE_CHANNELS = 3, IMAGE_BYTES = 4 };

struct EventFile {
    FILE *stream;
    char *path;
    uint32_t remainders[256]; /* of each byte under CRC-32C, which zlib lacks */
};

static void find_remainders(EventFile *file)
{
    for (uint32_t byte = 0; byte < COUNT_OF(file->remainders); byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78u : 0);
        }
        file->remainders[byte] = crc;
    }
}

/* The bytes, and their checksum under TFRecord's mask. */
static void put_checked(const EventFile *file, Buffer *record, const void *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc = crc >> 8 ^ file->remainders[(crc ^ ((const uint8_t *)bytes)[i]) & 0xff];
    }
    crc = ~crc;
    uint32_t masked = (crc >> 15 | crc << 17) + 0xA282EAD8u;
    buffer_append(record, bytes, size);
    buffer_append(record, &masked, sizeof masked);
}

static bool write_record(EventFile *file, const Buffer *event, Error *error)
{
    AUTO(buffer_free) Buffer record = {0};
    uint64_t length = event->length;
    put_checked(file, &record, &length, sizeof length);
    put_checked(file, &record, event->data, event->length);
    if (fwrite(record.data, record.length, 1, file->stream) != 1 || fflush(file->stream) != 0) {
        return FAIL_ERRNO(error, "cannot write %s", file->path);
    }
    return true;
}

EventFile *event_file_create(const char *path, Error *error)
{
    FILE *stream = fopen(path, "wbe");
    if (!stream) {
        error_set_errno(error, "cannot write %s", path);
        return NULL;
    }
    EventFile *file = allocate(1, sizeof *file);
    *file = (EventFile){stream, string_copy(path)};
    find_remainders(file);
    const char *version = "brain.Event:2";
    AUTO(buffer_free) Buffer event = {0};
    protobuf_put_double(&event, EVENT_WALL_TIME, clock_wall_seconds());
    protobuf_put_bytes(&event, EVENT_FILE_VERSION, version, strlen(version));
    if (!write_record(file, &event, error)) {
        event_file_close(file);
        return NULL;
    }
    return file;
}

EventFile *event_file_replace(const char *folder, const char *suffix, Error *error)
{
    AUTO(strings_free) Strings names = {0};
    bool ok = folder_make(folder, error) && folder_list(folder, &names, error);
    for (size_t i = 0; ok && i < names.count; i++) {
        AUTO_FREE char *old = path_join(folder, names.items[i]);
        bool ours =
            string_starts_with(names.items[i], NAME_PREFIX) && string_ends_with(old, suffix);
        ok = !ours || tree_remove(old, error);
    }
    /* Under a new name, because a running TensorBoard never reads a file from its start again. */
    AUTO_FREE char *path =
        string_format("%s/" NAME_PREFIX "%.0f%s", folder, clock_wall_seconds(), suffix);
    return ok ? event_file_create(path, error) : NULL;
}

void event_file_close(EventFile *file)
{
    if (file) {
        fclose(file->stream);
        free(file->path);
        free(file);
    }
}

/* `value` lacks only its tag. */
static bool add_value(EventFile *file, const char *tag, int64_t step, double wall_time,
                      const Buffer *value, Error *error)
{
    AUTO(buffer_free) Buffer tagged = {0};
    protobuf_put_bytes(&tagged, VALUE_TAG, tag, strlen(tag));
    buffer_append(&tagged, value->data, value->length);

    AUTO(buffer_free) Buffer summary = {0};
    protobuf_put_bytes(&summary, SUMMARY_VALUE, tagged.data, tagged.length);

    AUTO(buffer_free) Buffer event = {0};
    protobuf_put_double(&event, EVENT_WALL_TIME, wall_time);
    protobuf_put_number(&event, EVENT_STEP, (uint64_t)step);
    protobuf_put_bytes(&event, EVENT_SUMMARY, summary.data, summary.length);
    return write_record(file, &event, error);
}

bool event_file_add(EventFile *file, const char *tag, int64_t step, double wall_time, double value,
                    Error *error)
{
    AUTO(buffer_free) Buffer scalar = {0};
    protobuf_put_float(&scalar, VALUE_SIMPLE, (float)value);
    return add_value(file, tag, step, wall_time, &scalar, error);
}

bool event_file_add_png(EventFile *file, const char *tag, int64_t step, double wall_time,
                        const Buffer *png, Error *error)
{
    int width;
    int height;
    if (!png_measure(png, &width, &height)) {
        return FAIL(error, "the picture for %s is no PNG", tag);
    }
    AUTO(buffer_free) Buffer image = {0};
    protobuf_put_number(&image, IMAGE_HEIGHT, height);
    protobuf_put_number(&image, IMAGE_WIDTH, width);
    protobuf_put_number(&image, IMAGE_CHANNELS, 3);
    protobuf_put_bytes(&image, IMAGE_BYTES, png->data, png->length);

    AUTO(buffer_free) Buffer value = {0};
    protobuf_put_bytes(&value, VALUE_IMAGE, image.data, image.length);
    return add_value(file, tag, step, wall_time, &value, error);
}
