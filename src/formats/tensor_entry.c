#include <string.h>
#include <unistd.h>

#include "formats/checksum.h"
#include "formats/tensor_table.h"

enum { PIECE_BYTES = 256 << 10 };

/* Reads the entry's span. If that is its whole storage, one pass also serves the checksum. */
static bool read_span(const TensorEntry *entry, bool convert, void *values, Error *error)
{
    TensorStorage *storage = entry->storage;
    DType dtype = entry->tensor.dtype;
    size_t width = dtype_size(dtype);
    Extent span = extent_part(storage->bytes, entry->first * width, entry->span * width);
    bool unverified = storage->unverified;
    bool summing = unverified && span.size == storage->bytes.size;
    if (unverified && !summing && !checksum_verify(storage->bytes, storage->checksum, error)) {
        return false;
    }
    AUTO_FREE char *spare = convert ? reallocate(NULL, MIN(span.size, PIECE_BYTES), 1) : NULL;
    uint32_t checksum = 0;
    for (uint64_t done = 0; done < span.size; done += PIECE_BYTES) {
        size_t size = MIN(span.size - done, PIECE_BYTES);
        char *piece = convert ? spare : (char *)values + done;
        if (!extent_read(span, done, piece, size, error)) {
            return false;
        }
        if (summing) {
            checksum = checksum_bytes(checksum, piece, size);
        }
        if (convert) {
            dtype_to_f32(dtype, piece, (float *)values + done / width, size / width);
        }
    }
    if (summing && !checksum_agrees(checksum, storage->checksum, error)) {
        return false;
    }
    storage->unverified = false;
    return true;
}

/* Copies the elements of the axes from `axis` on, and returns where they end. */
static char *gather(const TensorEntry *entry, int axis, size_t width, const char *from, char *to)
{
    if (axis == entry->tensor.shape.rank) {
        return mempcpy(to, from, width);
    }
    for (int64_t i = 0; i < entry->tensor.shape.sizes[axis]; i++) {
        to = gather(entry, axis + 1, width, from + i * entry->strides[axis] * width, to);
    }
    return to;
}

static bool read_piece(const TensorPiece *piece, bool as_f32, void *values, Error *error)
{
    TensorEntry part = piece->part;
    Extent file;
    if (!extent_open(part.path, &file, error)) {
        return false;
    }
    TensorStorage storage = {part.storage->bytes, part.storage->checksum, part.storage->unverified};
    storage.bytes.descriptor = file.descriptor;
    part.storage = &storage;
    bool ok =
        tensor_entry_read(&part, as_f32, values, error) || FAIL_WITHIN(error, "%s", part.path);
    close(file.descriptor);
    return ok;
}

/* Copies a piece's rows to their places. `row` counts the whole's, up to this axis. */
static const char *scatter(const TensorPiece *piece, const Shape *whole, int axis, size_t row,
                           size_t width, const char *from, char *to)
{
    size_t first = row * whole->sizes[axis] + piece->corner.sizes[axis];
    size_t size = piece->part.tensor.shape.sizes[axis];
    if (axis == whole->rank - 1) {
        memcpy(to + first * width, from, size * width);
        return from + size * width;
    }
    for (size_t i = 0; i < size; i++) {
        from = scatter(piece, whole, axis + 1, first + i, width, from, to);
    }
    return from;
}

static bool read_pieces(const TensorEntry *entry, bool as_f32, void *values, Error *error)
{
    if (entry->pieces && !entry->pieces->next) {
        return read_piece(entry->pieces, as_f32, values, error);
    }
    size_t width = dtype_size(as_f32 ? DTYPE_F32 : entry->tensor.dtype);
    for (const TensorPiece *piece = entry->pieces; piece; piece = piece->next) {
        AUTO_FREE char *own = reallocate(NULL, shape_elements(&piece->part.tensor.shape), width);
        if (!read_piece(piece, as_f32, own, error)) {
            return false;
        }
        scatter(piece, &entry->tensor.shape, 0, 0, width, own, values);
    }
    return true;
}

bool tensor_entry_read(const TensorEntry *entry, bool as_f32, void *values, Error *error)
{
    if (entry->in_pieces) {
        return read_pieces(entry, as_f32, values, error);
    }
    bool convert = as_f32 && entry->tensor.dtype != DTYPE_F32;
    if (!entry->strided) {
        return read_span(entry, convert, values, error);
    }
    size_t width = dtype_size(convert ? DTYPE_F32 : entry->tensor.dtype);
    AUTO_FREE char *span = reallocate(NULL, entry->span, width);
    if (!read_span(entry, convert, span, error)) {
        return false;
    }
    gather(entry, 0, width, span, values);
    return true;
}
