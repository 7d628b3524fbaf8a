#include "comm/ranks.h"

#include <string.h>

#include "comm/transfers.h"

/* A rank's answer when the ranks ask around. */
enum { ANSWER_STOP = 1, ANSWER_BUSY = 2 };

typedef struct Asking {
    bool under_way;
    bool stopped;
    uint8_t own;
    uint8_t *all;
} Asking;

struct Ranks {
    const Mpi *mpi;
    RankPlace place;
    Transfers transfers;
    Asking asking;
    Device *device;
    size_t bytes_sent;
};

Ranks *ranks_join(const Mpi *mpi)
{
    Ranks *ranks = allocate(1, sizeof *ranks);
    ranks->mpi = mpi;
    mpi->open(&ranks->place);
    ranks->transfers = (Transfers){mpi, ranks->place.count};
    ranks->asking.all = allocate(ranks->place.count, 1);
    return ranks;
}

void ranks_leave(Ranks *ranks)
{
    if (ranks) {
        ranks_any(ranks, false); /* so that none ends before rank 0 has had its say */
        ranks->mpi->close();
        transfers_free(&ranks->transfers);
        free(ranks->asking.all);
        free(ranks);
    }
}

void ranks_abort(Ranks *ranks, int status)
{
    ranks->mpi->abort(status);
}

RankPlace ranks_place(const Ranks *ranks)
{
    return ranks ? ranks->place : (RankPlace){.count = 1, .local_count = 1};
}

int ranks_count(const Ranks *ranks)
{
    return ranks_place(ranks).count;
}

int ranks_own(const Ranks *ranks)
{
    return ranks_place(ranks).rank;
}

bool ranks_leads(const Ranks *ranks)
{
    return ranks_own(ranks) == 0;
}

void ranks_gather(Ranks *ranks, const void *own, size_t bytes, void *all)
{
    if (!ranks) {
        memcpy(all, own, bytes);
        return;
    }
    ranks->mpi->start_gathering_bytes(own, bytes, all);
    transfers_wait_for_prompt_slot(&ranks->transfers);
}

/* The caller frees the result. */
static void *gathered(Ranks *ranks, const void *own, size_t bytes)
{
    void *all = allocate(ranks_count(ranks), bytes);
    ranks_gather(ranks, own, bytes, all);
    return all;
}

void ranks_collect(Ranks *ranks, Buffer *bytes)
{
    AUTO_FREE size_t *lengths = gathered(ranks, &bytes->length, sizeof(size_t));
    size_t longest = 1;
    for (int rank = 0; rank < ranks_count(ranks); rank++) {
        longest = MAX(longest, lengths[rank]);
    }
    AUTO_FREE char *padding = allocate(longest, 1);
    buffer_append(bytes, padding, longest - bytes->length);
    AUTO_FREE char *all = gathered(ranks, bytes->data, longest);
    bytes->length = 0;
    for (int rank = 0; rank < ranks_count(ranks); rank++) {
        buffer_append(bytes, all + rank * longest, lengths[rank]);
    }
}

void ranks_broadcast(Ranks *ranks, void *value, size_t bytes)
{
    AUTO_FREE void *all = gathered(ranks, value, bytes);
    memcpy(value, all, bytes);
}

void ranks_sum(Ranks *ranks, double *values, size_t count)
{
    AUTO_FREE double *all = gathered(ranks, values, count * sizeof *values);
    memcpy(values, all, count * sizeof *values);
    for (size_t i = count; i < ranks_count(ranks) * count; i++) {
        values[i % count] += all[i];
    }
}

size_t ranks_most(Ranks *ranks, size_t value)
{
    AUTO_FREE size_t *all = gathered(ranks, &value, sizeof value);
    for (int rank = 0; rank < ranks_count(ranks); rank++) {
        value = MAX(value, all[rank]);
    }
    return value;
}

size_t ranks_least(Ranks *ranks, size_t value)
{
    return ~ranks_most(ranks, ~value);
}

bool ranks_any(Ranks *ranks, bool value)
{
    return ranks_most(ranks, value) > 0;
}

int ranks_first_to_differ(Ranks *ranks, const char *text)
{
    AUTO(buffer_free) Buffer all = {0};
    buffer_append(&all, text, strlen(text) + 1);
    ranks_collect(ranks, &all);
    const char *next = all.data;
    for (int rank = 0; rank < ranks_count(ranks); rank++, next += strlen(next) + 1) {
        if (!string_equal(next, all.data)) {
            return rank;
        }
    }
    return 0;
}

