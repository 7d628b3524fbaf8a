/* From rows to chats, and the loss on their answers. */
#include <string.h>

#include "base/log.h"
#include "models/funasr/nano.h"
#include "ops/movement.h"

/* Fills an empty list, and counts the tokens that are scored. */
static Verdict write_chat(const Nano *nano, const Utterance *utterance, int frames, Tokens *chat,
                          size_t *answer, Error *cause)
{
    bool prompted = chat_prompt(nano, utterance->hints, frames, chat, cause);
    size_t prompt = chat->count;
    if (!prompted || !bpe_encode(nano->tokenizer, utterance->text, chat, cause)) {
        return ROW_UNKNOWN_TOKEN;
    }
    array_push(chat, nano->turn_end);
    *answer = chat->count - prompt;
    if (*answer - 1 > (size_t)nano->most_in_answer) {
        error_set(cause, "its text is %zu tokens, and the model's max_target_length is %d",
                  *answer - 1, nano->most_in_answer);
        return ROW_TOO_MANY_TOKENS;
    }
    if (chat->count > (size_t)nano->most_in_chat) {
        error_set(cause, "its chat is %zu tokens with the speech, and the model takes at most %d",
                  chat->count, nano->most_in_chat);
        return ROW_TOO_MANY_TOKENS;
    }
    return ROW_USABLE;
}

/* Most rows are short enough even at a token for each byte. */
Verdict nano_admit(Model *model, const Utterance *utterance, Admission *admission, Error *cause)
{
    const Nano *nano = (const Nano *)model;
    if (!admission->training) {
        return ROW_USABLE;
    }
    double samples = MIN(utterance->seconds * model->sample_rate, (double)model->window_samples);
    int frames = funasr_feature_shape(model, (size_t)samples).frames;
    if (frames == 0 && utterance->seconds > 0) {
        error_set(cause, "it is shorter than one frame");
        return ROW_TOO_SHORT;
    }
    size_t bytes = strlen(utterance->text);
    if (bytes <= (size_t)nano->most_in_answer &&
        chat_prompt_bound(nano, utterance->hints, frames) + bytes < (size_t)nano->most_in_chat) {
        return ROW_USABLE;
    }
    size_t answer;
    return write_chat(nano, utterance, frames, &admission->tokens, &answer, cause);
}

/* A file has no prompt of its own, so the model will be asked in words that it never learned. */
static void notice_other_instructions(const ChatForm *chat, const Corpus *training)
{
    AUTO_FREE char *own = chat_request(chat, NULL);
    for (size_t i = 0; i < training->utterances.count; i++) {
        const Hints *hints = training->utterances.items[i].hints;
        Hints bare =
            hints ? (Hints){.text_form = hints->text_form, .before = hints->before} : (Hints){0};
        AUTO_FREE char *asked = chat_request(chat, &bare);
        if (string_equal(own, asked)) {
            return;
        }
    }
    const char *line_end = strrchr(own, '\n');
    notice("warning: no training row has the instruction \"%s\", which audio without a chat is "
           "decoded with; --language and --itn change it",
           line_end ? line_end + 1 : own);
}

bool nano_adapt(Model *model, Graph *g, const Corpus *training, Settings *settings, Error *error)
{
    (void)g;
    (void)settings;
    Nano *nano = (Nano *)model;
    notice_other_instructions(&nano->chat, training);
    return funasr_measure_features(&nano->funasr, training, error);
}

void nano_label(const Model *model, Example *example)
{
    const Nano *nano = (const Nano *)model;
    Error cause = {.message = "it is shorter than one frame"};
    size_t answer;
    if (example->frames == 0 || write_chat(nano, example->utterance, example->frames,
                                           &example->labels, &answer, &cause) != ROW_USABLE) {
        example->misfit = string_copy(cause.message);
        tokens_free(&example->labels);
        return;
    }
    example->counts[NANO_CROSS_ENTROPY] = example->counts[NANO_ACCURACY] = (double)answer;
}

/* The labelled examples' chats, end to end. Most of a short clip's chat is the words before its
 * speech, so a chat that begins as the first does borrows those rows. */
typedef struct Lesson {
    Tokens inputs;
    Tokens lengths;       /* of each chat's own inputs */
    Tokens whole_lengths; /* with those that it borrows */
    Tokens whole_rows;    /* the input at each of those positions */
    ARRAY(uint64_t) keys;
    Tokens speech_rows; /* those of the speech that the chats hold */
    Tokens scored_rows; /* those of the inputs that an answer's token follows */
    Tokens targets;
} Lesson;

