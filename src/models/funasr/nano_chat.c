/* The chat in which a clip stands. The published weights were trained on these very words.
 *
 * FunASR words a prompt in two ways: its dataset opens each with a header, and its inference has
 * none but for hot words. Here one prompt serves training and decoding. It is that of the
 * inference, wherever that can hold what the row says. */
#include <string.h>

#include "base/utf8.h"
#include "models/funasr/nano.h"
#include "ops/movement.h"
#include "ops/pointwise.h"
#include "text/languages.h"
#include "text/unicode.h"

#define SYSTEM_MESSAGE "You are a helpful assistant."

static const char HOT_WORDS_HEADER[] =
    "请结合上下文信息，更加准确地完成语音转写任务。如果没有相关信息，我们会留空。"
    "\n\n\n**上下文信息：**\n\n\n";

/* The dataset's words, which are MultiContextPrompt's. */
typedef struct Wording {
    const char *header;
    const char *history;
    const char *first_pass;
    const char *hot_words;
} Wording;

static const Wording CHINESE = {
    "请结合下面提供的上下文信息，更加准确地完成语音转写任务。如果没有相关信息，我们会留空。\n",
    "历史转写结果：", "一遍解码结果：", "热词列表："};
static const Wording ENGLISH = {
    "Please combine the context information provided below to complete the speech transcription "
    "task more accurately. If there is no relevant information, we will leave it blank.\n",
    "Historical transcription: ", "One-pass result: ", "Hotword list: "};

/* Those of Fun-ASR-MLT-Nano. Fun-ASR-Nano has the first three. */
static const struct {
    const char *code;
    const char *name;
} LANGUAGES[] = {
    {"zh", "中文"},       {"en", "英文"},         {"ja", "日文"},       {"yue", "粤语"},
    {"ko", "韩文"},       {"vi", "越南语"},       {"id", "印尼语"},     {"th", "泰语"},
    {"ms", "马来语"},     {"tl", "菲律宾语"},     {"ar", "阿拉伯语"},   {"hi", "印地语"},
    {"bg", "保加利亚语"}, {"hr", "克罗地亚语"},   {"cs", "捷克语"},     {"da", "丹麦语"},
    {"nl", "荷兰语"},     {"et", "爱沙尼亚语"},   {"fi", "芬兰语"},     {"el", "希腊语"},
    {"hu", "匈牙利语"},   {"ga", "爱尔兰语"},     {"lv", "拉脱维亚语"}, {"lt", "立陶宛语"},
    {"mt", "马耳他语"},   {"pl", "波兰语"},       {"pt", "葡萄牙语"},   {"ro", "罗马尼亚语"},
    {"sk", "斯洛伐克语"}, {"sl", "斯洛文尼亚语"}, {"sv", "瑞典语"},
};

/* NULL if it is neither one of those nor a name in Chinese already. */
static const char *language_in_chinese(const char *given)
{
    const char *code = language_code(given);
    for (size_t i = 0; i < COUNT_OF(LANGUAGES); i++) {
        if (string_equal(LANGUAGES[i].code, code ? code : given)) {
            return LANGUAGES[i].name;
        }
    }
    size_t length = strlen(given);
    return utf8_valid(given, length) && utf8_ascii_length(given, length) == 0 ? given : NULL;
}

static void read_language(ChatForm *chat, const Section *top, const Settings *settings)
{
    const char *name = section_text(top, "language", NULL);
    if (string_equal(settings->language, "auto")) {
        name = NULL;
    } else if (settings->language && !(name = language_in_chinese(settings->language))) {
        AUTO_FREE char *message = string_format(
            "--language %s is none of Fun-ASR-Nano's; give auto, a code such as zh, en or ja, or "
            "the language's name in Chinese",
            settings->language);
        section_fail_usage(top, message);
    }
    chat->language = name ? string_copy(name) : NULL;
}

