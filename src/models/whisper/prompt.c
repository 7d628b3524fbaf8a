#include "models/whisper/prompt.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "text/languages.h"

/* The .en models have the language tokens too, but were trained without them. */
enum { ENGLISH_ONLY_VOCABULARY = 51864 };

/* Our own key in the generation config. The peers keep it and do not read it. */
#define BORROWERS "borrowed_languages"

typedef struct Files {
    const WhisperConfig *config;
    const Bpe *tokenizer;
} Files;

/* As in transformers, the generation config's word stands before the model config's. */
static json_object *holder_of(const WhisperConfig *config, const char *key)
{
    return json_member(config->generation_json, key) ? config->generation_json : config->model_json;
}

static bool as_token(const WhisperConfig *config, json_object *value, const char *key,
                     int32_t *token, Error *error)
{
    int64_t id = json_object_get_int64(value);
    *token = (int32_t)id;
    return (json_object_is_type(value, json_type_int) && id >= 0 && id < config->vocabulary) ||
           FAIL(error, "%s is %s, which is no token of the model's %d", key,
                json_object_to_json_string(value), config->vocabulary);
}

static bool read_token(const Files *files, json_object *holder, const char *key, const char *text,
                       int32_t *token, Error *error)
{
    json_object *value = json_member(holder, key);
    if (json_length(value) == 1) {
        value = json_object_array_get_idx(value, 0);
    }
    int32_t spelled = bpe_find(files->tokenizer, text);
    if (!value) {
        *token = spelled;
        return (spelled >= 0 && spelled < files->config->vocabulary) ||
               FAIL(error, "neither the configs nor the tokenizer give the token %s", text);
    }
    if (!as_token(files->config, value, key, token, error)) {
        return false;
    }
    if (spelled >= 0 && spelled != *token) {
        notice("warning: the model's %s is %d, but its tokenizer has %s at %d; using %d, as "
               "transformers does",
               key, *token, text, spelled, *token);
    }
    return true;
}

static bool read_token_list(const WhisperConfig *config, const char *key, Tokens *tokens,
                            Error *error)
{
    /* A null in the generation config turns the list off. */
    bool overridden = json_object_object_length(config->generation_json) > 0;
    json_object *list = json_member(overridden ? config->generation_json : config->model_json, key);
    if (list && !json_object_is_type(list, json_type_array)) {
        return FAIL(error, "%s is not a list", key);
    }
    for (size_t i = 0; list && i < json_object_array_length(list); i++) {
        int64_t id = json_object_get_int64(json_object_array_get_idx(list, i));
        if (id >= 0 && id < config->vocabulary) {
            array_push(tokens, (int32_t)id);
        }
    }
    return true;
}

static void add_language(Prompt *prompt, const char *spelling, int32_t token)
{
    Language language = {.token = token};
    if (spelling && sscanf(spelling, "<|%7[^|]|>", language.code) == 1) {
        array_push(&prompt->languages, language);
    }
}

static bool read_languages(Prompt *prompt, const Files *files, Error *error)
{
    json_object *generation = files->config->generation_json;
    json_object *listed = json_member(generation, "lang_to_id");
    bool multilingual = listed || (files->config->vocabulary != ENGLISH_ONLY_VOCABULARY &&
                                   bpe_find(files->tokenizer, "<|transcribe|>") >= 0);
    if (!json_get_bool(generation, "is_multilingual", &multilingual, error)) {
        return false;
    }
    if (!multilingual) {
        return true;
    }
    json_object *tasks = json_member(generation, "task_to_id");
    if (!read_token(files, tasks, "transcribe", "<|transcribe|>", &prompt->transcribe, error) ||
        !read_token(files, tasks, "translate", "<|translate|>", &prompt->translate, error)) {
        return false;
    }
    if (json_object_is_type(listed, json_type_object)) {
        struct json_object_iter member;
        json_object_object_foreachC (listed, member) {
            int32_t token;
            if (!as_token(files->config, member.val, member.key, &token, error)) {
                return false;
            }
            add_language(prompt, member.key, token);
        }
    } else {
        for (int32_t token = prompt->start + 1; token < prompt->translate; token++) {
            add_language(prompt, bpe_added_token(files->tokenizer, token), token);
        }
    }
    return prompt->languages.count > 0 ||
           FAIL(error, "the model is multilingual but lists no language");
}

