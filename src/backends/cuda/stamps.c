/* Timing queued work, with an event for each stamp. */
#include "backends/cuda/stream.h"
#include "base/memory.h"

static bool add_events(Stream *stream)
{
    Stamps *stamps = &stream->stamps;
    size_t wanted = 2 * stamps->made + 1024;
    cudaEvent_t *events = realloc(stamps->events, wanted * sizeof(cudaEvent_t));
    if (!events) {
        stream_fail(stream, "timing kernels", "out of memory");
        return false;
    }
    stamps->events = events;
    while (stamps->made < wanted &&
           stream_check(stream, "timing kernels",
                        cudaEventCreateWithFlags(&events[stamps->made], cudaEventDefault))) {
        stamps->made++;
    }
    return stream_sound(stream);
}

static void stamp(Stream *stream)
{
    Stamps *stamps = &stream->stamps;
    if (stream_sound(stream) && (stamps->used < stamps->made || add_events(stream))) {
        stream_check(stream, "timing kernels",
                     cudaEventRecord(stamps->events[stamps->used++], stream->queue));
    }
}

static void read_stamps(Stream *stream, double *seconds)
{
    Stamps *stamps = &stream->stamps;
    stream_check(stream, "running kernels", cudaStreamSynchronize(stream->queue));
    for (size_t i = 0; i < stamps->used && stream_sound(stream); i++) {
        float milliseconds = 0;
        stream_check(stream, "timing kernels",
                     cudaEventElapsedTime(&milliseconds, stamps->events[0], stamps->events[i]));
        seconds[i] = milliseconds / 1e3;
    }
    stamps->used = 0;
}

void stamps_open(Backend *backend)
{
    backend->stamp = stamp;
    backend->read_stamps = read_stamps;
}

void stamps_close(Stream *stream)
{
    for (size_t i = 0; i < stream->stamps.made; i++) {
        cudaEventDestroy(stream->stamps.events[i]);
    }
    free(stream->stamps.events);
}
