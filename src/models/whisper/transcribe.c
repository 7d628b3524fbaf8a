/* From audio to transcripts. A clip that fits the window is decoded in one piece, without
 * timestamps. A longer recording is read a window at a time, and each window starts where the last
 * whole segment of the one before ended. */
#include <string.h>

#include "models/whisper/decode.h"
#include "text/languages.h"

/* One example on its way through. */
typedef struct Recording {
    const Example *example;
    Transcript *transcript;
    int32_t language;
    /* These are for a long one. */
    AudioReader *reader;
    Samples samples; /* from the start of its window */
    size_t position; /* of that start */
    float *features;
} Recording;

/* Decodes one window of each recording. */
static void decode_windows(const Whisper *whisper, Graph *g, Recording *recordings, int count,
                           bool timestamps, const Loss *losses, Hypothesis *hypotheses)
{
    AUTO_FREE const float **windows = allocate(count, sizeof *windows);
    AUTO_FREE const Example **examples = allocate(count, sizeof *examples);
    AUTO_FREE int32_t *languages = allocate(count, sizeof *languages);
    for (int i = 0; i < count; i++) {
        examples[i] = recordings[i].example;
        windows[i] = timestamps ? recordings[i].features : examples[i]->features;
        languages[i] = recordings[i].language;
    }
    EncodedWindows encoded = whisper_encode(g, &whisper->network, windows, NULL, count);
    Decoder decoder = decoder_start(whisper, g, &encoded);
    decoder_detect_languages(&decoder, languages);
    decoder_search(&decoder, languages, timestamps, hypotheses);
    if (losses) {
        whisper_score(whisper, g, &encoded, examples, languages, losses[0]);
    }
    graph_reset(g);
    for (int i = 0; i < count; i++) {
        recordings[i].language = languages[i];
        recordings[i].transcript->language = prompt_language_code(&whisper->prompt, languages[i]);
    }
}

static void transcribe_clips(const Whisper *whisper, Graph *g, Recording *clips, int count,
                             const Loss *losses)
{
    AUTO_FREE Hypothesis *hypotheses = allocate(count, sizeof *hypotheses);
    decode_windows(whisper, g, clips, count, false, losses, hypotheses);
    for (int i = 0; i < count; i++) {
        Tokens *tokens = &hypotheses[i].tokens;
        AUTO_FREE char *text = bpe_decode(whisper->tokenizer, tokens->items, tokens->count);
        transcript_add(clips[i].transcript, 0, clips[i].example->seconds, text);
        clips[i].transcript->cut = !hypotheses[i].ended;
        tokens_free(tokens);
    }
}

/* The sample of the window that a timestamp stands for. */
static size_t sample_at(const Whisper *whisper, const Recording *recording, int32_t timestamp)
{
    size_t sample = (size_t)(timestamp - first_timestamp(whisper)) * 2 * whisper->config.hop;
    return MIN(sample, recording->samples.count);
}

static void add_segment(const Whisper *whisper, Recording *recording, size_t start, size_t end,
                        const int32_t *tokens, size_t count)
{
    double rate = whisper->model.sample_rate;
    AUTO_FREE char *text = bpe_decode(whisper->tokenizer, tokens, count);
    /* A model that was fine-tuned on bare clips begins a segment without a space. */
    const char *code = recording->transcript->language;
    bool spaced =
        !code || whisper->prompt.task == whisper->prompt.translate || language_has_spaces(code);
    AUTO_FREE char *joined =
        string_format("%s%s", spaced && text[0] && text[0] != ' ' ? " " : "", text);
    transcript_add(recording->transcript, (double)(recording->position + start) / rate,
                   (double)(recording->position + end) / rate, joined);
}

