#include "data/readers/lines.h"

#include <errno.h>
#include <iconv.h>
#include <limits.h>
#include <string.h>
#include <zlib.h>

#include "base/path.h"
#include "base/utf8.h"

enum { PIECE_BYTES = 64 << 10 };

/* Whether a file that is read by --encoding is UTF-8 after all. */
typedef struct Doubt {
    bool stands;   /* all bytes so far could be UTF-8 */
    bool garbled;  /* and the encoding reads some of their characters otherwise */
    Buffer unread; /* the start of a character that the next piece may complete */
} Doubt;

struct Lines {
    char *path;
    gzFile file;
    const char *encoding; /* NULL for UTF-8 */
    iconv_t converter;
    Doubt doubt;
    char raw[PIECE_BYTES];
    size_t raw_size;
    Buffer partial; /* the line being put together */
    bool after_carriage_return;
    Strings queue; /* the current line is at `head` */
    size_t head;
    int skipped;
    bool ended;
    bool failed;
    Error failure;
};

static void stop(Lines *lines, const char *cause)
{
    if (!lines->failed) {
        size_t line = lines->skipped + lines->queue.count - lines->head + 1;
        error_set(&lines->failure, "%s:%zu: %s", lines->path, line, cause);
    }
    lines->failed = true;
    lines->ended = true;
}

static void read_piece(Lines *lines)
{
    int size = gzread(lines->file, lines->raw + lines->raw_size, PIECE_BYTES - lines->raw_size);
    int status = Z_OK;
    gzerror(lines->file, &status);
    if (size > 0) {
        lines->raw_size += size;
    } else if (status != Z_OK) {
        stop(lines, status == Z_ERRNO ? "cannot be read" : "the gzip data is cut short or damaged");
    } else {
        lines->ended = true;
    }
}

static void end_line(Lines *lines)
{
    const char *text = lines->partial.data;
    size_t length = lines->partial.length;
    size_t valid = utf8_valid_length(text, length);
    if (lines->skipped + lines->queue.count - lines->head >= INT_MAX - 1) {
        stop(lines, "too many lines");
    } else if (memchr(text, 0, length)) {
        stop(lines, "a zero byte: the file is damaged, or is not a list of utterances in text");
    } else if (valid < length) {
        AUTO_FREE char *cause =
            string_format("not UTF-8 (byte 0x%02X in column %zu), perhaps a Windows code page; "
                          "name it with --encoding, as in --encoding windows-1252",
                          (unsigned char)text[valid], valid + 1);
        stop(lines, cause);
    } else {
        /* On any line, because files get joined with cat. */
        while (utf8_mark_length(text)) {
            text += utf8_mark_length(text);
        }
        strings_add(&lines->queue, text);
    }
    lines->partial.length = 0;
}

/* Python's json.dump puts a whole array on one line. */
static void limit_line(Lines *lines)
{
    const char *text = lines->partial.data + utf8_mark_length(lines->partial.data);
    bool array = lines->skipped == 0 && lines->queue.count == 0 && string_starts_with(text, "[{");
    size_t limit = array ? LONGEST_ARRAY_LINE : LONGEST_LINE;
    if (lines->partial.length > limit) {
        AUTO_FREE char *cause =
            string_format("the line is longer than the limit of %zu MiB", limit >> 20);
        stop(lines, cause);
    }
}

static const char *find_byte(const char *text, const char *end, char byte)
{
    const char *found = memchr(text, byte, end - text);
    return found ? found : end;
}

static void split(Lines *lines, const char *text, size_t size)
{
    const char *feed = NULL; /* the next line feed, or the end */
    for (const char *end = text + size; text < end && !lines->failed;) {
        feed = feed && feed >= text ? feed : find_byte(text, end, '\n');
        const char *ending = find_byte(text, feed, '\r');
        bool completes_crlf = lines->after_carriage_return && *text == '\n';
        buffer_append(&lines->partial, text, ending - text);
        lines->after_carriage_return = ending < end && *ending == '\r';
        limit_line(lines);
        if (ending == end || lines->failed) {
            return;
        }
        if (!completes_crlf) {
            end_line(lines);
        }
        text = ending + 1;
    }
}

/* Plain ASCII raises none, since some encodings of Japanese are written in it. */
static void weigh_doubt(Doubt *doubt, const char *raw, size_t size, const char *text, size_t length)
{
    enum { LONGEST_CHARACTER = 4 };
    doubt->garbled |=
        utf8_ascii_length(raw, size) < size && (length != size || memcmp(raw, text, size) != 0);
    Buffer *unread = &doubt->unread;
    buffer_append(unread, raw, size);
    size_t valid = utf8_valid_length(unread->data, unread->length);
    unread->length -= valid;
    memmove(unread->data, unread->data + valid, unread->length);
    doubt->stands = unread->length < LONGEST_CHARACTER;
}

