/* The kinds that no linked library reads, through the ffmpeg program.
 *
 * ffmpeg seeks by timestamps, which may be rounded, start anywhere or have gaps, whereas an offset
 * counts samples. So a scan decodes the file once, and notes landmarks: blocks whose timestamp and
 * first frame are then both known. A seek restarts ffmpeg at a landmark, and counts from there. */
#include "audio/decoder.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "audio/containers.h"
#include "audio/ffmpeg.h"
#include "audio/scan.h"
#include "base/strings.h"

enum { LANDMARK_SECONDS = 10 };

typedef struct Piped {
    AudioFile *file;
    Scan scan; /* empty if the file is only read through */
    Ffmpeg ffmpeg;
    bool from_landmark;
    bool ended;
    int64_t piped;  /* the frame that comes next from the pipe */
    int64_t wanted; /* and the one that the next read gives */
} Piped;

typedef struct Block {
    int64_t timestamp; /* in frames */
    int64_t frames;
    int64_t bytes;
} Block;

/* A line holds the stream, two timestamps, the duration, the size and a checksum. */
static bool parse_block(char *line, Block *block)
{
    int64_t fields[5];
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (!line || !parse_integer(string_trim(strsep(&line, ",")), &fields[i])) {
            return false;
        }
    }
    *block = (Block){fields[2], fields[3], fields[4]};
    return block->frames > 0 && block->bytes >= 0 && block->bytes <= INT32_MAX &&
           block->timestamp > INT64_MIN / 4 && block->timestamp < INT64_MAX / 4;
}

static void note_landmark(Scan *scan, int64_t previous, int64_t timestamp)
{
    int64_t due = (int64_t)(scan->landmarks.count + 1) * LANDMARK_SECONDS * scan->rate;
    int clearance = scan->rate * FFMPEG_CLEARANCE_MILLISECONDS / 1000;
    if (scan->frames >= due && timestamp - previous >= clearance) {
        array_push(&scan->landmarks, (Landmark){scan->frames, timestamp});
    }
}

static bool read_blocks(FILE *lines, Scan *scan, Error *error)
{
    static const char RATE[] = "#sample_rate 0:";
    bool ascending = true;
    int64_t previous = 0;
    for (char line[256]; fgets(line, sizeof line, lines);) {
        Block block;
        if (string_starts_with(line, RATE)) {
            scan->rate = (int)strtol(line + strlen(RATE), NULL, 10);
        } else if (parse_block(line, &block)) {
            if (scan->frames == 0) {
                scan->channels = (int)(block.bytes / block.frames / (int)sizeof(float));
            }
            if (!audio_check_limits(scan->rate, scan->channels, scan->frames, error)) {
                return false;
            }
            if (scan->frames > 0) {
                ascending &= block.timestamp > previous;
                note_landmark(scan, previous, block.timestamp);
            }
            previous = block.timestamp;
            scan->frames += block.bytes / scan->channels / (int)sizeof(float);
        }
    }
    if (!ascending) {
        scan->landmarks.count = 0; /* a timestamp could mean two places */
    }
    return true;
}

/* For when the output has ended, at frame `end`. ffmpeg ignores the count in a SPHERE header. */
static bool finish_at(Ffmpeg *ffmpeg, int64_t end, Error *error)
{
    return ffmpeg_finish(ffmpeg, error) &&
           (end >= ffmpeg->file->frames ||
            FAIL(error, CUT_SHORT ": it holds %" PRId64 " of its %" PRId64 " samples", end,
                 ffmpeg->file->frames));
}

static bool scan_blocks(AudioFile *file, Scan *scan, Error *error)
{
    Ffmpeg ffmpeg = {0};
    bool ok = ffmpeg_start(&ffmpeg, file, FFMPEG_BLOCKS, error) &&
              read_blocks(ffmpeg.child.output, scan, error) &&
              finish_at(&ffmpeg, scan->frames, error);
    child_stop(&ffmpeg.child);
    return ok && (scan->frames > 0 || FAIL(error, NO_SAMPLES));
}

/* Of a Sun AU file: six numbers, and then text up to the samples. */
static bool read_header(FILE *output, int *rate, int *channels)
{
    struct {
        uint32_t magic, samples_at, size, encoding, rate, channels;
    } header;
    if (fread(&header, sizeof header, 1, output) != 1 || memcmp(&header.magic, ".snd", 4) != 0) {
        return false;
    }
    for (uint32_t at = sizeof header; at < be32toh(header.samples_at); at++) {
        if (fgetc(output) == EOF) {
            return false;
        }
    }
    *rate = (int)be32toh(header.rate);
    *channels = (int)be32toh(header.channels);
    return true;
}

