/* SenseVoice's queries, losses and greedy decoding. */

#include "base/random.h"
#include "models/funasr/sensevoice.h"
#include "models/transcriber.h"
#include "models/words.h"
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
static Frames encode(const SenseVoice *voice, Graph *g, const Example *examples, int count)
{
    Scope scope = scope_open(g);
    Frames frames = frames_upload(g, examples, count, voice->funasr.feature_width, SLOT_COUNT);
    const Sequences *sequences = frames.sequences;
    AUTO_FREE int32_t *sources = allocate(sequences->rows, sizeof *sources);
    for (int row = 0; row < sequences->rows; row++) {
        sources[row] = -1;
    }
    for (int i = 0; i < count; i++) {
        int32_t *slots = sources + sequences->starts[i];
        slots[SLOT_LANGUAGE] = language_query(voice, g, &examples[i]);
        slots[SLOT_EMOTION] = QUERY_EMOTION;
        slots[SLOT_EVENT] = QUERY_EVENT;
        slots[SLOT_FORM] = sensevoice_row_has_itn(voice, examples[i].utterance) ? QUERY_WITH_ITN
                                                                                : QUERY_WITHOUT_ITN;
    }
    Tensor *queries = gather_rows(g, voice->queries, sources, sequences->rows);
    frames.x = scope_close(g, scope, add(g, frames.x, queries));
    frames.x = scope_close(g, scope, funasr_encode(&voice->funasr, g, frames));
    return frames;
}

static void score_tags(const SenseVoice *voice, Graph *g, const Labelled *batch, const Loss *losses)
{
    AUTO(tokens_free) Tokens rows = {0};
    AUTO(tokens_free) Tokens tags = {0};
    for (int i = 0; i < batch->count; i++) {
        for (int slot = 0; slot < SLOT_COUNT; slot++) {
            array_push(&rows, batch->frames.sequences->starts[i] + slot);
        }
        tokens_append(&tags, batch->texts[i]->items, SLOT_COUNT);
    }
    Tensor *answers = gather_rows(g, batch->frames.x, rows.items, (int)rows.count);
    Targets targets = {tags.items, .hits = &losses[GAUGE_RICH_ACCURACY]};
    smoothed_cross_entropy(g, &voice->head.output, answers, targets, voice->smoothing,
                           losses[LOSS_RICH]);
}

/* CTC sees neither the answers nor their tags. */
static void score_text(const SenseVoice *voice, Graph *g, const Labelled *batch, Loss loss)
{
    const Sequences *whole = batch->frames.sequences;
    AUTO(tokens_free) Tokens rows = {0};
    AUTO(tokens_free) Tokens tokens = {0};
    AUTO_FREE int32_t *frame_counts = allocate(batch->count, sizeof *frame_counts);
    AUTO_FREE int32_t *token_counts = allocate(batch->count, sizeof *token_counts);
    for (int i = 0; i < batch->count; i++) {
        for (int row = SLOT_COUNT; row < whole->lengths[i]; row++) {
            array_push(&rows, whole->starts[i] + row);
        }
        frame_counts[i] = whole->lengths[i] - SLOT_COUNT;
        token_counts[i] = (int32_t)batch->texts[i]->count - SLOT_COUNT;
        tokens_append(&tokens, batch->texts[i]->items + SLOT_COUNT, token_counts[i]);
    }
    Frames sound = {.sequences = sequences_new(g, batch->count, frame_counts, whole->keys)};
    sound.x = gather_rows(g, batch->frames.x, rows.items, (int)rows.count);
    ctc_head_loss(g, &voice->head, sound, (Labels){tokens.items, token_counts, .blank = BLANK},
                  loss);
}

static void score(const SenseVoice *voice, Graph *g, Frames frames, const Example *examples,
                  const Loss *losses)
{
    Scope scope = scope_open(g);
    Labelled batch = labelled_gather(g, frames, examples);
    if (batch.count > 0) {
        score_tags(voice, g, &batch, losses);
        score_text(voice, g, &batch, losses[LOSS_CTC]);
    }
    scope_close(g, scope, NULL);
}

void sensevoice_add_losses(const Model *model, Graph *g, const Example *examples, int count,
                           const Loss *losses)
{
    const SenseVoice *voice = (const SenseVoice *)model;
    score(voice, g, encode(voice, g, examples, count), examples, losses);
}

/* The name of the tag with which the walk answers a query, or NULL. */
static const char *answer_to(const SenseVoice *voice, const Walk *walk, Slot slot)
{
    for (size_t i = 0; i < walk->spans.count && walk->spans.items[i].first <= slot; i++) {
        if (slot < walk->spans.items[i].end) {
            const Tag *tag = sensevoice_tag_at(voice, walk->tokens.items[i]);
            return tag ? tag->name : NULL;
        }
    }
    return NULL;
}

static char *spell(const void *voice, const int32_t *tokens, size_t count)
{
    return sensevoice_text(voice, &(Tokens){(int32_t *)tokens, count});
}

/* As in FunASR, the search runs over the answers too, so text that stands among them is kept. */
static bool decode(const Model *model, Graph *g, const ClipBatch *clips, const Loss *losses,
                   Error *error)
{
    const SenseVoice *voice = (const SenseVoice *)model;
    Frames frames = encode(voice, g, clips->examples, clips->count);
    if (losses) {
        score(voice, g, frames, clips->examples, losses);
    }
    AUTO_FREE Walk *walks = allocate(clips->count, sizeof *walks);
    ctc_head_walk(g, &voice->head, frames, walks);
    WordSource source = {voice, spell, funasr_seconds(&voice->funasr, 1), SLOT_COUNT};
    for (int i = 0; i < clips->count; i++) {
        Walk *walk = &walks[i];
        clips->transcripts[i]->tags =
            (Tags){answer_to(voice, walk, SLOT_LANGUAGE), answer_to(voice, walk, SLOT_EMOTION),
                   answer_to(voice, walk, SLOT_EVENT)};
        transcript_from_walk(clips->transcripts[i], walk, source, clips->examples[i].seconds);
        walk_free(walk);
    }
    return graph_check(g, error);
}

bool sensevoice_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                           const Loss *losses, Transcript *transcripts, Error *error)
{
    for (int i = 0; i < count; i++) {
        transcripts[i].tagged = true;
    }
    Transcriber transcriber = {TIMING_WORDS, decode, .piece_seconds = PIECE_SECONDS};
    return transcribe_batch(&transcriber, model, g, examples, count, losses, transcripts, error);
}
