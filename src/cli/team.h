/* This process as one of the ranks that a launcher has started. */
#pragma once

#include "cli/commands.h"
#include "comm/ranks.h"

/* Leaves `*ranks` NULL for a process that is alone, which loads no MPI. From here on only rank 0
 * gives notices. */
bool team_join(const Settings *settings, Ranks **ranks, Error *error);

/* In place of that, for a command line that could not be read: the others must learn of it. */
ExitStatus team_refuse(Error *error);

/* Collective. */
bool team_connect(Ranks *ranks, Device *device, Error *error);

/* Names the cause and ends all ranks. */
void team_abandon(Ranks *ranks, const Error *error);

/* Collective, with the same status on all. Names the cause of a failure, and empties the error. */
ExitStatus team_leave(Ranks *ranks, ExitStatus status, Error *error);
