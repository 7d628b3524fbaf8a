#include "audio/ffmpeg.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/wait.h>

#include "audio/containers.h"
#include "base/strings.h"
#include "base/variadic.h"

/* Decoded and thrown away after a seek, while the decoder's state settles. */
enum { LEAD_SECONDS = 2 };

#define INPUT_PATH "file:/dev/stdin"

/* Other messages prove nothing: ffmpeg also finds fault with cover art, tags and video. */
static const char *const SIGNS_OF_DAMAGE[] = {
    "moov atom not found", "partial file", "Packet corrupt",    "File ended prematurely",
    "CRC mismatch",        "EBML number",  "containing master", "Packet mismatch",
};

/* A line reads "[source @ address] [level] text", and may start its text with the input's name. */
static const char *text_of(const char *line)
{
    const char *input = strstr(line, INPUT_PATH ": ");
    if (input) {
        return input + strlen(INPUT_PATH ": ");
    }
    for (const char *end; line[0] == '[' && (end = strstr(line, "] "));) {
        line = end + 2;
    }
    return line;
}

static void hear(void *context, const char *line)
{
    Ffmpeg *ffmpeg = context;
    bool sign = false;
    for (size_t i = 0; i < COUNT_OF(SIGNS_OF_DAMAGE); i++) {
        sign |= strstr(line, SIGNS_OF_DAMAGE[i]) != NULL;
    }
    if (sign ? !ffmpeg->damaged : !ffmpeg->cause[0] && !strstr(line, "[warning] ")) {
        snprintf(ffmpeg->cause, sizeof ffmpeg->cause, "%s", text_of(line));
    }
    ffmpeg->damaged |= sign;
}

/* Adds each word of the text as an argument. No text from a file or its name ever comes here. */
static PRINTF_LIKE(2) void add_words(Strings *arguments, const char *format, ...)
{
    char text[512];
    FORMAT_VARIADIC(text, sizeof text, format);
    for (char *rest = text; rest;) {
        strings_add(arguments, strsep(&rest, " "));
    }
}

static void add_preamble(Strings *arguments)
{
    add_words(arguments, "ffmpeg -nostdin -hide_banner -nostats -loglevel repeat+level+warning");
    add_words(arguments, "-max_alloc %d -filter_threads 1 -threads 1 -copyts", 1 << 29);
}

/* The open file is the child's standard input, which it opens anew so as to seek, and so no name
 * can be taken for an option or a protocol. A tar's member is read in place. The demuxer is the one
 * that we recognised, never one that follows a playlist. */
static void add_input(Strings *arguments, const AudioFile *file)
{
    int64_t start = file->origin + file->start;
    add_words(arguments, "-protocol_whitelist subfile,file -f %s -vn", file->demuxer);
    add_words(arguments, "-i subfile,,start,%" PRId64 ",end,%" PRId64 ",,:" INPUT_PATH, start,
              start + file->size);
    add_words(arguments, "-map 0:a:0 -map_metadata -1");
}

/* ffmpeg's AMR decoders fail on the frames that stand for a pause, and leave them out. This puts
 * silence there. */
static void add_pauses(Buffer *filters, const AudioFile *file, bool from_start)
{
    if (file->has_pauses) {
        buffer_printf(filters, "aresample=async=1:min_hard_comp=0.001%s,",
                      from_start ? ":first_pts=0" : "");
        buffer_printf(filters, "apad,atrim=end_pts=%" PRId64 ",", file->frames);
    }
}

/* Most containers hold fixed blocks under rounded timestamps, so a block is picked whole. In these
 * a timestamp is exact, but a block begins wherever the seek lands. */
static bool has_loose_blocks(const AudioFile *file)
{
    static const char *const DEMUXERS[] = {"amr", "caf", "g722", "gsm", "w64"};
    for (size_t i = 0; i < COUNT_OF(DEMUXERS); i++) {
        if (string_equal(file->demuxer, DEMUXERS[i])) {
            return true;
        }
    }
    return false;
}

