/* Writing for people. Text from corpora and models passes through here, so that it cannot steer
 * the terminal. */
#pragma once

#include <stdio.h>

#include "formats/json.h"

/* Call first. Sends notices and progress to standard error: a bar on a terminal, and otherwise a
 * plain line now and then. */
void terminal_open(void);

/* Writes one line: white-space controls and line separators become spaces. Other control
 * characters, those that reorder the text after them, and invalid bytes become U+FFFD. */
PRINTF_LIKE(2) void print_line(FILE *out, const char *format, ...);

/* The same on standard output, without ending the line. A file or a pipe gets the text's own
 * changes of direction. */
void terminal_write_transcript(const char *text);

/* What those two write. The caller frees it. */
char *terminal_line(const char *text, bool keep_direction);
/* Writes to standard output what has been made safe already. */
void terminal_print(const char *safe);

/* A line of JSON with its newline, in which all such characters are escapes, so that a parser gets
 * the text as it was. The caller frees it. */
char *terminal_json(json_object *value);
/* Writes that to standard output. */
void terminal_print_json(json_object *value);

/* Flushes standard output. False if anything was lost there, now or earlier. */
bool terminal_flush(Error *error);

/* Takes the bar off the screen, before results are printed. The next update draws it again. */
void terminal_clear_progress(void);
