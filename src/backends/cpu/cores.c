#include "backends/cpu/cores.h"

#include <limits.h>
#include <omp.h>

#include "base/cgroup.h"

/* Version 2 has "QUOTA PERIOD" in one file, and version 1 has a file for each. */
static int group_quota(const char *folder)
{
    int64_t quota = kernel_number(folder, "cpu.max", "");
    int64_t period = kernel_number(folder, "cpu.max", " ");
    if (period < 0) {
        quota = kernel_number(folder, "cpu.cfs_quota_us", "");
        period = kernel_number(folder, "cpu.cfs_period_us", "");
    }
    return quota > 0 && period > 0 ? (int)MIN((quota - 1) / period + 1, INT_MAX) : 0;
}

static int tighter(int a, int b)
{
    return a == 0 || b == 0 ? MAX(a, b) : MIN(a, b);
}

int quota_cores(const char *root)
{
    AUTO(strings_free) Strings folders = {0};
    cgroup_folders(root, "cpu", &folders);
    int cores = 0;
    for (size_t i = 0; i < folders.count; i++) {
        cores = tighter(cores, group_quota(folders.items[i]));
    }
    return cores;
}

int usable_cores(int core_sharers, int quota_sharers)
{
    const char *chosen = getenv("OMP_NUM_THREADS");
    if (chosen && *chosen) {
        return omp_get_max_threads();
    }
    int cores = omp_get_num_procs(); /* the mask as it is now, whatever a host has told OpenMP */
    int quota = quota_cores("");
    return tighter(MAX(cores / MAX(core_sharers, 1), 1),
                   quota > 0 ? MAX(quota / MAX(quota_sharers, 1), 1) : 0);
}
