/* From audio to transcripts. A clip that fits the window is decoded in one piece, unless its
 * timestamps are wanted. Any other recording is read a window at a time, and each window starts
 * where the last whole segment of the one before ended. */
#include <string.h>

#include "base/log.h"
#include "models/whisper/search.h"
#include "models/whisper/segments.h"

/* One example on its way through. */
typedef struct Recording {
    const Example *example;
    Transcript *transcript;
    int32_t language;
    NBest alternatives; /* of all that has been heard, scored by the sum over the windows */
    int windows;        /* with speech */
    double skipped;     /* the seconds of the others */
    /* These are for one with timestamps. */
    AudioReader *reader;
    Samples samples; /* from the start of its window */
    size_t position; /* of that start */
    float *features;
    Tokens previous;
} Recording;

static WindowSearch search_for(const Whisper *whisper, const Recording *recording, int32_t language)
{
    const DecodingPolicy *policy = &whisper->policy;
    bool whole = recording->example->features && recording->position == 0;
    /* Draws depend on the place in the recording, and not on its name or on the batch. */
    return (WindowSearch){language, policy->previous_text ? &recording->previous : NULL,
                          whole ? policy->whole : policy->part, .key = recording->position};
}

/* Searches one window of each recording. */
static void decode_windows(const Whisper *whisper, Graph *g, Recording *recordings, int count,
                           bool timestamps, const Loss *losses, WindowSearch *searches)
{
    AUTO_FREE Example *windows = allocate(count, sizeof *windows); /* which own nothing */
    AUTO_FREE int32_t *languages = allocate(count, sizeof *languages);
    for (int i = 0; i < count; i++) {
        windows[i] = *recordings[i].example;
        if (timestamps) {
            windows[i].features = recordings[i].features;
            windows[i].frames = whisper_frames(&whisper->config);
        }
        languages[i] = recordings[i].language;
    }
    Frames encoded = whisper_encode(g, &whisper->network, windows, count);
    Decoder decoder = decoder_start(whisper, g, &encoded);
    decoder_detect_languages(&decoder, languages);
    for (int i = 0; i < count; i++) {
        searches[i] = search_for(whisper, &recordings[i], languages[i]);
    }
    search_windows(&decoder, searches, timestamps);
    if (losses) {
        whisper_score(whisper, g, &encoded, windows, languages, losses[0]);
    }
    graph_reset(g);
    for (int i = 0; i < count; i++) {
        recordings[i].transcript->language = prompt_language_code(&whisper->prompt, languages[i]);
        if (searches[i].found.count > 0) { /* the language of silence is no guide to the rest */
            recordings[i].language = languages[i];
            recordings[i].windows++;
        }
    }
}

static void list_alternatives(const Whisper *whisper, const Recording *recording, bool timestamps)
{
    Transcript *transcript = recording->transcript;
    for (size_t i = 0; i < recording->alternatives.count; i++) {
        const BeamHypothesis *alternative = &recording->alternatives.items[i];
        const Tokens *tokens = &alternative->tokens;
        AUTO_FREE char *text =
            timestamps ? segments_text(whisper, transcript->language, tokens->items, tokens->count)
                       : bpe_decode(whisper->tokenizer, tokens->items, tokens->count);
        transcript_add_alternative(transcript, text, tokens,
                                   alternative->score / recording->windows);
    }
}

static void end_recording(const Whisper *whisper, Recording *recording, bool timestamps)
{
    list_alternatives(whisper, recording, timestamps);
    if (recording->skipped > 0) {
        AUTO_FREE char *name = audio_name(&recording->example->utterance->audio);
        notice("%s: skipped %.1f s in which the model hears no speech; --no-speech 1 keeps them",
               name, recording->skipped);
    }
    if (recording->reader) {
        audio_close(recording->reader);
    }
    nbest_free(&recording->alternatives);
    samples_free(&recording->samples);
    free(recording->features);
    tokens_free(&recording->previous);
}

static void take_clip(const Whisper *whisper, Recording *clip, const NBest *found)
{
    if (found->count == 0) {
        clip->skipped = clip->example->seconds;
        return;
    }
    const Tokens *tokens = &found->items[0].tokens;
    AUTO_FREE char *text = bpe_decode(whisper->tokenizer, tokens->items, tokens->count);
    transcript_add(clip->transcript, 0, clip->example->seconds, text);
    clip->transcript->cut = !found->items[0].ended;
    if (clip->transcript->ranked) {
        nbest_extend(&clip->alternatives, found, whisper->policy.nbest);
    }
}

static void transcribe_clips(const Whisper *whisper, Graph *g, Recording *clips, int count,
                             const Loss *losses)
{
    AUTO_FREE WindowSearch *searches = allocate(count, sizeof *searches);
    decode_windows(whisper, g, clips, count, false, losses, searches);
    for (int i = 0; i < count; i++) {
        if (!g->failed) {
            take_clip(whisper, &clips[i], &searches[i].found);
        }
        nbest_free(&searches[i].found);
        end_recording(whisper, &clips[i], false);
    }
}

