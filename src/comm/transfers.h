/* Collectives on the host's memory, over MPI. They go in pieces, a few at a time and in order,
 * because MPI takes scratch memory of up to twice a message's size. */
#pragma once

#include "base/memory.h"
#include "comm/mpi/plugin.h"

typedef struct Piece {
    bool is_last; /* of its collective */
    float *packed;
} Piece;

/* Fill in the first two. */
typedef struct Transfers {
    const Mpi *mpi;
    int rank_count;

    ARRAY(Collective) queue;
    size_t next; /* the first in the queue that is not all under way */
    size_t sent; /* of its count */
    Ticket started;
    Ticket ended;
    Piece pieces[BULK_SLOTS];
    int oldest;
    int under_way;
} Transfers;

Ticket transfers_start(Transfers *transfers, const Collective *collective);
/* Does what can be done without waiting. */
void transfers_advance(Transfers *transfers);
void transfers_wait(Transfers *transfers, Ticket ticket);
void transfers_wait_for_prompt_slot(Transfers *transfers);
void transfers_free(Transfers *transfers);
