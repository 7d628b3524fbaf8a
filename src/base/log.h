/* Notices and progress. The library prints nothing: both go to a sink that the program sets. */
#pragma once

#include "base/error.h"

typedef struct Progress {
    const char *label; /* "training", or the name of a file */
    double done;
    double total;        /* 0 when it is unknown */
    bool bytes;          /* the two above count bytes */
    const char *detail;  /* shown after the counts; may be NULL */
    double seconds_left; /* 0 leaves the estimate to the sink */
} Progress;

typedef struct LogSink {
    void (*notice)(const char *line);
    void (*progress)(const Progress *progress); /* NULL ends the piece of work */
} LogSink;

/* Call before any thread starts. The sink is then called by one thread at a time. */
void log_set_sink(LogSink sink);

/* One caller of the library, who takes a thread's notices in place of the sink. All zeros is none.
 */
typedef struct Audience {
    void (*notice)(void *context, const char *line);
    void *context;
} Audience;

/* This thread's. The threads that it starts inherit it. */
Audience log_audience(void);
void log_set_audience(Audience audience);

/* One line, without its newline. It may hold users' text, which the sink makes safe. */
PRINTF_LIKE(1) void notice(const char *format, ...);

/* Drops this thread's notices, for work that would only repeat them. */
void log_mute(bool muted);

/* Cheap enough to call for every item; the sink decides how often to show it. */
void progress_update(const Progress *progress);
void progress_end(void);
