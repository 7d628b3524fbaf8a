#include "models/transcriber.h"

#include "audio/quiet.h"

/* The piece begins `position` samples into the recording. */
static bool hear_piece(const Model *model, Graph *g, const Example *example, Samples piece,
                       size_t position, Transcript *whole, Error *error)
{
    double rate = model->sample_rate;
    AUTO(example_free) Example clip = {example->utterance, .seconds = (double)piece.count / rate};
    AUTO(transcript_free) Transcript part = {0};
    model->family->featurize(model, &piece, false, &clip);
    if (clip.problem) {
        return FAIL(error, "%s", clip.problem);
    }
    if (clip.frames > 0 && !model->family->transcribe(model, g, &clip, 1, NULL, &part, error)) {
        return false;
    }
    transcript_join(whole, &part, (double)position / rate);
    return true;
}

static bool transcribe_in_pieces(const Model *model, Graph *g, const Example *example,
                                 double seconds, Transcript *whole, Error *error)
{
    AudioReader *reader = audio_open(&example->utterance->audio, model->sample_rate, error);
    if (!reader) {
        return false;
    }
    size_t longest = MIN((size_t)(seconds * model->sample_rate), model->window_samples);
    AUTO(samples_free) Samples ahead = {0};
    size_t position = 0;
    bool ok;
    while ((ok = audio_read(reader, 2 * longest - ahead.count, &ahead, error)) && ahead.count > 0) {
        size_t count = quiet_piece_length(ahead.items, ahead.count, longest, model->sample_rate);
        ok = hear_piece(model, g, example, (Samples){ahead.items, count}, position, whole, error);
        if (!ok) {
            break;
        }
        position += count;
        samples_drop(&ahead, count);
    }
    audio_close(reader);
    return ok;
}

static bool transcribe_clips(const Transcriber *transcriber, const Model *model, Graph *g,
                             const Example *examples, int count, const Loss *losses,
                             Transcript *transcripts, Error *error)
{
    AUTO_FREE Example *heard = allocate(count, sizeof *heard); /* which own nothing */
    AUTO_FREE Transcript **results = allocate(count, sizeof(Transcript *));
    ClipBatch clips = {heard, results};
    for (ptrdiff_t i = 0; i < count; i++) {
        if (examples[i].frames > 0 &&
            (!transcriber->is_heard || transcriber->is_heard(model, &examples[i]))) {
            heard[clips.count] = examples[i];
            results[clips.count++] = &transcripts[i * model->head_count];
        }
    }
    if (clips.count == 0) {
        return true;
    }
    bool ok = transcriber->decode(model, g, &clips, losses, error);
    graph_reset(g);
    return ok && graph_check(g, error);
}

bool transcribe_batch(const Transcriber *transcriber, const Model *model, Graph *g,
                      const Example *examples, int count, const Loss *losses,
                      Transcript *transcripts, Error *error)
{
    for (int i = 0; i < count * model->head_count; i++) {
        transcripts[i].timing = transcriber->timing;
    }
    bool ok = transcribe_clips(transcriber, model, g, examples, count, losses, transcripts, error);
    for (ptrdiff_t i = 0; ok && i < count; i++) {
        if (examples[i].features) {
            continue;
        }
        Transcript *own = &transcripts[i * model->head_count];
        ok = transcriber->decode_long
                 ? transcriber->decode_long(model, g, &examples[i], own, error)
                 : transcribe_in_pieces(model, g, &examples[i], transcriber->piece_seconds, own,
                                        error);
    }
    return ok;
}
