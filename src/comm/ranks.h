/* The processes that train one model together. NULL is a process that is alone, and may be given to
 * every function here.
 *
 * A function that is called collective must be called by all ranks, in the same order. */
#pragma once

#include "base/strings.h"
#include "comm/mpi/plugin.h"
#include "device/device.h"

typedef struct Ranks Ranks;

Ranks *ranks_join(const Mpi *mpi);
/* Collective. */
void ranks_leave(Ranks *ranks);
/* Ends all ranks now, and does not return. */
void ranks_abort(Ranks *ranks, int status);

RankPlace ranks_place(const Ranks *ranks);
int ranks_count(const Ranks *ranks);
int ranks_own(const Ranks *ranks);
/* Rank 0 prints, and writes all that there is only one of. */
bool ranks_leads(const Ranks *ranks);

/* These are collective, on the host's memory, and give every rank the same result. */

void ranks_gather(Ranks *ranks, const void *own, size_t bytes, void *all);
/* Replaces the bytes by those of all ranks, end to end. */
void ranks_collect(Ranks *ranks, Buffer *bytes);
void ranks_broadcast(Ranks *ranks, void *value, size_t bytes); /* rank 0's */
void ranks_sum(Ranks *ranks, double *values, size_t count);
size_t ranks_most(Ranks *ranks, size_t value);
size_t ranks_least(Ranks *ranks, size_t value);
bool ranks_any(Ranks *ranks, bool value);
/* The first rank whose text is not rank 0's, or else 0. */
int ranks_first_to_differ(Ranks *ranks, const char *text);

/* Whether all ranks are `ok`. If not, each gets the error of the first that is not. */
bool ranks_agree(Ranks *ranks, bool ok, Error *error);

/* For work that each rank does at its own pace, with no other collective meanwhile. Each calls the
 * first when it likes, which never waits, and then the second once. Both tell whether any rank is
 * known to want a stop. */
bool ranks_ask_around(Ranks *ranks, bool wants_stop);
bool ranks_finish_asking(Ranks *ranks, bool wants_stop);

/* Collective. Links the ranks' devices, for the functions below. A failure of this rank alone shows
 * as the device's. */
bool ranks_connect(Ranks *ranks, Device *device, Error *error);
/* Before the device is closed. */
void ranks_disconnect(Ranks *ranks);

/* As in Links, and not for a process that is alone. In a rehearsal nothing is sent. */
Ticket ranks_start(Ranks *ranks, Collective collective);
void ranks_wait(Ranks *ranks, Ticket ticket);
/* Lets the collectives under way move on. Call it often. */
void ranks_poll(Ranks *ranks);

/* What those have sent from this rank since the last call, if they go round a ring. */
size_t ranks_take_bytes_sent(Ranks *ranks);
