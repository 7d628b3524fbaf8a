/* libarchive would convert names through the locale, and does not verify a gzip's checksum. */
#include "base/environment.h"
#include "formats/tar.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/arena.h"
#include "formats/tar_header.h"

enum { PIECE_BYTES = 1 << 18, MAX_EXTENSION_BYTES = 1 << 20 };

/* Weights and audio shrink by less than half, and zeros a thousandfold. */
enum { MAX_EXPANSION = 100, EXPANSION_FREE_BYTES = 64 << 20 };

static const char GZIP_MAGIC[] = "\x1f\x8b";

struct Tar {
    Extent file;
    bool compressed;
    Arena names;
    ARRAY(TarMember) members;
    const char *first_link;
};

/* What extension headers have said about the next member. */
typedef struct Overrides {
    const char *name;
    bool has_size;
    int64_t size;
    bool sparse;
} Overrides;

/* `*size` is that of the gzip data before, and that of its contents after. */
static bool inflate_all(gzFile from, FILE *to, const char *folder, uint64_t *size, Error *error)
{
    AUTO_FREE char *piece = reallocate(NULL, PIECE_BYTES, 1);
    uint64_t most = MAX(*size * MAX_EXPANSION, EXPANSION_FREE_BYTES);
    *size = 0;
    for (int got; (got = gzread(from, piece, PIECE_BYTES)) > 0; *size += got) {
        if (*size + got > most) {
            return FAIL(error, "it unpacks to over %d times its size; if you trust it, gunzip it",
                        MAX_EXPANSION);
        }
        if (fwrite(piece, 1, got, to) != (size_t)got || fflush(to) != 0) {
            return FAIL_ERRNO(error, "cannot unpack it in %s (set TMPDIR to move that)", folder);
        }
    }
    int status;
    gzerror(from, &status);
    if (status == Z_ERRNO) {
        return FAIL_ERRNO(error, "cannot read");
    }
    return status == Z_OK || FAIL(error, "%s",
                                  status == Z_BUF_ERROR ? "cut short within its gzip data"
                                                        : "its gzip data is corrupt");
}

/* Puts an unpacked copy in the file's place. */
static bool undo_gzip(Extent *file, Error *error)
{
    const char *folder = environment_value("TMPDIR", "/tmp");
    AUTO_FREE char *name = string_format("%s/stapes-XXXXXX", folder);
    int copy = mkostemp(name, O_CLOEXEC);
    if (copy < 0) {
        return FAIL_ERRNO(error, "cannot unpack it in %s (set TMPDIR to move that)", folder);
    }
    unlink(name);
    gzFile from = gzdopen(file->descriptor, "rb");
    FILE *to = fdopen(fcntl(copy, F_DUPFD_CLOEXEC, 0), "wb");
    file->descriptor = copy;
    bool ok = from && to ? inflate_all(from, to, folder, &file->size, error)
                         : FAIL_ERRNO(error, "cannot unpack it");
    gzclose(from);
    if (to) {
        fclose(to);
    }
    return ok;
}

/* Octal, or after a first byte of 128, big-endian binary. */
static bool read_number(const char *field, size_t width, int64_t *number)
{
    *number = 0;
    size_t i = 0;
    if (field[0] == '\x80') {
        for (i = 1; i < width && *number < (INT64_MAX >> 8); i++) {
            *number = *number << 8 | (unsigned char)field[i];
        }
        return i == width;
    }
    while (i < width && field[i] == ' ') {
        i++;
    }
    for (; i < width && field[i] >= '0' && field[i] <= '7'; i++) {
        *number = *number * 8 + (field[i] - '0');
    }
    return i == width || field[i] == ' ' || !field[i];
}

static bool is_sound(const TarHeader *header, int64_t *size)
{
    int64_t sum;
    return read_number(header->checksum, sizeof header->checksum, &sum) &&
           sum == tar_header_sum(header) && read_number(header->size, sizeof header->size, size);
}

static bool is_blank(const TarHeader *header)
{
    return memcmp(header, &(TarHeader){0}, sizeof *header) == 0;
}

/* Whether the blank block before `offset` ends the tar. With more after it, it is a wiped header.
 */
static bool is_end(Extent file, uint64_t offset)
{
    Error ignored;
    TarHeader header;
    return !extent_read(file, offset, &header, sizeof header, &ignored) || is_blank(&header);
}

/* Each record is "LENGTH KEY=VALUE\n", and its length counts all of that. */
static bool read_pax_records(Tar *tar, Buffer *text, Overrides *next)
{
    for (size_t done = 0; done < text->length && text->data[done];) {
        char *record = text->data + done;
        char *key;
        unsigned long long length = strtoull(record, &key, 10);
        if (*key != ' ' || length > text->length - done || record + length <= key + 1 ||
            record[length - 1] != '\n') {
            return false;
        }
        record[length - 1] = '\0';
        key++;
        if (string_starts_with(key, "path=")) {
            const char *name = key + strlen("path=");
            next->name = arena_text(&tar->names, name);
        } else if (string_starts_with(key, "size=")) {
            next->has_size = true;
            if (!parse_integer(key + strlen("size="), &next->size) || next->size < 0) {
                return false;
            }
        }
        next->sparse |= string_starts_with(key, "GNU.sparse.");
        done += length;
    }
    return true;
}

