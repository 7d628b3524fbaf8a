/* The one entry point of an MPI plug-in. A failure of MPI itself ends the job with MPI's words. */
#pragma once

#include "device/links.h"

#define MPI_PLUGIN_ENTRY "stapes_mpi_1"

/* A slot holds one collective until that has ended. The prompt slot has a communicator of its own,
 * and so need not keep in turn with the others. */
enum { BULK_SLOTS = 4, PROMPT_SLOT = BULK_SLOTS };

typedef struct RankPlace {
    int rank;
    int count;
    int local_rank; /* among those on this machine */
    int local_count;
    int machine; /* the lowest rank on it */
} RankPlace;

typedef struct Mpi {
    const char *version; /* of Stapes */
    void (*open)(RankPlace *place);
    /* No count reaches 2^31. */
    void (*start)(int slot, const Collective *collective);
    void (*start_gathering_bytes)(const void *own, size_t bytes, void *all); /* promptly */
    /* Also moves all collectives on, which nothing else does. */
    bool (*has_ended)(int slot);
    void (*close)(void);
    void (*abort)(int status);
} Mpi;

__attribute__((visibility("default"))) extern const Mpi stapes_mpi_1;
