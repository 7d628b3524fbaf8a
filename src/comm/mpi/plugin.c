/* Built once for each MPI library, since they agree in their source alone. */
#include "comm/mpi/plugin.h"

#include <mpi.h>
#include <time.h>

static MPI_Comm bulk;
static bool spans_machines;
static MPI_Request requests[BULK_SLOTS + 1];

static void open_world(RankPlace *place)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &place->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &place->count);
    MPI_Comm_dup(MPI_COMM_WORLD, &bulk);

    MPI_Comm local;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, place->rank, MPI_INFO_NULL, &local);
    MPI_Comm_rank(local, &place->local_rank);
    MPI_Comm_size(local, &place->local_count);
    place->machine = place->rank;
    MPI_Bcast(&place->machine, 1, MPI_INT, 0, local);
    MPI_Comm_free(&local);
    spans_machines = place->local_count < place->count;
}

/* The checker looks for each wait within the function that starts the request. */
/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker) */
static void start(int slot, const Collective *work)
{
    MPI_Comm ranks = slot == PROMPT_SLOT ? MPI_COMM_WORLD : bulk;
    MPI_Request *request = &requests[slot];
    int count = (int)work->count;
    switch (work->kind) {
    case ALL_REDUCE:
        MPI_Iallreduce(MPI_IN_PLACE, work->to, count, MPI_FLOAT, MPI_SUM, ranks, request);
        break;
    case REDUCE_SCATTER:
        MPI_Ireduce_scatter_block(work->from, work->to, count, MPI_FLOAT, MPI_SUM, ranks, request);
        break;
    case ALL_GATHER:
        MPI_Iallgather(work->from, count, MPI_FLOAT, work->to, count, MPI_FLOAT, ranks, request);
        break;
    }
}

static void start_gathering_bytes(const void *own, size_t bytes, void *all)
{
    MPI_Iallgather(own, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, MPI_COMM_WORLD,
                   &requests[PROMPT_SLOT]);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static bool has_ended(int slot)
{
    int ended;
    MPI_Test(&requests[slot], &ended, MPI_STATUS_IGNORE);
    return ended;
}

/* Over UCX's TCP, MPICH 4.0 hangs if a rank answers another's farewell before it has sent its own.
 * The pause lets all leave the last collective first. */
static void close_world(void)
{
    nanosleep(&(struct timespec){.tv_sec = spans_machines}, NULL);
    MPI_Comm_free(&bulk);
    MPI_Finalize();
}

static void abort_world(int status)
{
    MPI_Abort(MPI_COMM_WORLD, status);
}

const Mpi stapes_mpi_1 = {
    STAPES_VERSION, open_world, start, start_gathering_bytes, has_ended, close_world, abort_world,
};