static void lesson_free(Lesson *lesson)
{
    tokens_free(&lesson->inputs);
    tokens_free(&lesson->lengths);
    tokens_free(&lesson->whole_lengths);
    tokens_free(&lesson->whole_rows);
    free(lesson->keys.items);
    tokens_free(&lesson->speech_rows);
    tokens_free(&lesson->scored_rows);
    tokens_free(&lesson->targets);
}

/* Every chat has speech, so this stops within both. */
static size_t common_start(const Tokens *first, const Tokens *chat)
{
    size_t i = 0;
    while (first->count > 0 && chat->items[i] == first->items[i] &&
           chat->items[i] != SPEECH_TOKEN) {
        i++;
    }
    return i;
}

static void lesson_add(Lesson *lesson, const Example *example, int speech_row, bool borrows)
{
    const Tokens *chat = &example->labels;
    size_t prompt = chat->count - (size_t)example->counts[NANO_CROSS_ENTROPY];
    size_t borrowed = borrows ? common_start(&lesson->inputs, chat) : 0;
    for (size_t i = 0; i < borrowed; i++) {
        array_push(&lesson->whole_rows, (int32_t)i);
    }
    for (size_t i = borrowed; i + 1 < chat->count; i++) {
        int32_t row = (int32_t)lesson->inputs.count;
        array_push(&lesson->inputs, chat->items[i]);
        array_push(&lesson->whole_rows, row);
        if (chat->items[i] == SPEECH_TOKEN) {
            array_push(&lesson->speech_rows, speech_row++);
        }
        if (i + 1 >= prompt) {
            array_push(&lesson->scored_rows, row);
            array_push(&lesson->targets, chat->items[i + 1]);
        }
    }
    array_push(&lesson->lengths, (int32_t)(chat->count - 1 - borrowed));
    array_push(&lesson->whole_lengths, (int32_t)(chat->count - 1));
    array_push(&lesson->keys, example->key);
}

static TransformerInputs lesson_inputs(Graph *g, const Lesson *lesson)
{
    int count = (int)lesson->keys.count;
    TransformerInputs inputs = {sequences_new(g, count, lesson->lengths.items, lesson->keys.items)};
    if (lesson->whole_rows.count > lesson->inputs.count) {
        inputs.whole = sequences_new(g, count, lesson->whole_lengths.items, NULL);
        inputs.whole_rows = lesson->whole_rows.items;
    }
    return inputs;
}

void nano_score(const Nano *nano, Graph *g, const Example *examples, int count, Tensor *speech,
                const Loss *losses)
{
    const Qwen *network = &nano->llm.network;
    /* With dropout, each chat must draw its own. */
    bool borrows = !g->training || network->stack.layers[0].self.dropout == 0;
    AUTO(lesson_free) Lesson lesson = {0};
    for (int i = 0, speech_row = 0; i < count; i++) {
        if (example_is_labelled(&examples[i])) {
            lesson_add(&lesson, &examples[i], speech_row, borrows);
        }
        speech_row += adaptor_places(&nano->adaptor, examples[i].frames);
    }
    if (lesson.inputs.count == 0) {
        return;
    }
    TransformerInputs inputs = lesson_inputs(g, &lesson);
    Scope scope = scope_open(g);
    speech = gather_rows(g, speech, lesson.speech_rows.items, (int)lesson.speech_rows.count);
    Tensor *x = scope_close(g, scope, chat_embed(nano, g, &lesson.inputs, speech));
    x = qwen(g, network, x, &inputs);
    x = scope_close(g, scope,
                    gather_rows(g, x, lesson.scored_rows.items, (int)lesson.scored_rows.count));
    Targets targets = {lesson.targets.items, .hits = &losses[NANO_ACCURACY]};
    cross_entropy(g, &network->output, x, targets, losses[NANO_CROSS_ENTROPY]);
    scope_close(g, scope, NULL);
}

void nano_add_losses(const Model *model, Graph *g, const Example *examples, int count,
                     const Loss *losses)
{
    const Nano *nano = (const Nano *)model;
    nano_score(nano, g, examples, count, nano_hear(nano, g, examples, count), losses);
}
