#include "data/readers/cues.h"

#include <math.h>
#include <string.h>

#include "data/readers/markup.h"

enum { SAMPLE_LINES = 6 };

static const char ARROW[] = "-->";
/* Too short to say a line again in. */
static const double BLINK_SECONDS = 0.05;

typedef struct Cues {
    List *list;
    const char *path;
    const char *written;
    /* The cue being read. */
    int line; /* 0 if there is none */
    Excerpt excerpt;
    Words words;
    char *fault;
    size_t lines;
    /* Automatic captions roll: each cue first shows the last line of the one before. They are known
     * by their words' times, or by cues that repeat a line for a blink. */
    bool rolling;
    char *last_line;
    double last_end; /* of the cue before; infinite after a blink, whose line stays on screen */
} Cues;

static bool is_number(const char *line)
{
    return *line_content(line) && !line[strspn(line, " \t0123456789")];
}

/* Damaged times count too, lest they pass for text. */
static bool is_timing(const char *line)
{
    line = line ? line_content(line) : "";
    size_t clock = strspn(line, "0123456789:.,");
    const char *after = line_content(line + clock);
    return memchr(line, ':', clock) && (strstr(line, ARROW) || string_starts_with(after, "->") ||
                                        (after[0] == '-' && strchr(after, '>')));
}

static bool opens_with_word(const char *line, const char *word)
{
    return string_starts_with(line, word) && strchr(" \t", line[strlen(word)]);
}

bool cues_recognise(const List *list)
{
    for (size_t i = 0; i < SAMPLE_LINES && lines_peek(list->lines, i); i++) {
        if (is_timing(lines_peek(list->lines, i))) {
            return true;
        }
    }
    return opens_with_word(lines_peek(list->lines, 0), "WEBVTT");
}

static void set_fault(Cues *cues, const char *cause)
{
    cues->fault = cues->fault ? cues->fault : string_copy(cause);
}

static bool is_blink(const Cues *cues)
{
    return !cues->fault && cues->excerpt.duration < BLINK_SECONDS;
}

static void end_cue(Cues *cues)
{
    bool has_text = cues->words.text.length > 0;
    bool usable = !cues->fault && has_text;
    bool is_row = cues->line && (usable || !(cues->rolling && is_blink(cues)));
    bool taken = is_row && reading_takes_row(cues->list->reading);
    if (taken && usable) {
        Utterance *utterance = list_add(cues->list, cues->line, &cues->excerpt);
        utterance->audio.path = cues->path;
        utterance->written = cues->written;
        utterance->text = list_keep_text(cues->list, cues->words.text.data);
        utterance->speaker = list_keep_label(cues->list, cues->words.speaker);
    } else if (taken) {
        list_add_bad_row(cues->list, cues->line,
                         cues->fault ? cues->fault : "the cue has no text of its own");
    }
    cues->last_end = is_blink(cues) ? INFINITY : cues->excerpt.offset + cues->excerpt.duration;
    words_free(&cues->words);
    free(TAKE(cues->fault));
    cues->line = 0;
    cues->lines = 0;
}

static void start_cue(Cues *cues)
{
    end_cue(cues);
    cues->line = lines_number(cues->list->lines);
    cues->excerpt = WHOLE_FILE;
}

static bool read_times(const char *line, Excerpt *excerpt, Error *error)
{
    AUTO_FREE char *copy = string_copy(line);
    char *rest = strstr(copy, ARROW);
    double start;
    double end;
    if (rest) {
        *rest = '\0';
        rest += strlen(ARROW);
    }
    if (!rest || !clock_parse(string_trim(copy), &start) ||
        !clock_parse(line_take_word(&rest), &end)) {
        return FAIL(error, "the times are not of the form 00:00:01,000 --> 00:00:02,500");
    }
    return excerpt_trim(excerpt, start, end - start, error);
}

static void add_text(Cues *cues, const char *line)
{
    AUTO(words_free) Words alone = {0};
    words_add_line(&alone, line);
    char *text = buffer_take(&alone.text);
    bool repeats = !alone.timed && cues->lines == 0 && string_equal(text, cues->last_line) &&
                   cues->excerpt.offset < cues->last_end + BLINK_SECONDS;
    cues->rolling |= alone.timed || (repeats && is_blink(cues));
    cues->lines++;
    free(cues->last_line);
    cues->last_line = text;
    if (cues->words.text.length > LONGEST_LINE) {
        set_fault(cues, "the cue is longer than the limit for a line");
    } else if (!repeats || !cues->rolling) {
        words_add_line(&cues->words, line);
    }
}

/* WebVTT's header and remarks run to the next blank line or cue. */
static bool opens_remark(const char *line)
{
    return opens_with_word(line, "WEBVTT") || opens_with_word(line, "NOTE") ||
           opens_with_word(line, "STYLE") || opens_with_word(line, "REGION");
}

/* A cue's number or name stands before its times. */
static bool is_label(Lines *lines, bool after_gap)
{
    const char *next = lines_peek(lines, 1);
    bool number = is_number(lines_peek(lines, 0));
    if (number && after_gap && next && !*line_content(next)) {
        return is_timing(lines_peek(lines, 2));
    }
    return (number || after_gap) && is_timing(next);
}

/* A line after a blank one that neither starts a cue nor is the first of its text. */
static void add_stray(Cues *cues, const char *line)
{
    Error cause;
    if (is_number(line) || !cues->line) {
        start_cue(cues);
        set_fault(cues, "the cue has no times");
    } else {
        error_set(&cause, "it is unclear whether line %d, after a blank one, belongs to the cue",
                  lines_number(cues->list->lines));
        set_fault(cues, cause.message);
    }
}

void cues_read(List *list, const char *path, const char *written)
{
    Cues cues = {.list = list, .path = path, .written = written};
    bool in_remark = false;
    int previous = -1;
    for (const char *line; (line = lines_filled(list->lines)); lines_skip(list->lines, 1)) {
        bool after_gap = lines_number(list->lines) > previous + 1;
        previous = lines_number(list->lines);
        in_remark = after_gap ? opens_remark(line) : in_remark;
        Error cause;
        if (is_timing(line)) {
            in_remark = false;
            start_cue(&cues);
            if (!read_times(line, &cues.excerpt, &cause)) {
                set_fault(&cues, cause.message);
            }
        } else if (in_remark || is_label(list->lines, after_gap)) {
            continue;
        } else if (!cues.line || (after_gap && (cues.lines > 0 || is_number(line)))) {
            add_stray(&cues, line);
        } else {
            add_text(&cues, line);
        }
    }
    end_cue(&cues);
    free(cues.last_line);
}
