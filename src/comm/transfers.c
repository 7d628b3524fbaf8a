#include "comm/transfers.h"

#include <sched.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"

enum { PIECE_FLOATS = 1 << 20 };

static const double EAGER_SECONDS = 0.05;
static const struct timespec NAP = {.tv_nsec = 200000};

/* The same stretch of every rank's share, end to end. */
static const float *pack(const Transfers *transfers, Piece *piece, const Collective *whole,
                         size_t count)
{
    piece->packed = piece->packed ? piece->packed : allocate(PIECE_FLOATS, sizeof(float));
    for (int rank = 0; rank < transfers->rank_count; rank++) {
        memcpy(piece->packed + rank * count, whole->from + rank * whole->count + transfers->sent,
               count * sizeof(float));
    }
    return piece->packed;
}

static void start_piece(Transfers *transfers)
{
    int slot = (transfers->oldest + transfers->under_way++) % BULK_SLOTS;
    Piece *piece = &transfers->pieces[slot];
    const Collective *whole = &transfers->queue.items[transfers->next];
    Collective part = {whole->kind, whole->from + transfers->sent, whole->to + transfers->sent,
                       whole->count - transfers->sent};
    if (whole->kind == ALL_REDUCE) {
        part.count = MIN(part.count, (size_t)PIECE_FLOATS);
    } else if (whole->kind == REDUCE_SCATTER) {
        part.count = MIN(part.count, (size_t)(PIECE_FLOATS / transfers->rank_count));
        part.from = pack(transfers, piece, whole, part.count);
    }
    transfers->mpi->start(slot, &part);

    transfers->sent += part.count;
    piece->is_last = transfers->sent == whole->count;
    if (piece->is_last) {
        transfers->sent = 0;
        transfers->next++;
    }
    if (transfers->next == transfers->queue.count) {
        transfers->next = transfers->queue.count = 0;
    }
}

void transfers_advance(Transfers *transfers)
{
    for (;;) {
        if (transfers->under_way < BULK_SLOTS && transfers->next < transfers->queue.count) {
            start_piece(transfers);
        } else if (transfers->under_way > 0 && transfers->mpi->has_ended(transfers->oldest)) {
            transfers->ended += transfers->pieces[transfers->oldest].is_last;
            transfers->oldest = (transfers->oldest + 1) % BULK_SLOTS;
            transfers->under_way--;
        } else {
            return;
        }
    }
}

Ticket transfers_start(Transfers *transfers, const Collective *collective)
{
    if (collective->urgent) {
        transfers->mpi->start(PROMPT_SLOT, collective);
        transfers_wait_for_prompt_slot(transfers);
        return 0;
    }
    array_push(&transfers->queue, *collective);
    transfers_advance(transfers);
    return ++transfers->started;
}

/* MPI's own waits spin, on a core that the awaited rank or a loader may need. */
static void idle(Transfers *transfers, double since)
{
    if (clock_seconds() - since < EAGER_SECONDS) {
        sched_yield();
    } else {
        nanosleep(&NAP, NULL);
    }
    transfers_advance(transfers);
}

void transfers_wait(Transfers *transfers, Ticket ticket)
{
    for (double since = clock_seconds(); transfers->ended < ticket;) {
        idle(transfers, since);
    }
}

void transfers_wait_for_prompt_slot(Transfers *transfers)
{
    for (double since = clock_seconds(); !transfers->mpi->has_ended(PROMPT_SLOT);) {
        idle(transfers, since);
    }
}

void transfers_free(Transfers *transfers)
{
    for (int slot = 0; slot < BULK_SLOTS; slot++) {
        free(transfers->pieces[slot].packed);
    }
    free(transfers->queue.items);
}
