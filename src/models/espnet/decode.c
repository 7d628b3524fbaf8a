/* Transcribing a batch, and a long recording in pieces. */
#include <string.h>

#include "audio/quiet.h"
#include "base/log.h"
#include "data/stored.h"
#include "models/espnet/method.h"
#include "models/espnet/search.h"

enum { PIECE_SECONDS = 20 };

static bool transcribe_batch(Batch *batch, const Loss *losses, Error *error)
{
    const Espnet *espnet = batch->espnet;
    Graph *g = batch->g;
    batch->encoded = espnet_encode(espnet, g, batch->examples, batch->count, NULL);
    if (losses) {
        Scope scope = scope_open(g);
        espnet->method->add_losses(espnet, g, &batch->encoded, batch->examples, losses);
        scope_close(g, scope, NULL);
    }
    bool ok = espnet->method->decode(batch, error);
    graph_reset(g);
    return ok && graph_check(g, error);
}

static bool gives_frames(const Espnet *espnet, const Example *example)
{
    return example->frames > 0 && espnet->encoder->length(espnet->encoder, example->frames) > 0;
}

/* Adds what is said in the samples from `begin` to `end`. */
static bool transcribe_piece(const Espnet *espnet, Graph *g, const Utterance *utterance,
                             const Features *sound, size_t begin, size_t end, Transcript *whole,
                             Error *error)
{
    double rate = sound->shape.rate;
    SignalShape shape = sound->shape;
    shape.rows = end - begin;
    AUTO(features_free) Features input = features_new(shape);
    memcpy(input.values, sound->values + begin, shape.rows * sizeof *input.values);
    AUTO(example_free) Example piece = {utterance, .seconds = (double)shape.rows / rate};
    AUTO(transcript_free) Transcript part = {0};
    Batch batch = {espnet, g, &piece, &(Transcript *){&part}, 1};
    if (!espnet_process(espnet, &input, false, &piece, error) ||
        (gives_frames(espnet, &piece) && !transcribe_batch(&batch, NULL, error))) {
        return false;
    }
    double start = (double)begin / rate;
    for (size_t i = 0; i < part.segments.count; i++) {
        const Segment *segment = &part.segments.items[i];
        AUTO_FREE char *text =
            string_format("%s%s", espnet_writes_spaces(espnet) ? " " : "", segment->text);
        transcript_add(whole, start + segment->start, start + segment->end, text);
    }
    transcript_join_words(whole, &part, start, espnet_writes_spaces(espnet));
    whole->cut |= part.cut;
    return true;
}

/* An attention decoder's tokens have no times by which to join pieces that overlap, so none do. */
static bool transcribe_long(const Espnet *espnet, Graph *g, const Example *example,
                            Transcript *transcript, Error *error)
{
    const Model *model = &espnet->model;
    const Utterance *utterance = example->utterance;
    double window = (double)model->window_samples / model->sample_rate;
    if (row_has_features(utterance) || transcript->ranked) {
        return FAIL(error, "%s lasts %.1f s, and %s at most %.0f s; cut it into utterances",
                    utterance->audio.path, example->seconds,
                    transcript->ranked ? "--nbest takes" : "stored features may last", window);
    }
    AUTO(features_free) Features sound = {0};
    if (!espnet_read_input(espnet, utterance, &sound, error)) {
        return false;
    }
    notice("%s lasts %.0f s, so it is decoded in pieces of up to %d s, cut where it is quiet",
           utterance->audio.path, example->seconds, PIECE_SECONDS);
    for (size_t begin = 0, end; begin < sound.shape.rows; begin = end) {
        end = begin + quiet_piece_length(sound.values + begin, sound.shape.rows - begin,
                                         PIECE_SECONDS * (size_t)sound.shape.rate,
                                         (int)sound.shape.rate);
        if (!transcribe_piece(espnet, g, utterance, &sound, begin, end, transcript, error)) {
            return false;
        }
    }
    return true;
}

bool espnet_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                       const Loss *losses, Transcript *transcripts, Error *error)
{
    const Espnet *espnet = (const Espnet *)model;
    AUTO_FREE Example *heard = allocate(count, sizeof *heard);
    AUTO_FREE Transcript **results = allocate(count, sizeof(Transcript *));
    Batch batch = {espnet, g, heard, results};
    for (int i = 0; i < count; i++) {
        const Utterance *utterance = examples[i].utterance;
        transcripts[i].ranked = espnet->search->rules.nbest > 1;
        bool timed = espnet->search->walks || espnet->search->aligns;
        transcripts[i].timing = timed ? TIMING_WORDS : TIMING_SEGMENTS;
        if (!examples[i].features && !g->device->rehearsing) {
            if (!transcribe_long(espnet, g, &examples[i], &transcripts[i], error)) {
                return utterance->list &&
                       FAIL_WITHIN(error, "%s:%d", utterance->list, utterance->line);
            }
        } else if (gives_frames(espnet, &examples[i])) {
            heard[batch.count] = examples[i];
            results[batch.count++] = &transcripts[i];
        }
    }
    return batch.count == 0 || transcribe_batch(&batch, losses, error);
}
