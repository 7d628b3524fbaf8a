#include "models/whisper/segments.h"

#include "models/whisper/decode.h"
#include "text/languages.h"

static bool is_timestamp(const Whisper *whisper, int32_t token)
{
    return token >= first_timestamp(whisper);
}

static size_t sample_at(const Whisper *whisper, int32_t timestamp, size_t samples)
{
    return MIN((size_t)(timestamp - first_timestamp(whisper)) * 2 * whisper->config.hop, samples);
}

WindowSegments segments_find(const Whisper *whisper, const BeamHypothesis *hypothesis,
                             size_t samples)
{
    const int32_t *tokens = hypothesis->tokens.items;
    size_t count = hypothesis->tokens.count;
    WindowSegments found = {0};
    for (size_t i = 1; i < count; i++) {
        if (is_timestamp(whisper, tokens[i]) && !is_timestamp(whisper, tokens[i - 1])) {
            const int32_t *first = tokens + found.tokens;
            size_t start =
                is_timestamp(whisper, *first) ? sample_at(whisper, *first, samples) : found.samples;
            found.samples = sample_at(whisper, tokens[i], samples);
            array_push(&found.whole,
                       (TimedTokens){start, found.samples, first, i + 1 - found.tokens});
            found.tokens = i + 1;
        }
    }
    /* A lone last timestamp says that the rest is silence. After a pair, speech goes on. */
    bool speech_goes_on = found.tokens > 0 && (found.tokens < count || !hypothesis->ended);
    found.samples = speech_goes_on ? found.samples : samples;
    if (found.tokens == 0 && count > 0) { /* no segment was closed, so the text fills the window */
        array_push(&found.whole, (TimedTokens){0, samples, tokens, count});
        found.tokens = count;
        found.cut = !hypothesis->ended;
    }
    return found;
}

void segments_free(WindowSegments *segments)
{
    free(segments->whole.items);
}

char *segments_text(const Whisper *whisper, const char *language, const int32_t *tokens,
                    size_t count)
{
    bool spaced = !language || whisper->prompt.task == whisper->prompt.translate ||
                  language_has_spaces(language);
    Buffer all = {0};
    for (size_t first = 0, end = 0; first < count; first = ++end) {
        while (end < count && !is_timestamp(whisper, tokens[end])) {
            end++;
        }
        AUTO_FREE char *text = bpe_decode(whisper->tokenizer, tokens + first, end - first);
        /* A model that was fine-tuned on bare clips begins a segment without a space. */
        buffer_printf(&all, "%s%s", spaced && text[0] && text[0] != ' ' ? " " : "", text);
    }
    return buffer_take(&all);
}
