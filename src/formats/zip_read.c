#include "formats/checksum.h"
#include "formats/zip.h"

#include <string.h>
#include <zlib.h>

#include "formats/zip_records.h"

enum { MAX_DIRECTORY_BYTES = 64 << 20, PIECE_BYTES = 1 << 16 };

static const char CORRUPT[] = "its zip directory is corrupt";

/* A comment of up to 64 KiB may follow the last record. */
static bool find_end(Extent file, ZipEnd *end, uint64_t *offset, Error *error)
{
    size_t length = MIN(file.size, sizeof *end + UINT16_MAX);
    AUTO_FREE char *tail = allocate(length, 1);
    if (!extent_read(file, file.size - length, tail, length, error)) {
        return false;
    }
    for (size_t back = sizeof *end; back <= length; back++) {
        memcpy(end, tail + length - back, sizeof *end);
        if (end->signature == ZIP_END && end->comment_length <= back - sizeof *end) {
            *offset = file.size - back;
            return true;
        }
    }
    return FAIL(error, "cut short: its zip directory is missing");
}

static bool find_directory(Extent file, Extent *directory, uint64_t *count, Error *error)
{
    ZipEnd end;
    uint64_t offset;
    ZipLocator locator = {0};
    if (!find_end(file, &end, &offset, error) ||
        (offset >= sizeof locator &&
         !extent_read(file, offset - sizeof locator, &locator, sizeof locator, error))) {
        return false;
    }
    ZipWideEnd wide = {.signature = ZIP_WIDE_END,
                       .count = end.count,
                       .directory_size = end.directory_size,
                       .directory_offset = end.directory_offset};
    bool found = locator.signature != ZIP_LOCATOR ||
                 extent_read(file, locator.wide_end_offset, &wide, sizeof wide, error);
    if (!found || wide.signature != ZIP_WIDE_END ||
        !extent_holds(file, wide.directory_offset, wide.directory_size)) {
        return FAIL(error, CORRUPT);
    }
    *directory = extent_part(file, wide.directory_offset, wide.directory_size);
    *count = wide.count;
    return true;
}

/* Replaces the numbers that did not fit in 32 bits with those of the extra fields. */
static bool widen(const char *extra, size_t length, uint64_t *numbers, size_t count)
{
    ZipField field = {0};
    size_t at = 0;
    while (field.kind != ZIP_WIDE_FIELD && at + field.length + sizeof field <= length) {
        at += field.length;
        memcpy(&field, extra + at, sizeof field);
        at += sizeof field;
    }
    size_t end = field.kind == ZIP_WIDE_FIELD ? MIN(at + field.length, length) : 0;
    for (size_t i = 0; i < count; i++) {
        if (numbers[i] == UINT32_MAX) {
            if (at + sizeof *numbers > end) {
                return false;
            }
            memcpy(&numbers[i], extra + at, sizeof *numbers);
            at += sizeof *numbers;
        }
    }
    return true;
}

static bool add_member(Zip *zip, const Buffer *directory, size_t *at)
{
    ZipCentral record;
    if (*at + sizeof record > directory->length) {
        return false;
    }
    memcpy(&record, directory->data + *at, sizeof record);
    const char *name = directory->data + *at + sizeof record;
    ZipFacts facts = record.facts;
    *at += sizeof record + facts.name_length + facts.extra_length + record.comment_length;
    uint64_t numbers[] = {facts.size, facts.stored_size, record.header_offset};
    if (record.signature != ZIP_CENTRAL || *at > directory->length ||
        !widen(name + facts.name_length, facts.extra_length, numbers, COUNT_OF(numbers)) ||
        string_map_get(&zip->places, name, facts.name_length) >= 0) {
        return false;
    }
    ZipMember member = {
        .name = string_map_set(&zip->places, name, facts.name_length, (int32_t)zip->members.count),
        .size = numbers[0],
        .header_offset = numbers[2],
        .checksum = facts.checksum,
        .encoded = facts.method || (facts.flags & ZIP_FLAG_ENCRYPTED),
    };
    array_push(&zip->members, member);
    return true;
}

