/* A recording longer than the model's window is read and encoded piece by piece, and the pieces'
 * frames feed one search for each head. So only the tokens pile up, and no texts need be joined. */
#include <math.h>

#include "audio/quiet.h"
#include "models/nemo/nemo.h"
#include "ops/slices.h"

/* A piece is 8 margins long. Its first margin and its last are heard only as context, and the seam
 * with the next piece lies in the margin before the last. */
#define MARGIN_SECONDS 5.0
enum { MARGINS_IN_A_PIECE = 8 };

/* A seam is the middle of the quietest stretch of this length. */
#define QUIET_SECONDS 0.5

typedef struct Recording {
    const Nemo *nemo;
    Graph *g;
    AudioReader *reader;
    Samples samples; /* of the piece in hand */
    Search searches[MAX_HEADS];
} Recording;

static size_t frame_samples(const Nemo *nemo)
{
    return (size_t)nemo->encoder.factor * nemo->features.hop;
}

static int frames_in(const Nemo *nemo, double seconds)
{
    return (int)ceil(seconds / nemo_seconds(nemo, 1));
}

static bool fill_piece(Recording *recording, bool *last, Error *error)
{
    const Nemo *nemo = recording->nemo;
    size_t wanted = frame_samples(nemo) * frames_in(nemo, MARGIN_SECONDS) * MARGINS_IN_A_PIECE;
    Samples *samples = &recording->samples;
    bool ok = audio_read(recording->reader, wanted - samples->count, samples, error);
    *last = samples->count < wanted;
    return ok;
}

static void feed_searches(Recording *recording, Frames frames)
{
    for (int head = 0; head < recording->nemo->model.head_count; head++) {
        search_feed(&recording->searches[head], frames);
    }
}

/* A model that was trained to stream gives the very frames of the whole recording. */
static bool hear_as_stream(Recording *recording, Error *error)
{
    AUTO(frame_stream_free) FrameStream stream = frame_stream_new(recording->nemo, recording->g);
    Samples *samples = &recording->samples;
    for (bool last = false; !last; samples->count = 0) {
        if (!fill_piece(recording, &last, error)) {
            return false;
        }
        frame_stream_push(&stream, samples->items, samples->count, last, recording->searches,
                          recording->nemo->model.head_count);
        if (!graph_check(recording->g, error)) {
            return false;
        }
    }
    return true;
}

/* Two pieces may put one token at different frames. A seam between those would lose it or double
 * it, so the seam goes where least is said. */
static int quietest_frame(const Recording *recording, int from, int to)
{
    size_t frame = frame_samples(recording->nemo);
    int reach = frames_in(recording->nemo, QUIET_SECONDS / 2);
    size_t place =
        quietest_place(recording->samples.items, from * frame, to * frame, frame, reach * frame);
    return (int)(place / frame);
}

/* Encodes the piece as a clip of its own, and searches those of its frames that lie in a range. */
static void hear_piece(Recording *recording, int first, int end)
{
    const Nemo *nemo = recording->nemo;
    Graph *g = recording->g;
    AUTO(example_free) Example piece = {0};
    nemo_featurize(&nemo->model, &recording->samples, false, &piece);
    int32_t count = MIN(end, encoder_length(&nemo->encoder, piece.frames)) - first;
    if (count > 0) {
        Tensor *x = nemo_encode(nemo, g, &piece, 1).x;
        feed_searches(recording,
                      (Frames){slice_rows(g, x, first, count), sequences_new(g, 1, &count, NULL)});
        graph_reset(g);
    }
}

static bool hear_in_overlapping_pieces(Recording *recording, Error *error)
{
    int margin = frames_in(recording->nemo, MARGIN_SECONDS);
    int latest_seam = (MARGINS_IN_A_PIECE - 1) * margin;
    bool last;
    for (int first = 0; graph_check(recording->g, error) && fill_piece(recording, &last, error);
         first = margin) {
        if (last) {
            hear_piece(recording, first, INT_MAX);
            return graph_check(recording->g, error);
        }
        int seam = quietest_frame(recording, latest_seam - margin, latest_seam);
        hear_piece(recording, first, seam);
        samples_drop(&recording->samples, (seam - margin) * frame_samples(recording->nemo));
    }
    return false;
}

static bool streams_in_constant_memory(const Nemo *nemo)
{
    Error why_not;
    return nemo_streams(nemo, &why_not) && nemo->encoder.contexts.items[0].reach.back >= 0;
}

bool nemo_transcribe_long(const Model *model, Graph *g, const Example *example,
                          Transcript *transcripts, Error *error)
{
    const Nemo *nemo = (const Nemo *)model;
    Recording recording = {nemo, g,
                           audio_open(&example->utterance->audio, model->sample_rate, error)};
    if (!recording.reader) {
        return false;
    }
    for (int head = 0; head < model->head_count; head++) {
        recording.searches[head] = search_start(nemo, g, model->heads[head], 1);
    }
    bool ok = streams_in_constant_memory(nemo) ? hear_as_stream(&recording, error)
                                               : hear_in_overlapping_pieces(&recording, error);
    for (int head = 0; head < model->head_count; head++) {
        nemo_write_long(nemo, recording.searches[head].walks, example->seconds, &transcripts[head]);
        search_free(&recording.searches[head]);
    }
    samples_free(&recording.samples);
    audio_close(recording.reader);
    return ok;
}
