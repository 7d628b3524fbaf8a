#include "base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

static LogSink current;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool is_muted;

void log_mute(bool muted)
{
    is_muted = muted;
}

void log_set_sink(LogSink sink)
{
    current = sink;
}

void notice(const char *format, ...)
{
    if (!current.notice || is_muted) {
        return;
    }
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&lock);
    current.notice(line);
    pthread_mutex_unlock(&lock);
}

void progress_update(const Progress *progress)
{
    if (current.progress) {
        pthread_mutex_lock(&lock);
        current.progress(progress);
        pthread_mutex_unlock(&lock);
    }
}

void progress_end(void)
{
    progress_update(NULL);
}
