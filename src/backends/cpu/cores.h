/* How many threads this process can keep busy. */
#pragma once

/* OMP_NUM_THREADS if it is set; otherwise the cores of the affinity mask, within the quota. So many
 * processes share each of those; 0 means 1. */
int usable_cores(int core_sharers, int quota_sharers);

/* The tightest CPU quota of the process's control groups and their ancestors, in cores rounded up,
 * or 0 for none. `root` is put before /proc and /sys; it is "" outside tests. */
int quota_cores(const char *root);