static bool start_at_beginning(Decoder *decoder, Error *error)
{
    Piped *piped = decoder->handle;
    child_stop(&piped->ffmpeg.child);
    piped->from_landmark = false;
    piped->piped = 0;
    if (!ffmpeg_start(&piped->ffmpeg, piped->file, FFMPEG_SAMPLES, error)) {
        return false;
    }
    int rate = 0;
    int channels = 0;
    if (!read_header(piped->ffmpeg.child.output, &rate, &channels)) {
        return ffmpeg_finish(&piped->ffmpeg, error) && FAIL(error, NO_SAMPLES);
    }
    if (decoder->scanned && (rate != decoder->rate || channels != decoder->channels)) {
        return FAIL(error, "the file changed while it was read");
    }
    decoder->rate = rate;
    decoder->channels = channels;
    return true;
}

/* A run that ends before the scanned length either was killed or did not find its landmark. Only
 * the second happens every time, and so only it may lead to other samples. */
static bool start_again_without_seek(Decoder *decoder, Error *error)
{
    Piped *piped = decoder->handle;
    return (ffmpeg_finish(&piped->ffmpeg, error) || !piped->file->mishap) &&
           start_at_beginning(decoder, error);
}

static bool start_before_wanted(Decoder *decoder, Error *error)
{
    Piped *piped = decoder->handle;
    const Landmark *landmarks = piped->scan.landmarks.items;
    size_t passed = 0;
    while (passed < piped->scan.landmarks.count && landmarks[passed].frame <= piped->wanted) {
        passed++;
    }
    if (passed == 0 || !ffmpeg_can_seek(piped->file)) {
        return start_at_beginning(decoder, error);
    }
    Landmark landmark = landmarks[passed - 1];
    if (!ffmpeg_start_at(&piped->ffmpeg, piped->file, landmark.place, decoder->rate, error)) {
        return false;
    }
    piped->from_landmark = true;
    piped->piped = landmark.frame;
    int rate = 0;
    int channels = 0;
    return (read_header(piped->ffmpeg.child.output, &rate, &channels) && rate == decoder->rate &&
            channels == decoder->channels) ||
           start_again_without_seek(decoder, error);
}

/* Passes over what lies before the wanted frame. Returns 0 at the end of the output. */
static int64_t read_pipe(Decoder *decoder, float *frames, int64_t room)
{
    Piped *piped = decoder->handle;
    for (;;) {
        int64_t before = piped->wanted - piped->piped;
        int64_t count =
            (int64_t)fread(frames, decoder->channels * sizeof *frames,
                           before > 0 ? MIN(before, room) : room, piped->ffmpeg.child.output);
        piped->piped += count;
        if (before == 0 || count == 0) {
            return count;
        }
    }
}

static bool read_frames(Decoder *decoder, float *frames, int64_t wanted, int64_t *count,
                        Error *error)
{
    Piped *piped = decoder->handle;
    *count = 0;
    if (piped->ended) {
        return true;
    }
    if (!piped->ffmpeg.child.output && !start_before_wanted(decoder, error)) {
        return false;
    }
    *count = read_pipe(decoder, frames, wanted);
    if (*count == 0 && piped->from_landmark) {
        if (!start_again_without_seek(decoder, error)) {
            return false;
        }
        *count = read_pipe(decoder, frames, wanted);
    }
    for (int64_t i = 0; i < *count * decoder->channels; i++) {
        uint32_t bits;
        memcpy(&bits, frames + i, sizeof bits);
        memcpy(frames + i, &(uint32_t){be32toh(bits)}, sizeof bits);
    }
    piped->wanted += *count;
    piped->ended = *count == 0;
    return !piped->ended || finish_at(&piped->ffmpeg, piped->piped, error);
}

/* The next read does the work. */
static bool seek_frame(Decoder *decoder, int64_t frame)
{
    Piped *piped = decoder->handle;
    child_stop(&piped->ffmpeg.child);
    piped->wanted = frame;
    return true;
}

static void close_decoder(Decoder *decoder)
{
    Piped *piped = decoder->handle;
    child_stop(&piped->ffmpeg.child);
    scan_free(&piped->scan);
    free(piped);
}

bool ffmpeg_decoder_open(Decoder *decoder, AudioFile *file, bool needs_length, Error *error)
{
    Piped *piped = allocate(1, sizeof *piped);
    piped->file = file;
    *decoder = (Decoder){.handle = piped,
                         .frames = FRAMES_UNKNOWN,
                         .scanned = needs_length,
                         .seek = seek_frame,
                         .read = read_frames,
                         .close = close_decoder};
    if (!needs_length) {
        return start_at_beginning(decoder, error);
    }
    if (!scan_once(file, scan_blocks, &piped->scan, error)) {
        return false;
    }
    decoder->rate = piped->scan.rate;
    decoder->channels = piped->scan.channels;
    decoder->frames = piped->scan.frames;
    return true;
}
