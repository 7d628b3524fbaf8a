/* SenseVoice's queries, losses and greedy decoding. */
#include <math.h>

#include "base/random.h"
#include "models/funasr/sensevoice.h"
#include "models/pieces.h"
#include "models/words.h"
#include "ops/alignment.h"
#include "ops/decoding.h"
#include "ops/movement.h"
#include "ops/pointwise.h"

/* The chance that training withholds a row's language, so that the model learns to detect it. */
#define AUTO_CHANCE 0.2
/* The longest clips that the published configuration trains on. */
#define PIECE_SECONDS 20.0

static int language_query(const SenseVoice *voice, const Graph *g, const Example *example)
{
    if (g->training) {
        Random random = {.key = random_key(example->key, RANDOM_LANGUAGE_QUERY, 0)};
        const Tag *taught = sensevoice_tag_at(voice, example->labels.items[SLOT_LANGUAGE]);
        return random_uniform(&random) < AUTO_CHANCE ? QUERY_AUTO
                                                     : sensevoice_language_query(taught->name);
    }
    const char *written = sensevoice_row_language(voice, example->utterance);
    const Tag *named = written ? sensevoice_find_language(voice, written) : NULL;
    return named ? sensevoice_language_query(named->name) : voice->language_query;
}

/* Each sequence of the result begins with the answers to its queries. */
static Frames encode(const SenseVoice *voice, Graph *g, const Example *const *examples, int count)
{
    Scope scope = scope_open(g);
    Frames frames = funasr_frames(&voice->funasr, g, examples, count, SLOT_COUNT);
    const Sequences *sequences = frames.sequences;
    AUTO_FREE int32_t *sources = allocate(sequences->rows, sizeof *sources);
    for (int row = 0; row < sequences->rows; row++) {
        sources[row] = -1;
    }
    for (int i = 0; i < count; i++) {
        int32_t *slots = sources + sequences->starts[i];
        slots[SLOT_LANGUAGE] = language_query(voice, g, examples[i]);
        slots[SLOT_EMOTION] = QUERY_EMOTION;
        slots[SLOT_EVENT] = QUERY_EVENT;
        slots[SLOT_FORM] = sensevoice_row_has_itn(voice, examples[i]->utterance)
                               ? QUERY_WITH_ITN
                               : QUERY_WITHOUT_ITN;
    }
    Tensor *queries = gather_rows(g, voice->queries, sources, sequences->rows);
    frames.x = scope_close(g, scope, add(g, frames.x, queries));
    frames.x = scope_close(g, scope, funasr_encode(&voice->funasr, g, frames));
    return frames;
}

/* The rows of the encoder's output that one loss reads, and the labels that go with them. */
typedef struct Share {
    Tokens rows;
    Tokens labels;
} Share;

/* Of the examples that have labels. */
typedef struct Lesson {
    Share tags;
    Share text;
    Tokens frame_counts;
    Tokens label_counts;
    ARRAY(uint64_t) keys;
} Lesson;

static void lesson_free(Lesson *lesson)
{
    tokens_free(&lesson->tags.rows);
    tokens_free(&lesson->tags.labels);
    tokens_free(&lesson->text.rows);
    tokens_free(&lesson->text.labels);
    tokens_free(&lesson->frame_counts);
    tokens_free(&lesson->label_counts);
    free(lesson->keys.items);
}

static void lesson_add(Lesson *lesson, const Example *example, int first_row)
{
    const Tokens *labels = &example->labels;
    for (int row = 0; row < SLOT_COUNT + example->frames; row++) {
        Share *share = row < SLOT_COUNT ? &lesson->tags : &lesson->text;
        array_push(&share->rows, first_row + row);
        if ((size_t)row < labels->count) { /* there are never more labels than rows */
            array_push(&share->labels, labels->items[row]);
        }
    }
    array_push(&lesson->frame_counts, example->frames);
    array_push(&lesson->label_counts, (int32_t)labels->count - SLOT_COUNT);
    array_push(&lesson->keys, example->key);
}

static int frames_per_slice(const SenseVoice *voice, const Graph *g)
{
    return CEIL_DIV(logits_per_slice(g), voice->classes);
}

static void score_tags(const SenseVoice *voice, Graph *g, Tensor *x, const Share *tags,
                       const Loss *losses)
{
    Targets targets = {tags->labels.items, .hits = &losses[GAUGE_RICH_ACCURACY]};
    AUTO_FREE float *spread = NULL;
    if (voice->smoothing > 0) {
        spread = allocate(voice->classes, sizeof *spread);
        smooth_evenly(&targets, voice->smoothing, spread, voice->classes);
    }
    x = gather_rows(g, x, tags->rows.items, (int)tags->rows.count);
    cross_entropy(g, &voice->output, x, targets, losses[LOSS_RICH]);
}

