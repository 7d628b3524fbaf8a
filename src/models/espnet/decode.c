/* Transcribing a batch, and a long recording in pieces. */
#include "base/log.h"
#include "data/stored.h"
#include "models/espnet/method.h"
#include "models/espnet/search.h"
#include "models/transcriber.h"

enum { PIECE_SECONDS = 20 };

static bool decode(const Model *model, Graph *g, const ClipBatch *clips, const Loss *losses,
                   Error *error)
{
    const Espnet *espnet = (const Espnet *)model;
    Batch batch = {espnet, g, clips->examples, clips->transcripts, clips->count};
    batch.encoded = espnet_encode(espnet, g, batch.examples, batch.count, NULL);
    if (losses) {
        Scope scope = scope_open(g);
        espnet->method->add_losses(espnet, g, &batch.encoded, batch.examples, losses);
        scope_close(g, scope, NULL);
    }
    return espnet->method->decode(&batch, error);
}

static bool is_heard(const Model *model, const Example *example)
{
    return fewest_encoded_frames(((const Espnet *)model)->encoder, example) > 0;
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
    if (!espnet_process_inputs(espnet, inputs, false, &piece, error) ||
        !espnet_transcribe(&espnet->model, g, &piece, 1, NULL, &part, error)) {
        return false;
    }
    join_piece(espnet, whole, &part, (double)begin / rate);
    return true;
}

/* An attention decoder's tokens have no times by which to join pieces that overlap, so none do. */
static bool transcribe_pieces(const Espnet *espnet, Graph *g, const Example *example,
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

static bool decode_long(const Model *model, Graph *g, const Example *example,
                        Transcript *transcript, Error *error)
{
    const Utterance *row = example->utterance;
    return transcribe_pieces((const Espnet *)model, g, example, transcript, error) ||
           (row->list && FAIL_WITHIN(error, "%s:%d", row->list, row->line));
}

bool espnet_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                       const Loss *losses, Transcript *transcripts, Error *error)
{
    const Espnet *espnet = (const Espnet *)model;
    const Search *search = espnet->search;
    Timing timing = search->walks || search->aligns ? TIMING_WORDS : TIMING_SEGMENTS;
    for (int i = 0; i < count; i++) {
        transcripts[i] = (Transcript){.timing = timing, .ranked = search->rules.nbest > 1};
        transcript_voice(&transcripts[i], espnet->voices - 1); /* even if nothing is heard */
    }
    Transcriber transcriber = {timing, decode, is_heard, .decode_long = decode_long};
    return transcribe_batch(&transcriber, model, g, examples, count, losses, transcripts, error);
}
