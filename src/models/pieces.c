#include "models/pieces.h"

#include <string.h>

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

bool transcribe_in_pieces(const Model *model, Graph *g, const Example *example, double seconds,
                          Transcript *whole, Error *error)
{
    AudioReader *reader = audio_open(&example->utterance->audio, model->sample_rate, error);
    if (!reader) {
        return false;
    }
    size_t longest = (size_t)(seconds * model->sample_rate);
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
        ahead.count -= count;
        memmove(ahead.items, ahead.items + count, ahead.count * sizeof *ahead.items);
    }
    audio_close(reader);
    return ok;
}