static void read_hot_words(ChatForm *chat, const Section *top, const Settings *settings)
{
    json_object *kept = section_get(top, "hotwords");
    const Strings *given = &settings->hotwords;
    if (settings_given(settings, given)) {
        bool none = given->count == 1 && string_equal(given->items[0], "none");
        for (size_t i = 0; !none && i < given->count; i++) {
            if (!utf8_valid(given->items[i], strlen(given->items[i]))) {
                section_fail_usage(top, "--hotwords is not valid UTF-8");
            }
            strings_add(&chat->hot_words, given->items[i]);
        }
        return;
    }
    bool sound = !kept || json_object_is_type(kept, json_type_array);
    for (size_t i = 0; kept && sound && i < json_object_array_length(kept); i++) {
        json_object *word = json_object_array_get_idx(kept, i);
        sound = json_object_is_type(word, json_type_string);
        strings_add(&chat->hot_words, sound ? json_object_get_string(word) : "");
    }
    if (!sound) {
        section_fail(top, "hotwords", "is not a list of words");
    }
}

static void read_dataset_form(ChatForm *chat, const Section *top)
{
    Section dataset = section_within(top, "dataset_conf");
    chat->system = section_flag(&dataset, "sys_prompt", true);
    chat->thinks = section_flag(&dataset, "do_think", true);
    section_only_in_training(&dataset, "prompt_classes", "MultiContextPrompt");
    section_only_in_training(&dataset, "use_dynamic_output_ratio", "0");

    Section context = section_within(&dataset, "prompt_conf");
    chat->shows_history = section_flag(&context, "use_hist", true);
    chat->shows_first_pass = section_flag(&context, "use_one_pass_result", true);
    chat->shows_hot_words = section_flag(&context, "use_hotwords", true);
    /* Words from these lists would be mixed among a row's own. */
    if (section_int(&context, "max_neg_hotwords_num", 900, -1, INT_MAX) != 0) {
        section_only_in_training(&context, "chinese_hotwords_list", "");
        section_only_in_training(&context, "english_hotwords_list", "");
    }
}

/* NULL takes the key away. */
static void keep(json_object *config, const char *key, json_object *value)
{
    if (value) {
        json_object_object_add(config, key, value);
    } else {
        json_object_object_del(config, key);
    }
}

/* FunASR takes the keys at the top as the defaults of its inference, so it too decodes a saved
 * model with the prompt of its training. */
static void keep_form(const ChatForm *chat, json_object *config)
{
    json_object *words = chat->hot_words.count > 0 ? json_object_new_array() : NULL;
    for (size_t i = 0; i < chat->hot_words.count; i++) {
        json_object_array_add(words, json_object_new_string(chat->hot_words.items[i]));
    }
    keep(config, "hotwords", words);
    keep(config, "language", chat->language ? json_object_new_string(chat->language) : NULL);
    keep(config, "itn", chat->itn ? NULL : json_object_new_boolean(false));
    keep(config, "context_header", chat->header ? json_object_new_boolean(true) : NULL);
}

void chat_read(Nano *nano, const Section *top, Settings *settings)
{
    ChatForm *chat = &nano->chat;
    read_dataset_form(chat, top);
    read_language(chat, top, settings);
    read_hot_words(chat, top, settings);
    settings_default(settings, &settings->itn, section_flag(top, "itn", true) ? "on" : "off");
    settings_default(settings, &settings->context_header,
                     section_flag(top, "context_header", false) ? "on" : "off");
    chat->itn = settings->itn;
    chat->header = settings->context_header;
    keep_form(chat, nano->funasr.config);
}

void chat_free(ChatForm *chat)
{
    free(chat->language);
    strings_free(&chat->hot_words);
}

static char *instruction_for(const ChatForm *chat, const Hints *hints)
{
    if (hints->before) {
        return string_copy(hints->before);
    }
    bool itn = hints->text_form ? !strstr(hints->text_form, "woitn") : chat->itn;
    return string_format("语音转写%s%s%s：", chat->language ? "成" : "",
                         chat->language ? chat->language : "", itn ? "" : "，不进行文本规整");
}

/* The context is in the language of the instruction, as FunASR guesses that. */
static const Wording *wording_for(const char *instruction)
{
    size_t all = 0;
    size_t chinese = 0;
    size_t latin = 0;
    for (int32_t point; (point = unicode_next(&instruction)); all++) {
        chinese += point >= 0x4E00 && point <= 0x9FFF;
        latin += (point >= 'a' && point <= 'z') || (point >= 'A' && point <= 'Z');
    }
    return all == 0 || (chinese > latin && 10 * chinese > 3 * all) ? &CHINESE : &ENGLISH;
}

static const char *if_shown(bool shown, const char *text)
{
    return shown && text && text[0] ? text : NULL;
}

