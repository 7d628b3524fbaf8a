#include "base/thread.h"

#include <locale.h>
#include <signal.h>

#include "base/log.h"
#include "base/memory.h"

typedef struct Inheritance {
    ThreadWork *work;
    void *argument;
    locale_t locale;
    Audience audience;
} Inheritance;

static void *begin(void *argument)
{
    Inheritance inherited = *(Inheritance *)argument;
    free(argument);
    uselocale(inherited.locale);
    log_set_audience(inherited.audience);
    return inherited.work(inherited.argument);
}

bool thread_start(pthread_t *thread, ThreadWork *work, void *argument)
{
    Inheritance *inheritance = allocate(1, sizeof *inheritance);
    *inheritance = (Inheritance){work, argument, uselocale(NULL), log_audience()};

    /* A thread begins with its creator's mask. Its own faults must still reach their handlers. */
    sigset_t sent;
    sigset_t before;
    sigfillset(&sent);
    sigdelset(&sent, SIGSEGV);
    sigdelset(&sent, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &sent, &before);
    bool started = pthread_create(thread, NULL, begin, inheritance) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!started) {
        free(inheritance);
    }
    return started;
}