static bool is_listed(const NBest *list, const Tokens *tokens)
{
    for (size_t i = 0; i < list->count; i++) {
        const Tokens *other = &list->items[i].tokens;
        if (other->count == tokens->count &&
            (tokens->count == 0 ||
             memcmp(other->items, tokens->items, tokens->count * sizeof *tokens->items) == 0)) {
            return true;
        }
    }
    return false;
}

/* Only a hypothesis that accounts for the same `samples` as the best can stand in its place. */
static void extend_alternatives(const Whisper *whisper, Recording *recording, const NBest *found,
                                size_t samples)
{
    AUTO(nbest_free) NBest fitting = {0};
    for (size_t i = 0; i < found->count; i++) {
        const BeamHypothesis *hypothesis = &found->items[i];
        AUTO(segments_free)
        WindowSegments segments = segments_find(whisper, hypothesis, recording->samples.count);
        AUTO(tokens_free) Tokens taken = {0};
        tokens_append(&taken, hypothesis->tokens.items, segments.tokens);
        if (segments.samples == samples && !is_listed(&fitting, &taken)) {
            array_push(&fitting, (BeamHypothesis){taken, .score = hypothesis->score});
            taken = (Tokens){0};
        }
    }
    nbest_extend(&recording->alternatives, &fitting, whisper->policy.nbest);
}

/* Takes a window's whole segments, and returns how many samples they account for. */
static size_t take_window(const Whisper *whisper, Recording *recording, const WindowSearch *search)
{
    Transcript *transcript = recording->transcript;
    double rate = whisper->model.sample_rate;
    size_t all = recording->samples.count;
    if (search->found.count == 0) {
        recording->skipped += (double)all / rate;
        return all;
    }
    AUTO(segments_free) WindowSegments segments = segments_find(whisper, search->found.items, all);
    for (size_t i = 0; i < segments.whole.count; i++) {
        const TimedTokens *segment = &segments.whole.items[i];
        AUTO_FREE char *text =
            segments_text(whisper, transcript->language, segment->tokens, segment->count);
        transcript_add(transcript, (double)(recording->position + segment->start) / rate,
                       (double)(recording->position + segment->end) / rate, text);
    }
    if (whisper->policy.previous_text) {
        tokens_append(&recording->previous, search->found.items[0].tokens.items, segments.tokens);
    }
    transcript->cut |= segments.cut;
    if (search->troubled) {
        recording->previous.count = 0;
    }
    if (transcript->ranked) {
        extend_alternatives(whisper, recording, &search->found, segments.samples);
    }
    return segments.samples;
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
    samples_drop(&recording->samples, count);
    recording->position += count;
}

static bool transcribe_timed(const Whisper *whisper, Graph *g, Recording *recordings, int count,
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
                end_recording(whisper, &recordings[i], true);
            }
        }
        count = live;
        if (ok && count > 0) {
            AUTO_FREE WindowSearch *searches = allocate(count, sizeof *searches);
            decode_windows(whisper, g, recordings, count, true, NULL, searches);
            ok = graph_check(g, error);
            for (int i = 0; i < count; i++) {
                if (ok) {
                    move_on(&recordings[i], take_window(whisper, &recordings[i], &searches[i]));
                }
                nbest_free(&searches[i].found);
            }
        }
    }
    return ok;
}

/* Whether the model has the tokens that the options call for. */
static bool check_policy(const Whisper *whisper, Error *error)
{
    const DecodingPolicy *policy = &whisper->policy;
    if (policy->timestamps && first_timestamp(whisper) >= whisper->config.vocabulary) {
        return FAIL_USAGE(error, "the model has no timestamp tokens, so it needs --timestamps off");
    }
    if (policy->previous_text && whisper->prompt.previous == NO_TOKEN) {
        return FAIL_USAGE(error, "--previous-text: the model has no <|startofprev|> token");
    }
    return !policy->whole.skips_silence || whisper->prompt.no_speech != NO_TOKEN ||
           FAIL_USAGE(error, "--no-speech: the model has no <|nospeech|> token");
}

bool whisper_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                        const Loss *losses, Transcript *transcripts, Error *error)
{
    const Whisper *whisper = (const Whisper *)model;
    if (!check_policy(whisper, error)) {
        return false;
    }
    /* Clips fill the list from the front, and recordings with timestamps from the back. */
    AUTO_FREE Recording *recordings = allocate(count, sizeof *recordings);
    int clips = 0;
    int first_timed = count;
    for (int i = 0; i < count; i++) {
        int place = examples[i].features && !whisper->policy.timestamps ? clips++ : --first_timed;
        recordings[place] = (Recording){&examples[i], &transcripts[i],
                                        whisper_row_language(whisper, examples[i].utterance)};
        transcripts[i].ranked = whisper->policy.nbest > 1;
    }
    if (clips > 0) {
        transcribe_clips(whisper, g, recordings, clips, losses);
    }
    return graph_check(g, error) &&
           transcribe_timed(whisper, g, recordings + clips, count - clips, error);
}