bool zip_read(Extent file, Zip *zip, Error *error)
{
    zip->file = file;
    Extent place;
    uint64_t count;
    AUTO(buffer_free) Buffer directory = {0};
    if (!find_directory(file, &place, &count, error)) {
        return false;
    }
    if (!extent_load(place, MAX_DIRECTORY_BYTES, &directory, error)) {
        return FAIL_WITHIN(error, "its zip directory");
    }
    for (size_t at = 0; zip->members.count < count;) {
        if (!add_member(zip, &directory, &at)) {
            return FAIL(error, CORRUPT);
        }
    }
    return true;
}

void zip_free(Zip *zip)
{
    free(zip->members.items);
    string_map_free(&zip->places);
    *zip = (Zip){0};
}

const ZipMember *zip_find(const Zip *zip, const char *name)
{
    int32_t place = string_map_get(&zip->places, name, strlen(name));
    return place < 0 ? NULL : &zip->members.items[place];
}

bool zip_locate(const Zip *zip, const ZipMember *member, Extent *bytes, Error *error)
{
    if (member->encoded) {
        return FAIL(error, "%s is compressed or encrypted; only stored members can be read",
                    member->name);
    }
    ZipLocal local = {0};
    bool found = extent_read(zip->file, member->header_offset, &local, sizeof local, error);
    uint64_t start =
        member->header_offset + sizeof local + local.facts.name_length + local.facts.extra_length;
    if (!found || local.signature != ZIP_LOCAL || !extent_holds(zip->file, start, member->size)) {
        return FAIL(error, "the zip header of %s is corrupt", member->name);
    }
    *bytes = extent_part(zip->file, start, member->size);
    return true;
}

/* The buffer grows with what comes out, so that a false size allocates nothing. */
static bool inflate_member(Extent packed, uint64_t size, Buffer *bytes, Error *error)
{
    AUTO_FREE Bytef *input = allocate(2, PIECE_BYTES);
    Bytef *output = input + PIECE_BYTES;
    z_stream stream = {0};
    int status = inflateInit2(&stream, -MAX_WBITS);
    bool ok = true;
    while (ok && status == Z_OK && bytes->length <= size) {
        stream.next_in = input;
        stream.avail_in = MIN(packed.size - stream.total_in, PIECE_BYTES);
        stream.next_out = output;
        stream.avail_out = PIECE_BYTES;
        ok = extent_read(packed, stream.total_in, input, stream.avail_in, error);
        status = inflate(&stream, Z_NO_FLUSH);
        buffer_append(bytes, output, PIECE_BYTES - stream.avail_out);
    }
    inflateEnd(&stream);
    return ok && ((status == Z_STREAM_END && bytes->length == size) ||
                  FAIL(error, "damaged, or compressed in another way than deflate"));
}

static bool load_member(const Zip *zip, const ZipMember *member, Buffer *bytes, Error *error)
{
    Extent place;
    if (!member->encoded) {
        return zip_locate(zip, member, &place, error) &&
               extent_load(place, member->size, bytes, error);
    }
    /* A deflate stream marks its own end, so only its start is needed. */
    ZipMember start = {.name = member->name, .header_offset = member->header_offset};
    if (!zip_locate(zip, &start, &place, error)) {
        return false;
    }
    place.size = zip->file.start + zip->file.size - place.start;
    return inflate_member(place, member->size, bytes, error);
}

bool zip_load(const Zip *zip, const ZipMember *member, size_t limit, Buffer *bytes, Error *error)
{
    if (member->size > limit) {
        return FAIL(error, "larger than the limit of %zu bytes", limit);
    }
    return load_member(zip, member, bytes, error) &&
           checksum_agrees(checksum_bytes(0, bytes->data, bytes->length), member->checksum, error);
}
