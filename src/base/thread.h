/* The one way in which Stapes starts a thread. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

typedef void *ThreadWork(void *argument);

/* Runs `work` on a new thread, to be joined with pthread_join, or returns false. The thread has its
 * creator's locale and audience, which must outlive it, and leaves signals sent to the process to
 * others. */
bool thread_start(pthread_t *thread, ThreadWork *work, void *argument);
