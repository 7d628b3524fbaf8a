#include "device/profile.h"

#include "base/clock.h"

static double stamp(const Profile *profile)
{
    if (profile->backend->stamp) {
        profile->backend->stamp(profile->backend->stream);
    }
    return clock_seconds();
}

static TimedWork *last_work(const Profile *profile)
{
    return &profile->works.items[profile->works.count - 1];
}

static void watch_tasks(const Profile *profile, double *seconds)
{
    if (profile->backend->watch_tasks) {
        profile->backend->watch_tasks(profile->backend->stream, seconds);
    }
}

void profile_begin(Profile *profile, const char *op, const char *kernel)
{
    if (profile) {
        size_t taken = pool_bytes_taken(profile->pool);
        TimedWork work = {op, kernel, .taken = taken - profile->taken,
                          .in_use = pool_bytes_in_use(profile->pool)};
        profile->taken = taken;
        array_push(&profile->works, work);
        watch_tasks(profile, &last_work(profile)->parallel_seconds);
        last_work(profile)->began = stamp(profile);
    }
}

void profile_end(Profile *profile)
{
    if (profile) {
        last_work(profile)->ended = stamp(profile);
        watch_tasks(profile, NULL);
    }
}

void profile_credit(Profile *profile, double flops)
{
    if (profile) {
        last_work(profile)->flops += flops;
    }
}

void profile_settle(Profile *profile)
{
    const Backend *backend = profile->backend;
    size_t count = profile->works.count - profile->settled;
    if (backend->stamp && count > 0) {
        TimedWork *works = profile->works.items + profile->settled;
        AUTO_FREE double *seconds = allocate(2 * count, sizeof *seconds);
        backend->read_stamps(backend->stream, seconds);
        double origin = works[0].began; /* when the device was idle */
        for (size_t i = 0; i < count; i++) {
            works[i].began = origin + seconds[2 * i];
            works[i].ended = origin + seconds[2 * i + 1];
        }
    }
    profile->settled += count;
}
