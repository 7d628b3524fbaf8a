/* Transcribing a batch, and a long recording in pieces. */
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
    return example->frames > 0 && fewest_encoded_frames(espnet->encoder, example) > 0;
}

static void join_piece(const Espnet *espnet, Transcript *whole, const Transcript *part,
                       double start)
{
    for (size_t i = 0; i < part->segments.count; i++) {
        const Segment *segment = &part->segments.items[i];
        AUTO_FREE char *text =
            string_format("%s%s", espnet_writes_spaces(espnet) ? " " : "", segment->text);
        transcript_add(whole, start + segment->start, start + segment->end, text);
    }
    transcript_join_words(whole, part, start, espnet_writes_spaces(espnet));
    whole->cut |= part->cut;
    if (part->second) {
        join_piece(espnet, transcript_voice(whole, 1), part->second, start);
    }
}

/* Adds what is said in a piece, which it uses up, that begins at the sample `begin`. */
static bool transcribe_piece(const Espnet *espnet, Graph *g, const Utterance *utterance,
                             Inputs *inputs, size_t begin, Transcript *whole, Error *error)
{
    double rate = inputs->of[0].shape.rate;
    AUTO(example_free)
    Example piece = {utterance, .seconds = (double)inputs->of[0].shape.rows / rate};
    AUTO(transcript_free) Transcript part = {0};
    transcript_voice(&part, espnet->voices - 1); /* before the first voice's timing can fail */
    Batch batch = {espnet, g, &piece, &(Transcript *){&part}, 1};
    if (!espnet_process_inputs(espnet, inputs, false, &piece, error) ||
        (gives_frames(espnet, &piece) && !transcribe_batch(&batch, NULL, error))) {
        return false;
    }
    join_piece(espnet, whole, &part, (double)begin / rate);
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
    AUTO(inputs_free) Inputs sound = {0};
    if (!espnet_read_inputs(espnet, utterance, &sound, error)) {
        return false;
    }
    notice("%s lasts %.0f s, so it is decoded in pieces of up to %d s, cut where it is quiet%s",
           utterance->audio.path, example->seconds, PIECE_SECONDS,
           model->parts_voices ? "; the speakers may change places from one to the next" : "");
    for (size_t begin = 0, length; begin < sound.of[0].shape.rows; begin += length) {
        AUTO(inputs_free) Inputs piece = espnet_cut_piece(&sound, begin, PIECE_SECONDS);
        length = piece.of[0].shape.rows;
        if (!transcribe_piece(espnet, g, utterance, &piece, begin, transcript, error)) {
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
        transcript_voice(&transcripts[i], espnet->voices - 1); /* even if nothing is heard */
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
