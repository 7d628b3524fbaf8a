#include "audio/encode.h"

#include <stdio.h>
#include <string.h>

#include "audio/sndfile_open.h"

/* SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III, which headers before libsndfile 1.1 lack. */
enum { FORMAT_MP3 = 0x230082 };

/* From 0, the largest, to 1. */
static const double MP3_COMPRESSION = 0.7;

typedef struct MemoryFile {
    Buffer *bytes;
    size_t position;
} MemoryFile;

static sf_count_t io_size(void *file)
{
    return (sf_count_t)((MemoryFile *)file)->bytes->length;
}

static sf_count_t io_tell(void *file)
{
    return (sf_count_t)((MemoryFile *)file)->position;
}

static sf_count_t io_seek(sf_count_t offset, int whence, void *file)
{
    offset += whence == SEEK_CUR ? io_tell(file) : whence == SEEK_END ? io_size(file) : 0;
    if (offset < 0 || offset > io_size(file)) {
        return -1;
    }
    ((MemoryFile *)file)->position = (size_t)offset;
    return offset;
}

/* A header is written again once the length is known. */
static sf_count_t io_write(const void *bytes, sf_count_t size, void *context)
{
    MemoryFile *file = context;
    size_t within = MIN((size_t)size, file->bytes->length - file->position);
    if (within > 0) {
        memcpy(file->bytes->data + file->position, bytes, within);
    }
    buffer_append(file->bytes, (const char *)bytes + within, (size_t)size - within);
    file->position += (size_t)size;
    return size;
}

bool audio_encode(const Samples *samples, int rate, AudioEncoding encoding, Buffer *file,
                  Error *error)
{
    SF_VIRTUAL_IO io = {
        .get_filelen = io_size, .seek = io_seek, .write = io_write, .tell = io_tell};
    SF_INFO info = {.samplerate = rate, .channels = 1};
    info.format = encoding == AUDIO_AS_MP3 ? FORMAT_MP3 : SF_FORMAT_WAV | SF_FORMAT_PCM_16;
    MemoryFile memory = {file};
    SNDFILE *handle = sndfile_open(&io, SFM_WRITE, &info, &memory, error);
    bool ok = handle != NULL;
    if (ok) {
        double compression = MP3_COMPRESSION;
        sf_command(handle, SFC_SET_COMPRESSION_LEVEL, &compression, sizeof compression);
        sf_command(handle, SFC_SET_CLIPPING, NULL, SF_TRUE);
        sf_count_t count = (sf_count_t)samples->count;
        ok = sf_write_float(handle, samples->items, count) == count ||
             FAIL(error, "%s", sf_strerror(handle));
        sf_close(handle);
    }
    if (!ok) {
        buffer_free(file);
    }
    return ok;
}
