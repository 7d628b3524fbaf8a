/* Cache-aware streaming: the layers of training, given what they remember of earlier frames. The
 * text equals that of the whole recording under the same attention context. */

#include "models/nemo/nemo.h"

bool nemo_streams(const Nemo *nemo, Error *why_not)
{
    const Encoder *encoder = &nemo->encoder;
    if (encoder->jasper.block_count) {
        return FAIL(why_not, "its encoder is no Conformer");
    }
    const ConvModule *conv = &encoder->conformer.layers[0].conv;
    Reach reach = encoder->contexts.items[0].reach;
    if (nemo->features.norm != FEATURE_NORM_NONE) {
        return FAIL(why_not, "preprocessor.normalize takes its statistics from the whole clip");
    }
    if (conv->depthwise.time.after > 0) {
        return FAIL(why_not, "encoder.conv_context_size is not causal");
    }
    if (conv->channel_norm.groups > 0) {
        return FAIL(why_not, "encoder.conv_norm_type takes its statistics from the whole clip");
    }
    return (reach.chunk > 0 && reach.ahead == 0) ||
           FAIL(why_not,
                "its attention looks past the chunk in hand; try --att-context \"[70,0]\"");
}

static int64_t features_heard(const FrameStream *stream)
{
    return stream->origin + (int64_t)(stream->features.count / stream->nemo->features.bins);
}

static int frames_ready(const FrameStream *stream, bool last)
{
    const Encoder *encoder = &stream->nemo->encoder;
    const Subsampling *s = &encoder->subsampling;
    int64_t heard = features_heard(stream);
    int64_t end = stream->origin / s->factor + subsampled_length(s, (int)(heard - stream->origin));
    if (!last) {
        int chunk = encoder->contexts.items[0].reach.chunk;
        end = subsampling_settled(s, heard) / chunk * chunk;
    }
    return (int)(end - stream->cache.frames);
}

static void forget_features(FrameStream *stream)
{
    const Subsampling *s = &stream->nemo->encoder.subsampling;
    int64_t origin = subsampling_origin(s, stream->cache.frames);
    samples_drop(&stream->features, (size_t)(origin - stream->origin) * s->bins);
    stream->origin = origin;
}

FrameStream frame_stream_new(const Nemo *nemo, Graph *g)
{
    return (FrameStream){nemo, g, feature_stream_new(nemo->front_end),
                         .cache = conformer_cache_new(&nemo->encoder.conformer)};
}

void frame_stream_push(FrameStream *stream, const float *samples, size_t count, bool last,
                       Search *searches, int search_count)
{
    const Encoder *encoder = &stream->nemo->encoder;
    Graph *g = stream->g;
    feature_stream_push(stream->front_end, samples, count, last, &stream->features);
    int32_t ready = frames_ready(stream, last);
    if (ready <= 0) {
        return;
    }
    FeatureRun run = {stream->features.items, stream->origin, features_heard(stream)};
    Frames frames = {.sequences = sequences_new(g, 1, &ready, NULL)};
    frames.x = subsample_part(g, &encoder->subsampling, run, stream->cache.frames, ready);
    frames.x = nemo_encode_frames(encoder, g, frames, &stream->cache);
    for (int i = 0; i < search_count; i++) {
        search_feed(&searches[i], frames);
    }
    graph_reset(g);
    forget_features(stream);
}

void frame_stream_free(FrameStream *stream)
{
    conformer_cache_free(stream->g, &stream->nemo->encoder.conformer, &stream->cache);
    samples_free(&stream->features);
    feature_stream_free(stream->front_end);
}

typedef struct NemoListener {
    Listener listener;
    FrameStream stream;
    Search search;
    Speller speller;
} NemoListener;

static bool hear(Listener *listener, const float *samples, size_t count, bool last, Buffer *text,
                 Error *error)
{
    NemoListener *self = (NemoListener *)listener;
    frame_stream_push(&self->stream, samples, count, last, &self->search, 1);
    if (!graph_check(self->stream.g, error)) {
        return false;
    }
    Walk *walk = self->search.walks;
    for (size_t i = 0; i < walk->tokens.count; i++) {
        array_push(&self->speller.tokens, walk->tokens.items[i]);
    }
    if (walk->tokens.count > 0 || last) {
        speller_tell(&self->speller, self->stream.nemo, last, text);
    }
    walk->tokens.count = walk->spans.count = 0;
    return true;
}

static void close_listener(Listener *listener)
{
    NemoListener *self = (NemoListener *)listener;
    tokens_free(&self->speller.tokens);
    search_free(&self->search);
    frame_stream_free(&self->stream);
    free(self);
}

Listener *nemo_listen(const Model *model, Graph *g, Error *error)
{
    const Nemo *nemo = (const Nemo *)model;
    if (!nemo_streams(nemo, error)) {
        error_prefix(error, "%s cannot transcribe a stream", model->path);
        return NULL;
    }
    g->training = false;
    g->recording = false;
    NemoListener *self = allocate(1, sizeof *self);
    *self = (NemoListener){{hear, close_listener},
                           frame_stream_new(nemo, g),
                           search_start(nemo, g, model->heads[0], 1)};
    return &self->listener;
}
