#include "cli/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/utf8.h"
#include "text/unicode.h"

enum { FEWEST_CELLS = 8, MOST_CELLS = 24 };

static const double REDRAW_SECONDS = 0.1;
static const double PLAIN_LINE_SECONDS = 10;

static struct {
    bool interactive;
    bool drawn;      /* the bar is on the screen */
    char label[128]; /* of the work in hand; empty between pieces */
    double began;
    double done_then;
    double last_shown;
    int failure; /* the first errno of standard output */
} screen;

typedef enum Effect { EFFECT_NONE, EFFECT_SPACE, EFFECT_COMMAND, EFFECT_DIRECTION } Effect;

/* The joiners, and the marks that only give their own place a direction, are plain text. */
static Effect effect_of(int32_t point)
{
    if ((point >= '\t' && point <= '\r') || point == 0x2028 || point == 0x2029) {
        return EFFECT_SPACE;
    }
    if (point < ' ' || (point >= 0x7F && point <= 0x9F)) {
        return EFFECT_COMMAND;
    }
    bool embeds = point >= 0x202A && point <= 0x202E;
    bool isolates = point >= 0x2066 && point <= 0x2069;
    return embeds || isolates ? EFFECT_DIRECTION : EFFECT_NONE;
}

char *terminal_line(const char *text, bool keep_direction)
{
    AUTO_FREE char *valid = utf8_repair(text, strlen(text));
    Buffer line = {0};
    for (const char *next = valid; *next;) {
        int32_t point = unicode_next(&next);
        Effect effect = effect_of(point);
        if (effect == EFFECT_SPACE) {
            point = ' ';
        } else if (effect == EFFECT_COMMAND || (effect == EFFECT_DIRECTION && !keep_direction)) {
            point = REPLACEMENT_CHARACTER;
        }
        unicode_append(&line, point);
    }
    return buffer_take(&line);
}

static void terminal_write(FILE *out, const char *text)
{
    AUTO_FREE char *line = terminal_line(text, false);
    fputs(line, out);
}

void print_line(FILE *out, const char *format, ...)
{
    AUTO_FREE char *line = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&line, format, arguments) < 0) {
        abort(); /* as every failed allocation does */
    }
    va_end(arguments);
    terminal_write(out, line);
    fputc('\n', out);
}

void terminal_print(const char *safe)
{
    if (fputs(safe, stdout) == EOF && !screen.failure) {
        screen.failure = errno;
    }
}

void terminal_write_transcript(const char *text)
{
    AUTO_FREE char *line = terminal_line(text, !isatty(STDOUT_FILENO));
    terminal_print(line);
}

char *terminal_json(json_object *value)
{
    AUTO_FREE char *line = json_line(value);
    Buffer escaped = {0};
    for (const char *next = line; *next;) {
        int32_t point = unicode_next(&next);
        if (effect_of(point) == EFFECT_NONE) {
            unicode_append(&escaped, point);
        } else {
            buffer_printf(&escaped, "\\u%04x", (unsigned)point);
        }
    }
    buffer_append_string(&escaped, "\n");
    return buffer_take(&escaped);
}

void terminal_print_json(json_object *value)
{
    AUTO_FREE char *line = terminal_json(value);
    terminal_print(line);
}

bool terminal_flush(Error *error)
{
    if (fflush(stdout) != 0 && !screen.failure) {
        screen.failure = errno;
    }
    errno = screen.failure ? screen.failure : EIO;
    return !ferror(stdout) || FAIL_ERRNO(error, "cannot write the results to standard output");
}

void terminal_clear_progress(void)
{
    if (screen.drawn) {
        fputs("\r\033[K", stderr);
        fflush(stderr);
        screen.drawn = false;
    }
}

static void show_notice(const char *line)
{
    terminal_clear_progress();
    terminal_write(stderr, line);
    fputc('\n', stderr);
}

static void append_bar(Buffer *line, const Progress *progress, size_t room)
{
    int cells = MIN(MAX((int)room - (int)strlen(" []"), FEWEST_CELLS), MOST_CELLS);
    int filled = (int)(cells * fmin(progress->done / progress->total, 1));
    buffer_append_string(line, " [");
    for (int i = 0; i < cells; i++) {
        buffer_append_string(line, i < filled ? "#" : ".");
    }
    buffer_append_string(line, "]");
}

static void append_figures(Buffer *line, const Progress *progress, double now)
{
    double unit = progress->bytes ? 1e6 : 1;
    buffer_printf(line, " %.0f", progress->done / unit);
    if (progress->total > 0) {
        buffer_printf(line, "/%.0f", progress->total / unit);
    }
    buffer_append_string(line, progress->bytes ? " MB" : "");
    double left = progress->seconds_left;
    if (left == 0 && progress->done > screen.done_then) {
        left = (progress->total - progress->done) * (now - screen.began) /
               (progress->done - screen.done_then);
    }
    long seconds = lround(fmin(left, 1e9));
    if (seconds >= 3600) {
        buffer_printf(line, ", %ld h %02ld min left", seconds / 3600, seconds / 60 % 60);
    } else if (seconds > 0) {
        buffer_printf(line, ", %ld:%02ld left", seconds / 60, seconds % 60);
    }
    if (progress->detail) {
        buffer_printf(line, ", %s", progress->detail);
    }
}

static void draw(const Progress *progress, double now)
{
    AUTO(buffer_free) Buffer figures = {0};
    append_figures(&figures, progress, now);
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    size_t room = (size.ws_col ? size.ws_col : 80) - 1;

    AUTO(buffer_free) Buffer line = {0};
    buffer_append_string(&line, screen.label);
    if (screen.interactive && progress->total > 0) {
        append_bar(&line, progress, room - MIN(room, line.length + figures.length));
    }
    buffer_append_string(&line, figures.data);
    if (!screen.interactive) {
        show_notice(line.data);
        return;
    }
    /* A line that wrapped could not be drawn over. */
    line.data[MIN(line.length, room)] = '\0';
    fputc('\r', stderr);
    terminal_write(stderr, line.data);
    fputs("\033[K", stderr);
    fflush(stderr);
    screen.drawn = true;
}

static void show_progress(const Progress *progress)
{
    double now = clock_seconds();
    if (!progress) {
        terminal_clear_progress();
        screen.label[0] = '\0';
        return;
    }
    if (strncmp(screen.label, progress->label, sizeof screen.label - 1) != 0) {
        snprintf(screen.label, sizeof screen.label, "%s", progress->label);
        screen.began = now;
        screen.done_then = progress->done;
        /* Work that is over in a moment is not worth a line in a log, unless it has news. */
        screen.last_shown = screen.interactive || progress->detail ? -INFINITY : now;
    }
    if (now - screen.last_shown >= (screen.interactive ? REDRAW_SECONDS : PLAIN_LINE_SECONDS)) {
        screen.last_shown = now;
        draw(progress, now);
    }
}

/* The next file to be opened would take a closed stream's number, and all that is written there.
 * Its place is held by one on which every use fails. */
static void hold_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0) {
            open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
        }
    }
}

void terminal_open(void)
{
    hold_closed_streams();
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    screen.interactive = isatty(STDERR_FILENO) && !string_equal(getenv("TERM"), "dumb");
    log_set_sink((LogSink){show_notice, show_progress});
}
