/* The MPI libraries that Stapes runs on, and starting local ranks with their launchers. */
#pragma once

#include "cli/commands.h"

/* What a launch tells its ranks. */
#define MPI_VARIABLE "STAPES_MPI"
#define RANKS_VARIABLE "STAPES_RANKS"
#define TERMINAL_VARIABLE "STAPES_TERMINAL"

typedef struct MpiLibrary {
    const char *name;
    const char *package;        /* Debian's, with the library and its launcher */
    const char *headers;        /* and that for building the plug-in */
    const char *launchers[3];   /* the last name may be any library's */
    const char *const *options; /* for ranks on this machine, with all its cores */
} MpiLibrary;

extern const MpiLibrary MPICH;
extern const MpiLibrary OPEN_MPI;

/* The plug-in of the library that STAPES_MPI names; or of `*library`, if that is given; or of the
 * first that is installed; or of the first that was built. Sets the library. The caller frees the
 * path. */
char *mpi_find_plugin(const MpiLibrary **library, Error *error);

/* Runs this program's own command on so many ranks, and passes on the signals that stop a run. If
 * the ranks have named the cause of a failure, the error's message is empty. */
ExitStatus launch_ranks(int count, Error *error);

/* On a rank: whether a process waits in launch_ranks, and telling it how the run has ended. */
bool launch_has_parent(void);
void launch_report(ExitStatus status);