/* NULL if there are none. A row's own replace the model's. */
static char *hot_words_for(const ChatForm *chat, const Hints *hints)
{
    if (if_shown(chat->shows_hot_words, hints->hot_words)) {
        return string_copy(hints->hot_words);
    }
    Buffer words = {0};
    for (size_t i = 0; i < chat->hot_words.count; i++) {
        buffer_printf(&words, "%s%s", i > 0 ? ", " : "", chat->hot_words.items[i]);
    }
    return words.data;
}

static void add_line(Buffer *request, const char *label, const char *text)
{
    if (text) {
        buffer_printf(request, "%s%s\n", label, text);
    }
}

char *chat_request(const ChatForm *chat, const Hints *hints)
{
    static const Hints none = {0};
    hints = hints ? hints : &none;
    AUTO_FREE char *instruction = instruction_for(chat, hints);
    AUTO_FREE char *hot_words = hot_words_for(chat, hints);
    const char *history = if_shown(chat->shows_history, hints->history);
    const char *first_pass = if_shown(chat->shows_first_pass, hints->first_pass);
    Buffer request = {0};
    if (chat->header || history || first_pass) {
        const Wording *wording = wording_for(instruction);
        bool blank = !history && !first_pass && !hot_words;
        buffer_printf(&request, "%s%s", wording->header, blank ? "\n\n\n" : "");
        add_line(&request, wording->history, history);
        add_line(&request, wording->first_pass, first_pass);
        add_line(&request, wording->hot_words, hot_words);
    } else if (hot_words) {
        buffer_printf(&request, "%s热词列表：[%s]\n", HOT_WORDS_HEADER, hot_words);
    }
    buffer_append_string(&request, instruction);
    return buffer_take(&request);
}

enum { OPENING_PARTS = 5, CLOSING_PARTS = 3 };

/* The text on either side of the speech. Only the template's own parts can hold control tokens. */
typedef struct Script {
    char *request;
    BpePart opening[OPENING_PARTS];
    BpePart closing[CLOSING_PARTS];
} Script;

static Script script_for(const ChatForm *chat, const Hints *hints)
{
    char *request = chat_request(chat, hints);
    const char *system = hints && hints->system ? hints->system : SYSTEM_MESSAGE;
    return (Script){request,
                    {{chat->system ? "<|im_start|>system\n" : "", true},
                     {chat->system ? system : ""},
                     {chat->system ? "<|im_end|>\n" : "", true},
                     {"<|im_start|>user\n", true},
                     {request}},
                    {{hints && hints->after ? hints->after : ""},
                     {"<|im_end|>\n<|im_start|>assistant\n", true},
                     {chat->thinks ? "" : "<think>\n\n</think>\n\n", true}}};
}

bool chat_prompt(const Nano *nano, const Hints *hints, int frames, Tokens *tokens, Error *error)
{
    Script script = script_for(&nano->chat, hints);
    bool ok = bpe_encode_parts(nano->tokenizer, script.opening, OPENING_PARTS, tokens, error);
    for (int i = 0; i < adaptor_places(&nano->adaptor, frames); i++) {
        array_push(tokens, SPEECH_TOKEN);
    }
    free(script.request);
    return ok && bpe_encode_parts(nano->tokenizer, script.closing, CLOSING_PARTS, tokens, error);
}

size_t chat_prompt_bound(const Nano *nano, const Hints *hints, int frames)
{
    Script script = script_for(&nano->chat, hints);
    size_t bound = adaptor_places(&nano->adaptor, frames);
    for (int i = 0; i < OPENING_PARTS; i++) {
        bound += strlen(script.opening[i].text);
    }
    for (int i = 0; i < CLOSING_PARTS; i++) {
        bound += strlen(script.closing[i].text);
    }
    free(script.request);
    return bound;
}

Tensor *chat_embed(const Nano *nano, Graph *g, const Tokens *tokens, Tensor *speech)
{
    int count = (int)tokens->count;
    AUTO_FREE int32_t *sources = allocate(count, sizeof *sources);
    for (int i = 0, next = 0; i < count; i++) {
        sources[i] = tokens->items[i] == SPEECH_TOKEN ? next++ : -1;
    }
    /* Each has zeros in the other's rows. */
    Scope scope = scope_open(g);
    Tensor *text = qwen_embed(g, &nano->llm.network, tokens->items, count);
    return scope_close(g, scope, add(g, text, gather_rows(g, speech, sources, count)));
}