/* Takes a window's whole segments, and returns how many samples they account for. */
static size_t take_segments(const Whisper *whisper, Recording *recording,
                            const Hypothesis *hypothesis)
{
    const int32_t *tokens = hypothesis->tokens.items;
    size_t count = hypothesis->tokens.count;
    size_t all = recording->samples.count;
    size_t opened = 0; /* where the segment in hand begins */
    size_t reached = 0;
    for (size_t i = 1; i < count; i++) {
        if (tokens[i] >= first_timestamp(whisper) && tokens[i - 1] < first_timestamp(whisper)) {
            bool timed = tokens[opened] >= first_timestamp(whisper);
            size_t start = timed ? sample_at(whisper, recording, tokens[opened]) : reached;
            reached = sample_at(whisper, recording, tokens[i]);
            add_segment(whisper, recording, start, reached, tokens + opened, i - opened);
            opened = i + 1;
        }
    }
    if (opened == 0 && count > 0) { /* no segment was closed, so the text fills the window */
        add_segment(whisper, recording, 0, all, tokens, count);
        recording->transcript->cut |= !hypothesis->ended;
    }
    /* A lone last timestamp says that the rest is silence. After a pair, speech goes on. */
    bool speech_goes_on = opened > 0 && (opened < count || !hypothesis->ended);
    return speech_goes_on ? reached : all;
}

static void end_recording(Recording *recording)
{
    if (recording->reader) {
        audio_close(recording->reader);
    }
    samples_free(&recording->samples);
    free(recording->features);
}

/* Tops the window up and makes its features. It is empty at the end of the recording. */
static bool fill_window(const Whisper *whisper, Recording *recording, Error *error)
{
    int frames = whisper_frames(&whisper->config);
    Samples *samples = &recording->samples;
    if (!recording->reader) {
        recording->features = allocate((size_t)frames * whisper->config.mel_bins, sizeof(float));
        recording->reader =
            audio_open(&recording->example->utterance->audio, whisper->model.sample_rate, error);
    }
    if (!recording->reader ||
        !audio_read(recording->reader, whisper->model.window_samples - samples->count, samples,
                    error)) {
        return false;
    }
    log_mel_whisper(whisper->log_mel, samples->items, samples->count, frames, recording->features);
    return true;
}

static void move_on(Recording *recording, size_t count)
{
    Samples *samples = &recording->samples;
    samples->count -= count;
    memmove(samples->items, samples->items + count, samples->count * sizeof *samples->items);
    recording->position += count;
}

static bool transcribe_long(const Whisper *whisper, Graph *g, Recording *recordings, int count,
                            Error *error)
{
    bool ok =
        count == 0 || first_timestamp(whisper) < whisper->config.vocabulary ||
        FAIL(error, "the model has no timestamp tokens, which audio longer than its window needs");
    while (count > 0) {
        int live = 0;
        for (int i = 0; i < count; i++) {
            ok = ok && fill_window(whisper, &recordings[i], error);
            /* Less than one timestamp's worth of audio holds no speech, only a chance to invent. */
            if (ok && recordings[i].samples.count >= 2 * (size_t)whisper->config.hop) {
                recordings[live++] = recordings[i];
            } else {
                end_recording(&recordings[i]);
            }
        }
        count = live;
        if (ok && count > 0) {
            AUTO_FREE Hypothesis *hypotheses = allocate(count, sizeof *hypotheses);
            decode_windows(whisper, g, recordings, count, true, NULL, hypotheses);
            ok = graph_check(g, error);
            for (int i = 0; i < count; i++) {
                move_on(&recordings[i], take_segments(whisper, &recordings[i], &hypotheses[i]));
                tokens_free(&hypotheses[i].tokens);
            }
        }
    }
    return ok;
}

bool whisper_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                        const Loss *losses, Transcript *transcripts, Error *error)
{
    const Whisper *whisper = (const Whisper *)model;
    /* Clips fill the list from the front, and long recordings from the back. */
    AUTO_FREE Recording *recordings = allocate(count, sizeof *recordings);
    int clips = 0;
    int first_long = count;
    for (int i = 0; i < count; i++) {
        int place = examples[i].features ? clips++ : --first_long;
        recordings[place] = (Recording){&examples[i], &transcripts[i],
                                        whisper_row_language(whisper, examples[i].utterance)};
    }
    if (clips > 0) {
        transcribe_clips(whisper, g, recordings, clips, losses);
    }
    return graph_check(g, error) &&
           transcribe_long(whisper, g, recordings + clips, count - clips, error);
}
