#include "audio/sndfile_open.h"

#include <pthread.h>

SNDFILE *sndfile_open(SF_VIRTUAL_IO *io, int mode, SF_INFO *info, void *context, Error *error)
{
    /* libsndfile keeps the reason for a failed open in a global that every open clears. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    SNDFILE *handle = sf_open_virtual(io, mode, info, context);
    if (!handle) {
        error_set(error, "%s", sf_strerror(NULL));
    }
    pthread_mutex_unlock(&lock);
    return handle;
}
