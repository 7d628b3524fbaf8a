/* WAV, FLAC, Ogg, AIFF, AU and SPHERE, through libsndfile. */
#include "audio/decoder.h"

#include "audio/containers.h"
#include "audio/scan.h"
#include "audio/sndfile_open.h"
#include "base/memory.h"

static sf_count_t io_size(void *file)
{
    return ((AudioFile *)file)->size;
}

static sf_count_t io_seek(sf_count_t offset, int whence, void *file)
{
    return audio_file_seek(file, offset, whence);
}

static sf_count_t io_read(void *bytes, sf_count_t size, void *file)
{
    return audio_file_read(file, bytes, size);
}

static sf_count_t io_tell(void *file)
{
    return ((AudioFile *)file)->position;
}

static bool seek_frame(Decoder *decoder, int64_t frame)
{
    return sf_seek(decoder->handle, frame, SEEK_SET) == frame;
}

static bool read_frames(Decoder *decoder, float *frames, int64_t wanted, int64_t *count,
                        Error *error)
{
    *count = sf_readf_float(decoder->handle, frames, wanted);
    if (sf_error(decoder->handle) != SF_ERR_NO_ERROR) {
        return FAIL(error, CUT_SHORT " or damaged (%s)", sf_strerror(decoder->handle));
    }
    return true;
}

static void close_decoder(Decoder *decoder)
{
    sf_close(decoder->handle);
}

static SNDFILE *open_handle(AudioFile *file, SF_INFO *info, Error *error)
{
    SF_VIRTUAL_IO io = {.get_filelen = io_size, .seek = io_seek, .read = io_read, .tell = io_tell};
    Error cause;
    SNDFILE *handle = sndfile_open(&io, SFM_READ, info, file, &cause);
    if (!handle) {
        error_set(error, "damaged, or in an encoding that is not decoded (%s)", cause.message);
    }
    return handle;
}

static bool open_decoder(Decoder *decoder, AudioFile *file, Error *error)
{
    SF_INFO info = {0};
    SNDFILE *handle = open_handle(file, &info, error);
    if (!handle) {
        return false;
    }
    bool known = info.frames > 0 && info.frames < SF_COUNT_MAX;
    *decoder = (Decoder){.handle = handle,
                         .rate = info.samplerate,
                         .channels = info.channels,
                         .frames = known ? MAX(info.frames, file->frames) : FRAMES_UNKNOWN,
                         .seek = info.seekable ? seek_frame : NULL,
                         .read = read_frames,
                         .close = close_decoder};
    return true;
}

/* For a file that was written as a stream, and so does not know its length. */
static bool count_frames(AudioFile *file, Scan *scan, Error *error)
{
    Decoder decoder;
    if (!open_decoder(&decoder, file, error)) {
        return false;
    }
    AUTO_FREE float *block = allocate(BLOCK_FRAMES, decoder.channels * sizeof *block);
    bool ok = true;
    for (int64_t count = 1; ok && count > 0; scan->frames += count) {
        ok = read_frames(&decoder, block, BLOCK_FRAMES, &count, error) &&
             audio_check_limits(decoder.rate, decoder.channels, scan->frames, error);
    }
    close_decoder(&decoder);
    return ok;
}

bool sndfile_decoder_open(Decoder *decoder, AudioFile *file, bool needs_length, Error *error)
{
    if (!open_decoder(decoder, file, error)) {
        return false;
    }
    if (decoder->frames != FRAMES_UNKNOWN || !needs_length) {
        return true;
    }
    AUTO(scan_free) Scan scan = {0};
    int64_t position = file->position;
    bool ok = scan_once(file, count_frames, &scan, error);
    file->position = position;
    decoder->frames = scan.frames;
    decoder->scanned = true;
    return ok;
}
