/* Running either encoder. */
#include "models/nemo/nemo.h"

void encoder_free(Encoder *encoder)
{
    for (int i = 0; i < encoder->jasper.block_count; i++) {
        free(encoder->jasper.blocks[i].repeats);
    }
    free(encoder->jasper.blocks);
    free(encoder->conformer.layers);
    free(encoder->contexts.items);
}

int encoder_length(const Encoder *encoder, int features)
{
    return encoder->jasper.block_count ? jasper_length(&encoder->jasper, features)
                                       : subsampled_length(&encoder->subsampling, features);
}

double nemo_seconds(const Nemo *nemo, int64_t frame)
{
    return (double)frame * nemo->encoder.factor * nemo->features.hop / nemo->features.rate;
}

/* The examples' sequences of the encoder's frames. */
static const Sequences *sequences_of(Graph *g, const Example *examples, int count,
                                     const Encoder *encoder)
{
    AUTO_FREE int32_t *lengths = allocate(count, sizeof *lengths);
    AUTO_FREE uint64_t *keys = allocate(count, sizeof *keys);
    for (int i = 0; i < count; i++) {
        lengths[i] = encoder_length(encoder, examples[i].frames);
        keys[i] = examples[i].key;
    }
    return sequences_new(g, count, lengths, keys);
}

/* The first convolution's output is by far the largest tensor: 7 GB for an hour. */
static Tensor *subsample_in_pieces(Graph *g, const Subsampling *s, const Example *examples,
                                   const Sequences *frames)
{
    Tensor *x = tensor_new(g, frames->rows, s->output.weight->rows);
    for (int i = 0; i < frames->count; i++) {
        Scope scope = scope_open(g);
        FeatureRun run = {examples[i].features, 0, examples[i].frames};
        store_slice(g, x, frames->starts[i], subsample_part(g, s, run, 0, frames->lengths[i]));
        scope_close(g, scope, NULL);
    }
    return x;
}

Tensor *nemo_encode_frames(const Encoder *encoder, Graph *g, Frames frames, ConformerCache *cache)
{
    Tensor *x = conformer(g, &encoder->conformer, frames.x, frames.sequences,
                          nemo_context(encoder, g), cache);
    return encoder->projection.weight ? linear(g, &encoder->projection, x) : x;
}

Frames nemo_encode(const Nemo *nemo, Graph *g, const Example *examples, int count)
{
    const Encoder *encoder = &nemo->encoder;
    Frames frames = {.sequences = sequences_of(g, examples, count, encoder)};
    Scope scope = scope_open(g);
    if (encoder->jasper.block_count) {
        Frames features = frames_upload(g, examples, count, nemo->features.bins, 0);
        frames.x =
            scope_close(g, scope, jasper(g, &encoder->jasper, features.x, &features.sequences));
        return frames;
    }
    if (g->recording) {
        Frames features = frames_upload(g, examples, count, nemo->features.bins, 0);
        frames.x = subsample(g, &encoder->subsampling, features.x, &features.sequences);
    } else {
        frames.x = subsample_in_pieces(g, &encoder->subsampling, examples, frames.sequences);
    }
    scope_close(g, scope, frames.x);
    frames.x = scope_close(g, scope, nemo_encode_frames(encoder, g, frames, NULL));
    return frames;
}