static void add_selection(Buffer *filters, const AudioFile *file, int64_t timestamp, int rate)
{
    buffer_printf(filters, "aselect='lt(start_pts,%" PRId64 ")',", timestamp - rate / 2);
    if (has_loose_blocks(file)) {
        buffer_printf(filters, "atrim=start_pts=%" PRId64, timestamp);
    } else {
        buffer_printf(filters, "aselect='selected_n+lt(abs(pts-(%" PRId64 ")),%d)'", timestamp,
                      rate * FFMPEG_CLEARANCE_MILLISECONDS / 2000);
    }
}

static bool start(Ffmpeg *ffmpeg, AudioFile *file, Strings *arguments, FfmpegOutput output,
                  Error *error)
{
    add_words(arguments, "-c:a pcm_f32be -f %s -flush_packets 0 pipe:1",
              output == FFMPEG_SAMPLES ? "au" : "framecrc");
    array_push(arguments, NULL);
    *ffmpeg = (Ffmpeg){.file = file};
    if (child_start(&ffmpeg->child, arguments->items, fileno(file->stream), hear, ffmpeg)) {
        return true;
    }
    file->mishap = true;
    return errno == ENOENT
               ? FAIL(error,
                      "%s needs the ffmpeg program, which is not on the PATH; install "
                      "it (sudo apt install ffmpeg), or convert the file to WAV or FLAC",
                      file->kind)
               : FAIL_ERRNO(error, "%s needs ffmpeg, which cannot start", file->kind);
}

bool ffmpeg_start(Ffmpeg *ffmpeg, AudioFile *file, FfmpegOutput output, Error *error)
{
    AUTO(strings_free) Strings arguments = {0};
    AUTO(buffer_free) Buffer filters = {0};
    add_preamble(&arguments);
    add_words(&arguments, file->has_pauses ? "-max_error_rate 1" : "-xerror");
    add_input(&arguments, file);
    add_pauses(&filters, file, true);
    buffer_append_string(&filters, "anull");
    add_words(&arguments, "-af %s", filters.data);
    return start(ffmpeg, file, &arguments, output, error);
}

/* These guess a place from the header's bit rate, which need not be true of a compressed file. */
bool ffmpeg_can_seek(const AudioFile *file)
{
    return !string_equal(file->demuxer, "wav") && !string_equal(file->demuxer, "nistsphere");
}

bool ffmpeg_start_at(Ffmpeg *ffmpeg, AudioFile *file, int64_t timestamp, int rate, Error *error)
{
    AUTO(strings_free) Strings arguments = {0};
    AUTO(buffer_free) Buffer filters = {0};
    add_preamble(&arguments);
    add_words(&arguments, "-seek_timestamp 1 -noaccurate_seek -ss %" PRId64,
              timestamp / rate - LEAD_SECONDS);
    add_input(&arguments, file);
    add_pauses(&filters, file, false);
    add_selection(&filters, file, timestamp, rate);
    add_words(&arguments, "-af %s", filters.data);
    return start(ffmpeg, file, &arguments, FFMPEG_SAMPLES, error);
}

bool ffmpeg_finish(Ffmpeg *ffmpeg, Error *error)
{
    int status = 0;
    bool waited = child_wait(&ffmpeg->child, &status);
    if (!waited || WIFSIGNALED(status)) {
        ffmpeg->file->mishap = true;
        return waited ? FAIL(error, "ffmpeg was ended by signal %d", WTERMSIG(status))
                      : FAIL(error, "cannot learn how ffmpeg ended: this program ignores SIGCHLD, "
                                    "or waits for children that it did not start");
    }
    if (ffmpeg->damaged) {
        return FAIL(error, CUT_SHORT " or damaged (ffmpeg: %s)", ffmpeg->cause);
    }
    if (WEXITSTATUS(status) == 0) {
        return true;
    }
    if (strstr(ffmpeg->cause, "matches no streams")) {
        return FAIL(error, "the file has no audio track");
    }
    return FAIL(error, CUT_SHORT ", damaged, or %s that this ffmpeg cannot decode (ffmpeg: %s)",
                ffmpeg->file->kind, ffmpeg->cause[0] ? ffmpeg->cause : "no message");
}