static void convert_and_split(Lines *lines)
{
    /* No encoding makes more of a byte than the four characters that TSCII can. */
    enum { GROWTH = 12 };
    size_t room = GROWTH * (lines->raw_size + 1);
    AUTO_FREE char *converted = reallocate(NULL, room, 1);
    char *from = lines->raw;
    char *to = converted;
    bool broken = iconv(lines->converter, &from, &lines->raw_size, &to, &room) == (size_t)-1 &&
                  (errno != EINVAL || lines->ended);
    if (lines->ended) {
        /* Hebrew and Vietnamese code pages hold a letter back, in case a mark follows. */
        iconv(lines->converter, NULL, NULL, &to, &room);
    }
    split(lines, converted, to - converted);
    Doubt *doubt = &lines->doubt;
    if (doubt->stands) {
        weigh_doubt(doubt, lines->raw, from - lines->raw, converted, to - converted);
    }
    memmove(lines->raw, from, lines->raw_size);
    if (broken) {
        AUTO_FREE char *cause = string_format(
            "cut or damaged %s text, or another --encoding is needed", lines->encoding);
        stop(lines, cause);
    } else if (lines->ended && !lines->failed && doubt->garbled && doubt->unread.length == 0) {
        lines->failed = true;
        error_set(&lines->failure,
                  "%s: valid UTF-8, which --encoding %s would garble; leave the flag out, and "
                  "convert any file that needs it with `iconv -f %s -t UTF-8`",
                  lines->path, lines->encoding, lines->encoding);
    }
}

/* Queues the lines that the bytes at hand complete, and reads more. */
static void advance(Lines *lines)
{
    if (lines->raw_size < PIECE_BYTES) {
        read_piece(lines);
    }
    if (lines->encoding) {
        convert_and_split(lines);
    } else {
        split(lines, lines->raw, lines->raw_size);
        lines->raw_size = 0;
    }
    if (lines->ended && !lines->failed && lines->partial.length) {
        end_line(lines);
    }
}

/* By the byte-order mark, or else by the zeros between the first two characters. */
static const char *wide_encoding(const char *head)
{
    if (memcmp(head, "\xFF\xFE\0\0", 4) == 0) {
        return "UTF-32LE";
    }
    if (memcmp(head, "\0\0\xFE\xFF", 4) == 0) {
        return "UTF-32BE";
    }
    if (memcmp(head, "\xFF\xFE", 2) == 0 || (head[0] && !head[1] && head[2] && !head[3])) {
        return "UTF-16LE";
    }
    if (memcmp(head, "\xFE\xFF", 2) == 0 || (!head[0] && head[1] && !head[2] && head[3])) {
        return "UTF-16BE";
    }
    return NULL;
}

static bool start(Lines *lines, const char *given, Error *error)
{
    read_piece(lines);
    if (memcmp(lines->raw, "PK\3\4", 4) == 0 || memcmp(lines->raw, "\xD0\xCF\x11\xE0", 4) == 0) {
        return FAIL(error, "%s: a spreadsheet or an archive; save the list as CSV in UTF-8",
                    lines->path);
    }
    const char *encoding = wide_encoding(lines->raw);
    if (!encoding && !utf8_mark_length(lines->raw)) {
        encoding = given;
        lines->doubt.stands = true;
    }
    if (encoding) {
        lines->converter = iconv_open("UTF-8", encoding);
        if ((intptr_t)lines->converter == -1) {
            return FAIL_ERRNO(error, "%s: cannot read %s", lines->path, encoding);
        }
        lines->encoding = encoding;
    }
    return true;
}

bool encoding_is_known(const char *name)
{
    iconv_t converter = iconv_open("UTF-8", name);
    return (intptr_t)converter != -1 && iconv_close(converter) == 0;
}

Lines *lines_open(const char *path, const char *encoding, Error *error)
{
    if (path_is_folder(path)) {
        error_set(error, "%s: a folder, not a list of utterances", path);
        return NULL;
    }
    gzFile file = gzopen(path, "rbe");
    if (!file) {
        error_set_errno(error, "%s", path);
        return NULL;
    }
    Lines *lines = allocate(1, sizeof *lines);
    lines->path = string_copy(path);
    lines->file = file;
    if (!start(lines, encoding, error)) {
        lines_close(lines, error);
        return NULL;
    }
    return lines;
}

bool lines_close(Lines *lines, Error *error)
{
    bool ok = !lines->failed || FAIL(error, "%s", lines->failure.message);
    if (lines->encoding) {
        iconv_close(lines->converter);
    }
    gzclose(lines->file);
    strings_free(&lines->queue);
    buffer_free(&lines->partial);
    buffer_free(&lines->doubt.unread);
    free(lines->path);
    free(lines);
    return ok;
}

const char *lines_peek(Lines *lines, size_t ahead)
{
    Strings *queue = &lines->queue;
    while (lines->head + ahead >= queue->count && !lines->ended) {
        if (lines->head) {
            queue->count -= lines->head;
            memmove(queue->items, queue->items + lines->head, queue->count * sizeof *queue->items);
            lines->head = 0;
        }
        advance(lines);
    }
    return lines->head + ahead < queue->count ? queue->items[lines->head + ahead] : NULL;
}

void lines_skip(Lines *lines, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(TAKE(lines->queue.items[lines->head]));
        lines->head++;
        lines->skipped++;
    }
}

const char *lines_filled(Lines *lines)
{
    const char *line = lines_peek(lines, 0);
    for (; line && !*line_content(line); line = lines_peek(lines, 0)) {
        lines_skip(lines, 1);
    }
    return line;
}

int lines_number(const Lines *lines)
{
    return lines->skipped + 1;
}

const char *line_content(const char *line)
{
    return line + strspn(line, " \t");
}

char *line_take_word(char **rest)
{
    char *word = *rest + strspn(*rest, " \t");
    char *end = word + strcspn(word, " \t");
    *rest = end + strspn(end, " \t");
    *end = '\0';
    return word;
}