static bool read_extension(Tar *tar, char kind, Extent body, Overrides *next, Error *error)
{
    AUTO(buffer_free) Buffer text = {0};
    if (!extent_load(body, MAX_EXTENSION_BYTES, &text, error)) {
        return FAIL_WITHIN(error, "the header at byte %" PRIu64, body.start);
    }
    if (kind == 'L') {
        next->name = arena_string(&tar->names, text.data, text.length);
        return true;
    }
    return read_pax_records(tar, &text, next) ||
           FAIL(error, "the header at byte %" PRIu64 " is corrupt", body.start);
}

static const char *own_name(Tar *tar, const TarHeader *header)
{
    /* GNU's format keeps other things where POSIX's has the prefix. */
    bool prefixed = memcmp(header->magic, "ustar", sizeof header->magic) == 0 && header->prefix[0];
    AUTO_FREE char *name =
        string_format("%.*s%s%.*s", prefixed ? (int)sizeof header->prefix : 0, header->prefix,
                      prefixed ? "/" : "", (int)sizeof header->name, header->name);
    return arena_text(&tar->names, name);
}

/* Takes in the entry whose header ends at `offset`, and moves that past the entry. */
static bool read_entry(Tar *tar, const TarHeader *header, int64_t size, uint64_t *offset,
                       Overrides *next, Error *error)
{
    char kind = header->kind;
    bool extension = kind && strchr("xXgLK", kind);
    const char *name = next->name ? next->name : own_name(tar, header);
    while (string_starts_with(name, "./")) {
        name += strlen("./");
    }
    if (kind >= '1' && kind <= '6') {
        size = 0; /* links, devices and folders have no bytes, whatever they declare */
    } else if (next->has_size && !extension) {
        size = next->size;
    }
    if (!extent_holds(tar->file, *offset, size)) {
        return FAIL(error, "cut short within %s", name);
    }
    Extent body = extent_part(tar->file, *offset, size);
    *offset += ROUND_UP(body.size, TAR_BLOCK);
    if (extension) {
        return kind == 'g' || kind == 'K' || read_extension(tar, kind, body, next, error);
    }
    if (kind == 'S' || next->sparse) {
        return FAIL(error, "%s is stored sparse; pack it again without --sparse", name);
    }
    if ((kind == '1' || kind == '2') && !tar->first_link) {
        tar->first_link = name;
    }
    if ((kind == '0' || kind == '7' || !kind) && name[0] && !string_ends_with(name, "/")) {
        array_push(&tar->members, ((TarMember){name, body.start, body.size}));
    }
    *next = (Overrides){0};
    return true;
}

static bool list_members(Tar *tar, Error *error)
{
    if (extent_matches(tar->file, 0, "version https://git-lfs")) {
        return FAIL(error, "a Git LFS pointer, not the file; run \"git lfs pull\" in that folder");
    }
    if (tar->file.size < TAR_BLOCK) {
        return FAIL(error, "not a tar file, or cut short");
    }
    Overrides next = {0};
    for (uint64_t offset = 0;;) {
        TarHeader header;
        if (!extent_read(tar->file, offset, &header, sizeof header, error)) {
            return false;
        }
        uint64_t start = offset;
        offset += TAR_BLOCK;
        if (is_blank(&header) && is_end(tar->file, offset)) {
            return true;
        }
        int64_t size;
        if (!is_sound(&header, &size)) {
            return start ? FAIL(error, "the header at byte %" PRIu64 " is corrupt", start)
                         : FAIL(error, "not a tar file");
        }
        if (!read_entry(tar, &header, size, &offset, &next, error)) {
            return false;
        }
    }
}

Tar *tar_open(const char *path, Error *error)
{
    Extent file;
    if (!extent_open(path, &file, error)) {
        return NULL;
    }
    Tar *tar = allocate(1, sizeof *tar);
    tar->file = file;
    tar->compressed = extent_matches(file, 0, GZIP_MAGIC);
    if ((tar->compressed && !undo_gzip(&tar->file, error)) || !list_members(tar, error)) {
        error_prefix(error, "%s", path);
        tar_close(tar);
        return NULL;
    }
    return tar;
}

void tar_close(Tar *tar)
{
    if (tar) {
        close(tar->file.descriptor);
        arena_free(&tar->names);
        free(tar->members.items);
        free(tar);
    }
}

bool tar_was_compressed(const Tar *tar)
{
    return tar->compressed;
}

const char *tar_first_link(const Tar *tar)
{
    return tar->first_link;
}

size_t tar_count(const Tar *tar)
{
    return tar->members.count;
}

const TarMember *tar_at(const Tar *tar, size_t index)
{
    return &tar->members.items[index];
}

const TarMember *tar_find(const Tar *tar, const char *name)
{
    for (size_t i = tar->members.count; i-- > 0;) {
        if (string_equal(tar->members.items[i].name, name)) {
            return &tar->members.items[i];
        }
    }
    return NULL;
}

Extent tar_extent(const Tar *tar, const TarMember *member)
{
    return extent_part(tar->file, member->offset, member->size);
}

bool tar_recognises(Extent file)
{
    return extent_matches(file, 0, GZIP_MAGIC) ||
           extent_matches(file, offsetof(TarHeader, magic), "ustar");
}
