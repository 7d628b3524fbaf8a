#include "base/log.h"

#include <pthread.h>

#include "base/variadic.h"

static LogSink current;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool is_muted;
static _Thread_local Audience own_audience;

Audience log_audience(void)
{
    return own_audience;
}

void log_set_audience(Audience audience)
{
    own_audience = audience;
}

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
    if ((!current.notice && !own_audience.notice) || is_muted) {
        return;
    }
    char line[4096];
    FORMAT_VARIADIC(line, sizeof line, format);
    pthread_mutex_lock(&lock);
    if (own_audience.notice) {
        own_audience.notice(own_audience.context, line);
    } else {
        current.notice(line);
    }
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
