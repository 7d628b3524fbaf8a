#include "models/whisper/stock.h"

#include <stdio.h>
#include <string.h>

#include "base/variadic.h"

enum { SAMPLE_RATE = 16000, FFT_SIZE = 400, HOP = 160, WINDOW_SECONDS = 30, MOST_SHOWN = 12 };

void stock_add_departure(Buffer *departures, const char *format, ...)
{
    char clause[256];
    FORMAT_VARIADIC(clause, sizeof clause, format);
    buffer_printf(departures, "%s%s", departures->length ? "; " : "", clause);
}

/* Both take whatever follows the end token for a control token or a time. */
static void check_added_words(const Whisper *whisper, Buffer *departures)
{
    AUTO(buffer_free) Buffer bytes = {0};
    for (int32_t token = whisper->prompt.end + 1; token < whisper->config.vocabulary; token++) {
        bpe_token_bytes(whisper->tokenizer, token, &bytes);
        if (bytes.length > 0) {
            AUTO_FREE char *text = bpe_decode(whisper->tokenizer, &token, 1);
            stock_add_departure(departures, "token %d, \"%.40s\", is text after the end token",
                                token, text);
            return;
        }
    }
}

void stock_list_departures(const Whisper *whisper, Buffer *departures)
{
    const WhisperConfig *config = &whisper->config;
    double window = (double)whisper->model.window_samples / config->sample_rate;
    if (window != WINDOW_SECONDS) {
        stock_add_departure(departures, "its window is %g s, not %d", window, WINDOW_SECONDS);
    }
    if (config->sample_rate != SAMPLE_RATE || config->fft_size != FFT_SIZE || config->hop != HOP) {
        stock_add_departure(
            departures, "sampling_rate, n_fft and hop_length are %d, %d and %d, not %d, %d and %d",
            config->sample_rate, config->fft_size, config->hop, SAMPLE_RATE, FFT_SIZE, HOP);
    }
    if (config->activation != ACTIVATION_GELU) {
        json_object *name = json_member(config->model_json, "activation_function");
        stock_add_departure(departures, "activation_function is %s, not gelu",
                            json_object_get_string(name));
    }
    check_added_words(whisper, departures);
}

/* Marks a text's token, if it is one; or with `partly` its first in any case. */
static void mark(const Whisper *whisper, const char *text, bool partly, bool *marks)
{
    AUTO(tokens_free) Tokens tokens = {0};
    Error ignored;
    if (bpe_encode(whisper->tokenizer, text, &tokens, &ignored) &&
        (tokens.count == 1 || (partly && tokens.count > 1)) &&
        tokens.items[0] < whisper->prompt.end) {
        marks[tokens.items[0]] = true;
    }
}

static void mark_symbols(const Whisper *whisper, const char *symbols, bool partly, bool *marks)
{
    AUTO_FREE char *copy = string_copy(symbols);
    char *rest;
    for (char *symbol = strtok_r(copy, " ", &rest); symbol; symbol = strtok_r(NULL, " ", &rest)) {
        AUTO_FREE char *spaced = string_format(" %s", symbol);
        mark(whisper, symbol, partly, marks);
        mark(whisper, spaced, partly, marks);
    }
}

SuppressionChange stock_compare_suppression(const Whisper *whisper)
{
    const Prompt *prompt = &whisper->prompt;
    AUTO_FREE bool *stock = allocate(whisper->config.vocabulary, sizeof *stock);
    AUTO_FREE bool *own = allocate(whisper->config.vocabulary, sizeof *own);
    mark_symbols(whisper,
                 "\" # ( ) * + / : ; < = > @ [ \\ ] ^ _ ` { | } ~ 「 」 『 』 << >> <<< >>> -- --- "
                 "-( -[ (' (\" (( )) ((( ))) [[ ]] {{ }} ♪♪ ♪♪♪",
                 false, stock);
    mark_symbols(whisper, "♩ ♪ ♫ ♬ ♭ ♮ ♯", true, stock);
    mark(whisper, " -", true, stock);
    mark(whisper, " '", true, stock);
    for (size_t i = 0; i < prompt->suppressed.count; i++) {
        own[prompt->suppressed.items[i]] = true;
    }
    SuppressionChange change = {0};
    Buffer sample = {0};
    for (int32_t token = 0; token < prompt->end; token++) {
        change.barred += own[token] && !stock[token];
        if (stock[token] && !own[token] && change.allowed++ < MOST_SHOWN) {
            AUTO_FREE char *text = bpe_decode(whisper->tokenizer, &token, 1);
            buffer_printf(&sample, " %s", string_trim(text));
        }
    }
    if (change.allowed > MOST_SHOWN) {
        buffer_printf(&sample, " and %d more", change.allowed - MOST_SHOWN);
    }
    change.sample = buffer_take(&sample);
    return change;
}
