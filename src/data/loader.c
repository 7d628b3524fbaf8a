#include "data/loader.h"

#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "base/memory.h"
#include "base/thread.h"

struct Loader {
    LoaderJob job;
    pthread_t *threads;
    int thread_count;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    char *slots; /* item i waits in slot i % ahead */
    bool *ready;
    size_t next_to_load;
    size_t next_to_take;
    bool stopping;
};

static void *slot_of(const Loader *loader, size_t index)
{
    return loader->slots + index % loader->job.ahead * loader->job.item_size;
}

static void load(const Loader *loader, size_t index, void *item)
{
    memset(item, 0, loader->job.item_size);
    loader->job.load(loader->job.context, index, item);
}

static void *work(void *argument)
{
    Loader *loader = argument;
    pthread_mutex_lock(&loader->lock);
    while (!loader->stopping && loader->next_to_load < loader->job.end) {
        if (loader->next_to_load - loader->next_to_take == loader->job.ahead) {
            pthread_cond_wait(&loader->changed, &loader->lock);
            continue;
        }
        size_t index = loader->next_to_load++;
        pthread_mutex_unlock(&loader->lock);
        load(loader, index, slot_of(loader, index));
        pthread_mutex_lock(&loader->lock);
        loader->ready[index % loader->job.ahead] = true;
        pthread_cond_broadcast(&loader->changed);
    }
    pthread_mutex_unlock(&loader->lock);
    return NULL;
}

Loader *loader_start(const LoaderJob *job)
{
    Loader *loader = allocate(1, sizeof *loader);
    loader->job = *job;
    loader->slots = allocate(job->ahead, job->item_size);
    loader->ready = allocate(job->ahead, sizeof *loader->ready);
    loader->threads = allocate(job->workers, sizeof *loader->threads);
    loader->next_to_load = job->begin;
    loader->next_to_take = job->begin;
    pthread_mutex_init(&loader->lock, NULL);
    pthread_cond_init(&loader->changed, NULL);
    /* Fewer threads than asked for, or none, give the same items. */
    while (loader->thread_count < job->workers &&
           thread_start(&loader->threads[loader->thread_count], work, loader)) {
        loader->thread_count++;
    }
    return loader;
}

void loader_take(Loader *loader, void *item)
{
    if (loader->thread_count == 0) {
        load(loader, loader->next_to_take++, item);
        return;
    }
    pthread_mutex_lock(&loader->lock);
    bool *ready = &loader->ready[loader->next_to_take % loader->job.ahead];
    while (!*ready) {
        pthread_cond_wait(&loader->changed, &loader->lock);
    }
    memcpy(item, slot_of(loader, loader->next_to_take++), loader->job.item_size);
    *ready = false;
    pthread_cond_broadcast(&loader->changed);
    pthread_mutex_unlock(&loader->lock);
}

void loader_stop(Loader *loader)
{
    if (!loader) {
        return;
    }
    pthread_mutex_lock(&loader->lock);
    loader->stopping = true;
    pthread_cond_broadcast(&loader->changed);
    pthread_mutex_unlock(&loader->lock);
    for (int i = 0; i < loader->thread_count; i++) {
        pthread_join(loader->threads[i], NULL);
    }
    for (size_t i = 0; i < loader->job.ahead; i++) {
        if (loader->ready[i]) {
            loader->job.discard(slot_of(loader, i));
        }
    }
    pthread_mutex_destroy(&loader->lock);
    pthread_cond_destroy(&loader->changed);
    free(loader->threads);
    free(loader->slots);
    free(loader->ready);
    free(loader);
}
