/* A stand-in for NCCL, on NVIDIA's header. STAPES_NCCL names the emulated plug-in, which holds it.
 * The ranks are processes of one machine, and pass each collective's inputs as files. */
#include <nccl.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "emulator.h"

#define EXPORTED __attribute__((visibility("default")))

using namespace emulator;
using Floats = std::vector<float>;

struct ncclComm {
    std::filesystem::path folder;
    int rank;
    int count;
    int rounds;

    std::filesystem::path file(int round, int of_rank) const
    {
        return folder / (std::to_string(round) + "-" + std::to_string(of_rank));
    }

    /* Every rank's values, end to end. */
    Floats exchange(const float *own, size_t size)
    {
        std::filesystem::path partial = file(-1, rank);
        std::ofstream(partial).write((const char *)own, (std::streamsize)(size * sizeof *own));
        std::filesystem::rename(partial, file(rounds, rank));
        Floats all(count * size);
        for (int other = 0; other < count; other++) {
            while (!std::filesystem::exists(file(rounds, other))) {
                usleep(200);
            }
            if (std::filesystem::file_size(file(rounds, other)) != size * sizeof *own) {
                refuse("the ranks come to collectives of different sizes");
            }
            std::ifstream(file(rounds, other))
                .read((char *)&all[other * size], (std::streamsize)(size * sizeof *own));
        }
        rounds++;
        return all;
    }
};

static const char *last_error = "";

static void check(const void *from, size_t from_count, void *to, size_t to_count,
                  ncclDataType_t type, ncclRedOp_t operation = ncclSum)
{
    if (type != ncclFloat32 || operation != ncclSum) {
        refuse("a collective that is no sum of floats");
    }
    require_device_memory(from, from_count * sizeof(float), "a collective's source");
    require_device_memory(to, to_count * sizeof(float), "a collective's target");
}

/* Sums `count` values from `first` of each rank's `size`. */
static void enqueue_sum(const void *from, size_t size, size_t first, size_t count, void *to,
                        ncclComm_t ranks, cudaStream_t queue)
{
    enqueue(queue, [=] {
        Floats all = ranks->exchange((const float *)from, size);
        for (size_t i = 0; i < count; i++) {
            float sum = 0;
            for (int rank = 0; rank < ranks->count; rank++) {
                sum += all[rank * size + first + i];
            }
            ((float *)to)[i] = sum;
        }
    });
}

EXPORTED ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    snprintf(id->internal, sizeof id->internal, "nccl-XXXXXX");
    return mkdtemp(id->internal) ? ncclSuccess : ncclSystemError;
}

EXPORTED ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank)
{
    ncclComm ranks = {commId.internal, rank, nranks, 0};
    float own = (float)chosen_device;
    Floats devices = ranks.exchange(&own, 1);
    for (int other = 0; other < nranks; other++) {
        if (other != rank && devices[other] == own) {
            last_error = "Duplicate GPU detected";
            return ncclInvalidUsage;
        }
    }
    *comm = new ncclComm(ranks);
    return ncclSuccess;
}

EXPORTED ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t *asyncError)
{
    *asyncError = has_fault("link") ? ncclRemoteError : ncclSuccess;
    return ncclSuccess;
}

EXPORTED ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    delete comm;
    return ncclSuccess;
}

EXPORTED const char *ncclGetErrorString(ncclResult_t)
{
    return "an error of NCCL";
}

EXPORTED const char *ncclGetLastError(ncclComm_t)
{
    return last_error;
}

EXPORTED ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                                    ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                    cudaStream_t stream)
{
    check(sendbuff, count, recvbuff, count, datatype, op);
    enqueue_sum(sendbuff, count, 0, count, recvbuff, comm, stream);
    return ncclSuccess;
}

EXPORTED ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                                        ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                        cudaStream_t stream)
{
    size_t size = recvcount * comm->count;
    check(sendbuff, size, recvbuff, recvcount, datatype, op);
    enqueue_sum(sendbuff, size, recvcount * comm->rank, recvcount, recvbuff, comm, stream);
    return ncclSuccess;
}

EXPORTED ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                                    ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream)
{
    check(sendbuff, sendcount, recvbuff, sendcount * comm->count, datatype);
    enqueue(stream, [=] {
        Floats all = comm->exchange((const float *)sendbuff, sendcount);
        memcpy(recvbuff, all.data(), all.size() * sizeof(float));
    });
    return ncclSuccess;
}
