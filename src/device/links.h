/* Collectives on device memory: the five calls of a library that links the ranks' devices. */
#pragma once

#include "device/kernels/operands.h"

typedef enum CollectiveKind {
    ALL_REDUCE,     /* `to`, which is `from`, becomes the sum over the ranks */
    REDUCE_SCATTER, /* `from` has a share for each rank, and `to` gets the sum of this rank's */
    ALL_GATHER,     /* `to` gets each rank's `from`, end to end */
} CollectiveKind;

typedef struct Collective {
    CollectiveKind kind;
    const float *from;
    float *to;
    size_t count; /* of one share, or of all that is all-reduced */
    bool urgent;  /* it is small and is awaited at once, so it may overtake others */
} Collective;

/* Counts from 1, so that waiting for 0 is waiting for nothing. */
typedef int64_t Ticket;

typedef struct Invitation {
    char bytes[128];
} Invitation;

/* Failures show as the back end's fault. */
typedef struct Links {
    /* On rank 0, which hands the invitation to the others. */
    void (*invite)(Stream *stream, Invitation *invitation);
    /* Returns the bytes that it has taken of the device. */
    size_t (*join)(Stream *stream, const Invitation *invitation, int rank, int count);
    /* It follows the work that was issued before, and runs beside what is issued later. */
    Ticket (*start)(Stream *stream, const Collective *collective);
    /* Work that is issued from now on follows that collective. */
    void (*wait)(Stream *stream, Ticket ticket);
    void (*leave)(Stream *stream);
} Links;
