/* Threads that help their owner with one job at a time.
 *
 * OpenMP makes and places them, so OMP_THREAD_LIMIT, OMP_PROC_BIND and OMP_PLACES apply. But its
 * regions wait for every thread, whereas a job is over when the owner and those who joined it have
 * finished. So a helper whose core is taken, by a loader or by another program, holds nobody up
 * between its tasks. */
#pragma once

typedef struct Crew Crew;

/* `threads` includes the owner, and is only a limit. Any one thread at a time may be the owner. */
Crew *crew_new(int threads);
/* Returns when the helpers have ended. */
void crew_free(Crew *crew);

/* Runs the job as thread 0, and on each helper that arrives before that has returned. So any one
 * call must be able to do all the work. */
typedef void CrewJob(void *context, int thread);
void crew_run(Crew *crew, CrewJob *job, void *context);
