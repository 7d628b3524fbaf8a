/* A record of when each piece of a device's work ran, and with how much memory. NULL records
 * nothing. */
#pragma once

#include "base/memory.h"
#include "device/pool.h"

/* The names must outlast the profile. */
typedef struct TimedWork {
    const char *op;
    const char *kernel; /* optional */
    double began;       /* both by clock_seconds, once settled */
    double ended;
    double parallel_seconds; /* in which it kept all threads busy, or would have */
    double flops;            /* useful ones; see graph_credit */
    size_t taken;            /* from the pool since the work before */
    size_t in_use;
} TimedWork;

/* Fill in the first two. */
typedef struct Profile {
    const Backend *backend;
    const Pool *pool;
    ARRAY(TimedWork) works;
    size_t settled;
    size_t taken;
} Profile;

/* Around each piece of work as it is issued. */
void profile_begin(Profile *profile, const char *op, const char *kernel);
void profile_end(Profile *profile);
/* Adds to the operations of the last piece. */
void profile_credit(Profile *profile, double flops);

/* Waits for the device, and replaces the times of issue by those at which the work ran. */
void profile_settle(Profile *profile);