static int32_t find_own_token(const Prompt *prompt, const char *name)
{
    const char *code = language_code(name);
    for (size_t i = 0; i < prompt->languages.count; i++) {
        const Language *language = &prompt->languages.items[i];
        AUTO_FREE char *spelling = string_format("<|%s|>", language->code);
        if (string_equal(language->code, code ? code : name) || string_equal(spelling, name)) {
            return language->token;
        }
    }
    return NO_LANGUAGE;
}

/* One spelling for a language that is listed, as Cantonese is although most models lack it. */
static const char *usual_name(const char *name)
{
    const char *code = language_code(name);
    return code ? code : name;
}

static Borrower *find_borrower(const Prompt *prompt, const char *name)
{
    for (size_t i = 0; i < prompt->borrowers.count; i++) {
        if (strcasecmp(prompt->borrowers.items[i].name, usual_name(name)) == 0) {
            return &prompt->borrowers.items[i];
        }
    }
    return NULL;
}

static bool add_borrower(Prompt *prompt, const char *name, const char *lender, Error *error)
{
    int32_t own = find_own_token(prompt, name);
    int32_t token = find_own_token(prompt, lender);
    if (prompt->languages.count == 0) {
        return FAIL(error, "the model knows only English, and has no language tokens");
    }
    if (own != NO_LANGUAGE) {
        return FAIL(error, "\"%s\" has a token of its own, <|%s|>", name,
                    prompt_language_code(prompt, own));
    }
    if (token == NO_LANGUAGE) {
        return FAIL(error, "the model has no token for \"%s\" either", lender);
    }
    Borrower *earlier = find_borrower(prompt, name);
    if (!earlier) {
        array_push(&prompt->borrowers, (Borrower){string_copy(usual_name(name)), token});
    } else if (earlier->token != token) {
        notice("warning: %s had the token of %s until now", earlier->name,
               prompt_language_code(prompt, earlier->token));
        earlier->token = token;
    }
    return true;
}

static bool read_borrowers(Prompt *prompt, json_object *generation, Error *error)
{
    json_object *listed = json_member(generation, BORROWERS);
    if (!json_object_is_type(listed, json_type_object)) {
        return !listed || FAIL(error, BORROWERS " is not an object");
    }
    struct json_object_iter member;
    json_object_object_foreachC (listed, member) {
        const char *lender = "";
        if (!json_get_string(listed, member.key, &lender, error) ||
            !add_borrower(prompt, member.key, lender, error)) {
            return FAIL_WITHIN(error, BORROWERS);
        }
    }
    return true;
}

/* Older folders fix the language and the task as [[position, token], ...]. */
static void read_forced_tokens(Prompt *prompt, const WhisperConfig *config)
{
    json_object *pairs = json_member(holder_of(config, "forced_decoder_ids"), "forced_decoder_ids");
    size_t count = json_length(pairs);
    for (size_t i = 0; i < count; i++) {
        json_object *pair = json_object_array_get_idx(pairs, i);
        json_object *value =
            json_object_is_type(pair, json_type_array) ? json_object_array_get_idx(pair, 1) : NULL;
        int32_t token = value ? json_object_get_int(value) : NO_LANGUAGE;
        if (prompt_language_code(prompt, token)) {
            prompt->language = token;
        } else if (token == prompt->translate) {
            prompt->task = token;
        }
    }
}

static bool read_language_and_task(Prompt *prompt, const WhisperConfig *config, Error *error)
{
    const char *language = NULL;
    const char *task = NULL;
    if (!json_get_string(config->generation_json, "language", &language, error) ||
        !json_get_string(config->generation_json, "task", &task, error)) {
        return false;
    }
    prompt->task = string_equal(task, "translate") ? prompt->translate : prompt->transcribe;
    if (!language && !task) {
        read_forced_tokens(prompt, config);
    }
    return !language || prompt_find_language(prompt, language, &prompt->language, error);
}

static void name_unused_settings(json_object *generation)
{
    static const struct {
        const char *key;
        double neutral;
    } settings[] = {
        {"num_beams", 1}, {"repetition_penalty", 1}, {"no_repeat_ngram_size", 0}, {"do_sample", 0}};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        json_object *value = json_member(generation, settings[i].key);
        if (value && json_object_get_double(value) != settings[i].neutral) {
            notice("the model's generation config sets %s, which Stapes does not follow",
                   settings[i].key);
        }
    }
}