bool ranks_agree(Ranks *ranks, bool ok, Error *error)
{
    if (!ranks) {
        return ok;
    }
    AUTO_FREE bool *all = gathered(ranks, &ok, sizeof ok);
    const bool *first = memchr(all, false, ranks->place.count);
    if (first) {
        AUTO_FREE Error *errors = gathered(ranks, ok ? &(Error){0} : error, sizeof *error);
        *error = errors[first - all];
    }
    if (first && first != all) {
        error_prefix(error, "rank %d", (int)(first - all));
    }
    return !first;
}

/* Each round starts when a rank has heard the one before, so all see the same rounds. The last is
 * the first in which one wants to stop, or none is busy. */
static void start_round(Ranks *ranks, uint8_t answer)
{
    Asking *asking = &ranks->asking;
    asking->own = answer;
    asking->under_way = true;
    ranks->mpi->start_gathering_bytes(&asking->own, 1, asking->all);
}

/* Returns whether that was the last. */
static bool end_round(Ranks *ranks)
{
    uint8_t answers = 0;
    for (int rank = 0; rank < ranks->place.count; rank++) {
        answers |= ranks->asking.all[rank];
    }
    ranks->asking.under_way = false;
    ranks->asking.stopped = answers & ANSWER_STOP;
    return answers != ANSWER_BUSY;
}

bool ranks_ask_around(Ranks *ranks, bool wants_stop)
{
    if (!ranks || wants_stop) { /* ranks_finish_asking tells the others */
        return wants_stop;
    }
    Asking *asking = &ranks->asking;
    if (asking->under_way && ranks->mpi->has_ended(PROMPT_SLOT)) {
        end_round(ranks);
    }
    if (!asking->under_way && !asking->stopped) {
        start_round(ranks, ANSWER_BUSY);
    }
    return asking->stopped;
}

bool ranks_finish_asking(Ranks *ranks, bool wants_stop)
{
    if (!ranks) {
        return wants_stop;
    }
    Asking *asking = &ranks->asking;
    for (bool ended = asking->stopped; !ended; ended = end_round(ranks)) {
        if (!asking->under_way) {
            start_round(ranks, wants_stop ? ANSWER_STOP : 0);
        }
        transfers_wait_for_prompt_slot(&ranks->transfers);
    }
    bool stopped = asking->stopped;
    asking->stopped = false;
    return stopped;
}

bool ranks_connect(Ranks *ranks, Device *device, Error *error)
{
    if (!ranks) {
        return true;
    }
    ranks->device = device;
    Backend *backend = &device->backend;
    if (backend->host_memory) {
        return true;
    }
    Invitation invitation = {0};
    if (ranks_leads(ranks)) {
        backend->links.invite(backend->stream, &invitation);
    }
    if (!ranks_agree(ranks, device_check(device, error), error)) {
        return false;
    }
    ranks_broadcast(ranks, &invitation, sizeof invitation);
    size_t taken =
        backend->links.join(backend->stream, &invitation, ranks->place.rank, ranks->place.count);
    taken = MIN(taken, backend->memory_bytes);
    backend->own_bytes += taken;
    backend->memory_bytes -= taken;
    pool_lower_limit(device->pool, backend->memory_bytes);
    return true;
}

void ranks_disconnect(Ranks *ranks)
{
    const Device *device = ranks ? TAKE(ranks->device) : NULL;
    if (device && !device->backend.host_memory) {
        device->backend.links.leave(device->backend.stream);
    }
}

Ticket ranks_start(Ranks *ranks, Collective collective)
{
    const Backend *backend = &ranks->device->backend;
    if (ranks->device->rehearsing || collective.count == 0) {
        return 0;
    }
    size_t bytes = collective.count * sizeof(float) * (ranks->place.count - 1);
    ranks->bytes_sent += collective.kind == ALL_REDUCE ? 2 * bytes / ranks->place.count : bytes;
    return backend->host_memory ? transfers_start(&ranks->transfers, &collective)
                                : backend->links.start(backend->stream, &collective);
}

void ranks_wait(Ranks *ranks, Ticket ticket)
{
    Device *device = ranks->device;
    if (ticket == 0) {
        return;
    }
    profile_begin(device->profile, "waiting for the other ranks", NULL);
    if (device->backend.host_memory) {
        transfers_wait(&ranks->transfers, ticket);
    } else {
        device->backend.links.wait(device->backend.stream, ticket);
    }
    profile_end(device->profile);
}

void ranks_poll(Ranks *ranks)
{
    if (ranks) {
        transfers_advance(&ranks->transfers);
    }
}

size_t ranks_take_bytes_sent(Ranks *ranks)
{
    size_t bytes = ranks ? ranks->bytes_sent : 0;
    if (ranks) {
        ranks->bytes_sent = 0;
    }
    return bytes;
}
