#include "audio/resampler.h"
#include "library/model.h"

/* The most that is heard at once, which bounds the memory of a caller who pushes hours. */
enum { PIECE_SAMPLES = 1 << 16 };

struct StapesStream {
    StapesModel *model;
    Graph *graph;
    Listener *listener;
    Resampler *resampler;
    int rate;
    Buffer text;
    bool ended;
};

static bool open_stream(StapesStream *stream, int rate, Error *error)
{
    StapesModel *model = stream->model;
    if (!runtime_can_listen(&model->runtime, error) ||
        !sound_check(&(Sound){.rate = rate}, error)) {
        return false;
    }
    stream->rate = rate;
    stream->resampler = resampler_new(rate, stapes_model_sample_rate(model), error);
    if (!stream->resampler) {
        return false;
    }
    const Model *network = model->runtime.model;
    pthread_mutex_lock(&model->turn);
    stream->graph = graph_new(model->runtime.device);
    stream->listener = network->family->listen(network, stream->graph, error);
    pthread_mutex_unlock(&model->turn);
    return stream->listener != NULL;
}

StapesError *stapes_stream_open(StapesModel *model, int rate, StapesStream **stream)
{
    Error error;
    if (!CLEARED(stream, &error) || !GIVEN(model, &error)) {
        return outcome(false, &error);
    }
    IN_CALL(model->audience);
    StapesStream *made = allocate(1, sizeof *made);
    made->model = model;
    atomic_fetch_add(&model->holders, 1);
    if (!open_stream(made, rate, &error)) {
        stapes_stream_free(made);
        return outcome(false, &error);
    }
    *stream = made;
    return NULL;
}

static bool hear(StapesStream *stream, const Samples *samples, bool last, Error *error)
{
    pthread_mutex_lock(&stream->model->turn);
    bool ok = stream->listener->hear(stream->listener, samples->items, samples->count, last,
                                     &stream->text, error);
    pthread_mutex_unlock(&stream->model->turn);
    return ok;
}

static bool hear_piece(StapesStream *stream, const float *samples, size_t count, Error *error)
{
    AUTO(samples_free) Samples resampled = {0};
    return resampler_push(stream->resampler, samples, count, &resampled, error) &&
           hear(stream, &resampled, false, error);
}

static bool begin_text(StapesStream *stream, Error *error)
{
    buffer_free(&stream->text);
    return !stream->ended || FAIL_USAGE(error, "the stream has ended; open another");
}

static StapesError *give_text(StapesStream *stream, bool ok, const char **text, const Error *error)
{
    if (ok) {
        *text = stream->text.length > 0 ? stream->text.data : "";
    }
    stream->ended |= !ok;
    return outcome(ok, error);
}

StapesError *stapes_stream_push(StapesStream *stream, const float *samples, size_t count,
                                const char **text)
{
    Error error;
    if (!CLEARED(text, &error) || !GIVEN(stream, &error) ||
        (count > 0 && !GIVEN(samples, &error))) {
        return outcome(false, &error);
    }
    IN_CALL(stream->model->audience);
    bool ok =
        begin_text(stream, &error) && sound_check(&(Sound){samples, count, stream->rate}, &error);
    for (size_t done = 0; ok && done < count; done += PIECE_SAMPLES) {
        ok = hear_piece(stream, samples + done, MIN(count - done, PIECE_SAMPLES), &error);
    }
    return give_text(stream, ok, text, &error);
}

StapesError *stapes_stream_finish(StapesStream *stream, const char **text)
{
    Error error;
    if (!CLEARED(text, &error) || !GIVEN(stream, &error)) {
        return outcome(false, &error);
    }
    IN_CALL(stream->model->audience);
    AUTO(samples_free) Samples rest = {0};
    bool ok = begin_text(stream, &error) && resampler_finish(stream->resampler, &rest, &error) &&
              hear(stream, &rest, true, &error);
    stream->ended = true;
    return give_text(stream, ok, text, &error);
}

void stapes_stream_free(StapesStream *stream)
{
    if (!stream) {
        return;
    }
    pthread_mutex_lock(&stream->model->turn);
    if (stream->listener) {
        stream->listener->close(stream->listener);
    }
    graph_free(stream->graph);
    pthread_mutex_unlock(&stream->model->turn);
    stapes_model_free(stream->model);
    resampler_free(stream->resampler);
    buffer_free(&stream->text);
    free(stream);
}