static bool read_limits(Prompt *prompt, const WhisperConfig *config, Error *error)
{
    json_object *generation = config->generation_json;
    prompt->latest_first_timestamp = -1;
    prompt->max_tokens = config->decoder.positions;
    if (!json_get_int(generation, "max_initial_timestamp_index", &prompt->latest_first_timestamp,
                      error) ||
        !json_get_int(generation, "max_length", &prompt->max_tokens, error) ||
        !json_get_int(generation, "max_new_tokens", &prompt->max_tokens, error)) {
        return false;
    }
    prompt->max_tokens =
        MIN(prompt->max_tokens, config->decoder.positions - prompt_length(prompt, false));
    return prompt->max_tokens > 0 ||
           FAIL(error, "max_length or max_target_positions leaves no room for text");
}

static int32_t find_optional(const Files *files, const char *text)
{
    int32_t token = bpe_find(files->tokenizer, text);
    return token >= 0 && token < files->config->vocabulary ? token : NO_TOKEN;
}

bool prompt_read(Prompt *prompt, const WhisperConfig *config, const Bpe *tokenizer, Error *error)
{
    *prompt = (Prompt){.language = NO_LANGUAGE};
    Files files = {config, tokenizer};
    name_unused_settings(config->generation_json);
    prompt->previous = find_optional(&files, "<|startofprev|>");
    prompt->no_speech = find_optional(&files, "<|nospeech|>");
    if (prompt->no_speech == NO_TOKEN) { /* its name before large-v3 */
        prompt->no_speech = find_optional(&files, "<|nocaptions|>");
    }
    const char *start = "decoder_start_token_id";
    const char *end = "eos_token_id";
    return read_token(&files, holder_of(config, start), start, "<|startoftranscript|>",
                      &prompt->start, error) &&
           read_token(&files, holder_of(config, end), end, "<|endoftext|>", &prompt->end, error) &&
           read_token(&files, config->generation_json, "no_timestamps_token_id", "<|notimestamps|>",
                      &prompt->no_timestamps, error) &&
           read_languages(prompt, &files, error) &&
           read_borrowers(prompt, config->generation_json, error) &&
           read_language_and_task(prompt, config, error) &&
           read_token_list(config, "suppress_tokens", &prompt->suppressed, error) &&
           read_token_list(config, "begin_suppress_tokens", &prompt->suppressed_first, error) &&
           read_limits(prompt, config, error);
}

void prompt_free(Prompt *prompt)
{
    for (size_t i = 0; i < prompt->borrowers.count; i++) {
        free(prompt->borrowers.items[i].name);
    }
    free(prompt->borrowers.items);
    free(prompt->languages.items);
    tokens_free(&prompt->suppressed);
    tokens_free(&prompt->suppressed_first);
}

static void record_token_list(json_object *generation, const char *key, const Tokens *tokens)
{
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < tokens->count; i++) {
        json_object_array_add(list, json_object_new_int(tokens->items[i]));
    }
    json_object_object_add(generation, key, list);
}

static void record_language_and_task(const Prompt *prompt, json_object *generation)
{
    json_object *languages = json_object_new_object();
    for (size_t i = 0; i < prompt->languages.count; i++) {
        AUTO_FREE char *spelling = string_format("<|%s|>", prompt->languages.items[i].code);
        json_set_int(languages, spelling, prompt->languages.items[i].token);
    }
    json_object_object_add(generation, "lang_to_id", languages);
    json_object *tasks = json_object_new_object();
    json_set_int(tasks, "transcribe", prompt->transcribe);
    json_set_int(tasks, "translate", prompt->translate);
    json_object_object_add(generation, "task_to_id", tasks);

    const char *code = prompt_language_code(prompt, prompt->language);
    AUTO_FREE char *language = code ? string_format("<|%s|>", code) : NULL;
    json_set_string(generation, "language", language);
    json_set_string(generation, "task",
                    prompt->task == prompt->translate ? "translate" : "transcribe");
}

static void record_borrowers(const Prompt *prompt, json_object *generation)
{
    json_object *listed = json_object_new_object();
    for (size_t i = 0; i < prompt->borrowers.count; i++) {
        const Borrower *borrower = &prompt->borrowers.items[i];
        json_set_string(listed, borrower->name, prompt_language_code(prompt, borrower->token));
    }
    json_object_object_add(generation, BORROWERS, listed);
}