static void score_text(const SenseVoice *voice, Graph *g, Tensor *x, const Lesson *lesson,
                       Loss loss)
{
    const Sequences *sequences =
        sequences_new(g, (int)lesson->keys.count, lesson->frame_counts.items, lesson->keys.items);
    x = gather_rows(g, x, lesson->text.rows.items, sequences->rows);
    x = dropout(g, x, voice->output_dropout, sequences);
    Labels labels = {lesson->text.labels.items, lesson->label_counts.items, .blank = BLANK};
    ctc_loss_of_outputs(g, &voice->output, x, frames_per_slice(voice, g), sequences, labels, loss);
}

static void score(const SenseVoice *voice, Graph *g, Frames frames, const Example *const *examples,
                  const Loss *losses)
{
    AUTO(lesson_free) Lesson lesson = {0};
    for (int i = 0; i < frames.sequences->count; i++) {
        if (examples[i]->labels.count > 0) {
            lesson_add(&lesson, examples[i], frames.sequences->starts[i]);
        }
    }
    if (lesson.keys.count > 0) {
        Scope scope = scope_open(g);
        score_tags(voice, g, frames.x, &lesson.tags, losses);
        score_text(voice, g, frames.x, &lesson, losses[LOSS_CTC]);
        scope_close(g, scope, NULL);
    }
}

void sensevoice_add_losses(const Model *model, Graph *g, const Example *examples, int count,
                           const Loss *losses)
{
    const SenseVoice *voice = (const SenseVoice *)model;
    AUTO_FREE const Example **all = allocate(count, sizeof(const Example *));
    for (int i = 0; i < count; i++) {
        all[i] = &examples[i];
    }
    score(voice, g, encode(voice, g, all, count), all, losses);
}

static const char *tag_name(const SenseVoice *voice, int32_t token)
{
    const Tag *tag = sensevoice_tag_at(voice, token);
    return tag ? tag->name : NULL;
}

static char *spell(const void *voice, const int32_t *tokens, size_t count)
{
    return sensevoice_text(voice, &(Tokens){(int32_t *)tokens, count});
}

/* As in FunASR, the search runs over the answers too, so text that stands among them is kept. */
static void write_transcript(const SenseVoice *voice, const Example *example, const int32_t *best,
                             Transcript *transcript)
{
    transcript->tags =
        (Tags){tag_name(voice, best[SLOT_LANGUAGE]), tag_name(voice, best[SLOT_EMOTION]),
               tag_name(voice, best[SLOT_EVENT])};
    AUTO(walk_free) Walk walk = {0};
    ctc_walk(&walk, best, SLOT_COUNT + example->frames, BLANK);
    AUTO_FREE char *text = sensevoice_text(voice, &walk.tokens);

    int64_t end = MAX(walk_extent(&walk).end - SLOT_COUNT, 0);
    int64_t start = 0;
    while (start < end && best[SLOT_COUNT + start] == BLANK) {
        start++;
    }
    transcript_add(transcript, fmin(funasr_seconds(&voice->funasr, start), example->seconds),
                   fmin(funasr_seconds(&voice->funasr, end), example->seconds), text);
    words_from_walk(transcript, &walk,
                    (WordSource){voice, spell, funasr_seconds(&voice->funasr, 1), SLOT_COUNT});
}

/* Those examples that have frames, each in one piece. */
static void transcribe_clips(const SenseVoice *voice, Graph *g, const Example *examples, int count,
                             const Loss *losses, Transcript *transcripts)
{
    AUTO_FREE const Example **heard = allocate(count, sizeof(const Example *));
    int heard_count = 0;
    for (int i = 0; i < count; i++) {
        transcripts[i].tagged = true;
        transcripts[i].timing = TIMING_WORDS;
        if (examples[i].frames > 0) {
            heard[heard_count++] = &examples[i];
        }
    }
    if (heard_count == 0) {
        return;
    }
    Frames frames = encode(voice, g, heard, heard_count);
    if (losses) {
        score(voice, g, frames, heard, losses);
    }
    AUTO_FREE int32_t *best = allocate(frames.sequences->rows, sizeof *best);
    best_outputs(g, &voice->output, frames.x, frames_per_slice(voice, g), best);
    for (int i = 0; i < heard_count; i++) {
        write_transcript(voice, heard[i], best + frames.sequences->starts[i],
                         &transcripts[heard[i] - examples]);
    }
    graph_reset(g);
}

bool sensevoice_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                           const Loss *losses, Transcript *transcripts, Error *error)
{
    transcribe_clips((const SenseVoice *)model, g, examples, count, losses, transcripts);
    double seconds = fmin(PIECE_SECONDS, (double)model->window_samples / model->sample_rate);
    bool ok = graph_check(g, error);
    for (int i = 0; ok && i < count; i++) {
        ok = examples[i].features ||
             transcribe_in_pieces(model, g, &examples[i], seconds, &transcripts[i], error);
    }
    return ok;
}