void prompt_record(const Prompt *prompt, const WhisperConfig *config)
{
    /* Stale copies in the model's config would contradict the generation config. */
    static const char *const superseded[] = {"forced_decoder_ids", "suppress_tokens",
                                             "begin_suppress_tokens"};
    for (size_t i = 0; i < COUNT_OF(superseded); i++) {
        json_set_string(config->model_json, superseded[i], NULL);
    }
    json_object *generation = config->generation_json;
    json_object_object_del(generation, "forced_decoder_ids");
    json_object_object_del(generation, "_from_model_config");
    json_set_int(generation, "decoder_start_token_id", prompt->start);
    json_set_int(generation, "eos_token_id", prompt->end);
    json_set_int(generation, "pad_token_id", prompt->end);
    json_set_int(generation, "no_timestamps_token_id", prompt->no_timestamps);
    json_set_bool(generation, "return_timestamps", false);
    json_set_bool(generation, "is_multilingual", prompt->languages.count > 0);
    if (!json_member(generation, "max_length")) {
        json_set_int(generation, "max_length", config->decoder.positions);
    }
    record_token_list(generation, "suppress_tokens", &prompt->suppressed);
    record_token_list(generation, "begin_suppress_tokens", &prompt->suppressed_first);
    if (prompt->languages.count > 0) {
        record_language_and_task(prompt, generation);
    }
    if (prompt->borrowers.count > 0) {
        record_borrowers(prompt, generation);
    }
}

bool prompt_borrow_languages(Prompt *prompt, const Strings *pairs, Error *error)
{
    for (size_t i = 0; i < pairs->count; i++) {
        const char *pair = pairs->items[i];
        const char *sign = strchr(pair, '=');
        if (!sign || sign == pair || !sign[1]) {
            return FAIL_USAGE(error, "--borrow-language takes NEW=KNOWN, as in kab=ar, not \"%s\"",
                              pair);
        }
        AUTO_FREE char *name = string_slice(pair, sign - pair);
        if (!add_borrower(prompt, name, sign + 1, error)) {
            error->usage = true;
            return FAIL_WITHIN(error, "--borrow-language %s", pair);
        }
        const char *code = prompt_language_code(prompt, find_own_token(prompt, sign + 1));
        notice("%s borrows the token of %s, which is the language to ask other programs for", name,
               code);
    }
    return true;
}

char *prompt_list_borrowers(const Prompt *prompt)
{
    Buffer text = {0};
    for (size_t i = 0; i < prompt->borrowers.count; i++) {
        const Borrower *borrower = &prompt->borrowers.items[i];
        buffer_printf(&text, "%s%s=%s", i ? "," : "", borrower->name,
                      prompt_language_code(prompt, borrower->token));
    }
    return text.data;
}

bool prompt_find_language(const Prompt *prompt, const char *name, int32_t *token, Error *error)
{
    *token = find_own_token(prompt, name);
    if (prompt->languages.count == 0) {
        return string_equal(language_code(name), "en") ||
               FAIL(error, "the model knows only English, and not \"%s\"", name);
    }
    if (*token != NO_LANGUAGE) {
        return true;
    }
    AUTO_FREE char *without_region = string_slice(name, strcspn(name, "-_"));
    const Borrower *borrower = find_borrower(prompt, name);
    borrower = borrower ? borrower : find_borrower(prompt, without_region);
    if (!borrower) {
        return FAIL(error,
                    "the model has no token for the language \"%s\"; lend it that of the nearest "
                    "one with --borrow-language %s=CODE",
                    name, usual_name(name));
    }
    *token = borrower->token;
    return true;
}

const char *prompt_language_code(const Prompt *prompt, int32_t token)
{
    for (size_t i = 0; i < prompt->languages.count; i++) {
        if (prompt->languages.items[i].token == token) {
            return prompt->languages.items[i].code;
        }
    }
    return NULL;
}

void prompt_append(const Prompt *prompt, int32_t language, bool timestamps, Tokens *tokens)
{
    array_push(tokens, prompt->start);
    if (prompt->languages.count > 0) {
        array_push(tokens, language);
        array_push(tokens, prompt->task);
    }
    if (!timestamps) {
        array_push(tokens, prompt->no_timestamps);
    }
}

int prompt_length(const Prompt *prompt, bool timestamps)
{
    return 1 + (prompt->languages.count > 0 ? 2 : 0) + (timestamps ? 0 : 1);
}
