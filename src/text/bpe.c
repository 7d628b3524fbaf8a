#include "text/bpe.h"

#include <string.h>

#include "base/utf8.h"
#include "text/bpe_tables.h"
#include "text/unicode.h"

#define SPACE "[" PATTERN_SPACES "]"
#define SIGNS " ?[^" PATTERN_SPACES "\\p{L}\\p{N}]++"
/* White space leaves its last character to the word that follows. */
#define GAP SPACE "+(?![^" PATTERN_SPACES "])|" SPACE

static const char *const WORD_PATTERNS[] = {
    /* A contraction; or letters, digits or other signs after an optional space. */
    [CUT_GPT2] = "'(?:[stmd]|re|ve|ll)| ?\\p{L}++| ?\\p{N}++|" SIGNS "|" GAP,
    /* Here letters take any one sign before them, digits stand alone, and line ends join what they
     * follow. */
    [CUT_QWEN] = "'(?i:[stmd]|re|ve|ll)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}++|\\p{N}|" SIGNS
                 "[\\r\\n]*+|" SPACE "*[\\r\\n]|" GAP,
};

/* In a vocabulary a printable byte stands for itself. The others, which are 0x00 to 0x20, 0x7F to
 * 0xA0 and 0xAD, take the code points from U+0100 in order. */
static int32_t byte_to_point(int byte)
{
    if (byte <= 0x20) {
        return 0x100 + byte;
    }
    if (byte >= 0x7F && byte <= 0xA0) {
        return 0x121 + (byte - 0x7F);
    }
    return byte == 0xAD ? 0x143 : byte;
}

/* -1 for a code point that stands for no byte. */
static int point_to_byte(int32_t point)
{
    int byte = point;
    if (point == 0x143) {
        byte = 0xAD;
    } else if (point >= 0x121) {
        byte = 0x7F + (point - 0x121);
    } else if (point >= 0x100) {
        byte = point - 0x100;
    }
    return byte < 256 && byte_to_point(byte) == point ? byte : -1;
}

bool bpe_is_control(const char *token)
{
    return string_starts_with(token, "<|") && string_ends_with(token + 2, "|>");
}

char *bpe_normalize(const Bpe *bpe, const char *text, size_t length)
{
    AUTO_FREE char *copy = string_slice(text, length);
    return bpe->composes ? unicode_transform(copy, UTF8PROC_STABLE | UTF8PROC_COMPOSE) : TAKE(copy);
}

void bpe_prepare(Bpe *bpe)
{
    bpe->word = pattern_new(WORD_PATTERNS[bpe->cut]);
    for (int byte = 0; byte < 256; byte++) {
        AUTO(buffer_free) Buffer text = {0};
        unicode_append(&text, byte_to_point(byte));
        int32_t id = bpe_find(bpe, text.data);
        bpe->byte_ids[byte] = id >= 0 && bpe->pieces.items[id].learned ? id : -1;
    }
    for (size_t id = 0; id < bpe->pieces.count; id++) {
        const Piece *piece = &bpe->pieces.items[id];
        if (piece->added) {
            size_t *longest = &bpe->longest_added[(unsigned char)piece->text[0]];
            *longest = MAX(*longest, strlen(piece->text));
        }
    }
}

void bpe_free(Bpe *bpe)
{
    if (!bpe) {
        return;
    }
    free(bpe->pieces.items);
    free(bpe->merges.items);
    string_map_free(&bpe->ids);
    string_map_free(&bpe->ranks);
    for (int file = 0; file < KEPT_COUNT; file++) {
        buffer_free(&bpe->kept[file]);
    }
    free(bpe->post_processor);
    pattern_free(bpe->word);
    free(bpe);
}

int bpe_size(const Bpe *bpe)
{
    return (int)bpe->pieces.count;
}

int32_t bpe_find(const Bpe *bpe, const char *token)
{
    return string_map_get(&bpe->ids, token, strlen(token));
}

static const Piece *piece_of(const Bpe *bpe, int32_t id)
{
    return id >= 0 && id < bpe_size(bpe) && bpe->pieces.items[id].text ? &bpe->pieces.items[id]
                                                                       : NULL;
}

const char *bpe_added_token(const Bpe *bpe, int32_t id)
{
    const Piece *piece = piece_of(bpe, id);
    return piece && piece->added ? piece->text : NULL;
}

/* A word is a linked list of tokens, each at the place of its first byte. */
typedef struct Link {
    int32_t id; /* -1 once merged into the token before it */
    int32_t previous;
    int32_t next; /* -1 at either end */
} Link;

typedef struct Encoder {
    const Bpe *bpe;
    Tokens *tokens;
    const char *text;
    const bool *markup; /* for each byte of the text; NULL if it is not made of parts */
    int missing_byte;   /* one that the vocabulary lacks, or -1 */
    ARRAY(Link) links;
    ARRAY(uint64_t) heap; /* possible merges, least first: the rank, then the place */
} Encoder;

/* The rank of the merge of the token at `place` with the next, or -1. */
static int32_t rank_at(const Encoder *encoder, int32_t place)
{
    const Link *links = encoder->links.items;
    if (place < 0 || links[place].next < 0) {
        return -1;
    }
    int32_t pair[2] = {links[place].id, links[links[place].next].id};
    return string_map_get(&encoder->bpe->ranks, pair, sizeof pair);
}

static void offer_merge(Encoder *encoder, int32_t place)
{
    int32_t rank = rank_at(encoder, place);
    if (rank < 0) {
        return;
    }
    uint64_t entry = (uint64_t)rank << 32 | (uint32_t)place;
    array_push(&encoder->heap, entry);
    uint64_t *heap = encoder->heap.items;
    for (size_t i = encoder->heap.count - 1; i > 0 && heap[(i - 1) / 2] > entry; i = (i - 1) / 2) {
        heap[i] = heap[(i - 1) / 2];
        heap[(i - 1) / 2] = entry;
    }
}

static uint64_t take_best_merge(Encoder *encoder)
{
    uint64_t *heap = encoder->heap.items;
    uint64_t best = heap[0];
    size_t count = --encoder->heap.count;
    size_t hole = 0;
    for (size_t child = 1; child < count; child = 2 * hole + 1) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[count] <= heap[child]) {
            break;
        }
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = heap[count];
    return best;
}

static void encode_word(Encoder *encoder, const char *word, int32_t length)
{
    array_reserve(&encoder->links, (size_t)length);
    Link *links = encoder->links.items;
    for (int32_t i = 0; i < length; i++) {
        int32_t id = encoder->bpe->byte_ids[(unsigned char)word[i]];
        if (id < 0) {
            encoder->missing_byte = (unsigned char)word[i];
        }
        links[i] = (Link){id, i - 1, i + 1 < length ? i + 1 : -1};
    }
    for (int32_t i = 0; i < length; i++) {
        offer_merge(encoder, i);
    }
    while (encoder->heap.count > 0) {
        uint64_t entry = take_best_merge(encoder);
        int32_t rank = (int32_t)(entry >> 32);
        int32_t place = (int32_t)(entry & UINT32_MAX);
        if (rank_at(encoder, place) != rank) {
            continue; /* an earlier merge took one of the two */
        }
        Link *left = &links[place];
        Link *right = &links[left->next];
        left->id = encoder->bpe->merges.items[rank].result;
        left->next = right->next;
        right->id = -1;
        if (left->next >= 0) {
            links[left->next].previous = place;
        }
        offer_merge(encoder, left->previous);
        offer_merge(encoder, place);
    }
    for (int32_t i = 0; i < length; i++) {
        if (links[i].id >= 0) {
            array_push(encoder->tokens, links[i].id);
        }
    }
}

static void encode_words(Encoder *encoder, const char *start, const char *end)
{
    if (start >= end) {
        return;
    }
    AUTO(buffer_free) Buffer text = {0};
    buffer_append_string(&text, encoder->bpe->add_prefix_space && *start != ' ' ? " " : "");
    buffer_append(&text, start, (size_t)(end - start));
    Span word = {0};
    while (pattern_find(encoder->bpe->word, text.data, text.length, word.end, &word)) {
        encode_word(encoder, text.data + word.start, (int32_t)(word.end - word.start));
    }
}

/* Whether a token whose text stands at `at` is taken, in the round before normalising or after. */
static bool matches(const Encoder *encoder, const Piece *piece, const char *at, bool normalized)
{
    bool reserved = bpe_is_control(piece->text) || (encoder->markup && piece->as_added.special);
    if (!reserved) {
        return piece->as_added.normalized == normalized;
    }
    /* Only in the first round is it still known which part a byte came from. */
    return encoder->markup && !normalized &&
           !memchr(encoder->markup + (at - encoder->text), false, strlen(piece->text));
}

/* The longest added token that starts at `at`, or -1. */
static int32_t added_token_at(const Encoder *encoder, const char *at, const char *end,
                              bool normalized)
{
    const Bpe *bpe = encoder->bpe;
    size_t longest = MIN(bpe->longest_added[(unsigned char)*at], (size_t)(end - at));
    for (size_t length = longest; length > 0; length--) {
        int32_t id = string_map_get(&bpe->ids, at, length);
        const Piece *piece = piece_of(bpe, id);
        if (piece && piece->added && matches(encoder, piece, at, normalized)) {
            return id;
        }
    }
    return -1;
}

static bool is_word_character(int32_t point)
{
    return strstr("Lu Ll Lt Lm Lo Mn Mc Me Nd Nl Pc", utf8proc_category_string(point)) ||
           unicode_is_joiner(point);
}

static bool stands_alone(const char *start, const char *end, const char *from, const char *to)
{
    return !is_word_character(unicode_previous(start, &from)) &&
           (to == end || !is_word_character(unicode_peek(to)));
}

static const char *trim_end(const char *start, const char *end)
{
    for (const char *at = end; at > start && unicode_is_space(unicode_previous(start, &at));) {
        end = at;
    }
    return end;
}

static const char *trim_start(const char *start, const char *end)
{
    while (start < end && unicode_is_space(unicode_peek(start))) {
        unicode_next(&start);
    }
    return start;
}

static void encode_around_added(Encoder *encoder, const char *start, const char *end,
                                bool normalized);

/* Text in which the added tokens of one sort have already been looked for. */
static void encode_gap(Encoder *encoder, const char *start, const char *end, bool normalized)
{
    if (normalized) {
        encode_words(encoder, start, end);
    } else {
        AUTO_FREE char *text = bpe_normalize(encoder->bpe, start, (size_t)MAX(end - start, 0));
        encode_around_added(encoder, text, text + strlen(text), true);
    }
}

static void encode_around_added(Encoder *encoder, const char *start, const char *end,
                                bool normalized)
{
    const char *done = start;
    for (const char *at = start; at < end;) {
        int32_t id = added_token_at(encoder, at, end, normalized);
        if (id < 0) {
            at++;
            continue;
        }
        const Piece *piece = &encoder->bpe->pieces.items[id];
        const char *after = at + strlen(piece->text);
        if (!piece->as_added.single_word || stands_alone(start, end, at, after)) {
            encode_gap(encoder, done, piece->as_added.lstrip ? trim_end(done, at) : at, normalized);
            array_push(encoder->tokens, id);
            done = piece->as_added.rstrip ? trim_start(after, end) : after;
        }
        at = after;
    }
    encode_gap(encoder, done, end, normalized);
}

static bool encode(const Bpe *bpe, const char *text, const bool *markup, Tokens *tokens,
                   Error *error)
{
    size_t length = utf8_valid_length(text, strlen(text));
    if (text[length]) {
        return FAIL(error, "the text is not valid UTF-8 at byte %zu", length + 1);
    }
    if (length >= INT32_MAX / 4) { /* NFC can make it three times as long */
        return FAIL(error, "the text is longer than 512 MiB");
    }
    Encoder encoder = {bpe, tokens, text, markup, .missing_byte = -1};
    encode_around_added(&encoder, text, text + length, false);
    free(encoder.links.items);
    free(encoder.heap.items);
    if (encoder.missing_byte >= 0) {
        return FAIL(error, "the tokenizer has no token for the byte 0x%02X", encoder.missing_byte);
    }
    return true;
}

bool bpe_encode(const Bpe *bpe, const char *text, Tokens *tokens, Error *error)
{
    return encode(bpe, text, NULL, tokens, error);
}

bool bpe_encode_parts(const Bpe *bpe, const BpePart *parts, size_t count, Tokens *tokens,
                      Error *error)
{
    AUTO(buffer_free) Buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_append_string(&text, parts[i].text);
    }
    AUTO_FREE bool *markup = allocate(text.length, sizeof *markup);
    for (size_t i = 0, start = 0; i < count; i++) {
        size_t length = strlen(parts[i].text);
        memset(markup + start, parts[i].markup, length);
        start += length;
    }
    return text.length == 0 || encode(bpe, text.data, markup, tokens, error);
}

/* Fails, having added nothing, if the text is not written with a character for each byte. `zero`
 * stands in for that byte. */
static bool append_bytes(Buffer *bytes, const char *text, unsigned char zero)
{
    for (const char *at = text; *at;) {
        if (point_to_byte(unicode_next(&at)) < 0) {
            return false;
        }
    }
    while (*text) {
        unsigned char byte = (unsigned char)point_to_byte(unicode_next(&text));
        byte = byte ? byte : zero;
        buffer_append(bytes, &byte, 1);
    }
    return true;
}

static void append_piece(Buffer *bytes, const Piece *piece, unsigned char zero)
{
    if (!piece->learned || !append_bytes(bytes, piece->text, zero)) {
        buffer_append_string(bytes, piece->text);
    }
}

void bpe_token_bytes(const Bpe *bpe, int32_t token, Buffer *bytes)
{
    const Piece *piece = piece_of(bpe, token);
    if (piece && !piece->as_added.special && !(piece->added && bpe_is_control(piece->text))) {
        append_piece(bytes, piece, 0);
    }
}

typedef enum Shown { SHOWN_TEXT, SHOWN_UNLESS_SPECIAL, SHOWN_ALL } Shown;

static char *decode(const Bpe *bpe, const int32_t *tokens, size_t count, Shown shown)
{
    Buffer text = {0};
    AUTO(buffer_free) Buffer bytes = {0};
    for (size_t i = 0; i < count; i++) {
        const Piece *piece = piece_of(bpe, tokens[i]);
        if (!piece || (piece->as_added.special && shown != SHOWN_ALL)) {
            continue;
        }
        if (shown == SHOWN_TEXT && piece->added && bpe_is_control(piece->text)) {
            /* No character runs across a timestamp. */
            utf8_append_repaired(&text, bytes.data, bytes.length);
            buffer_free(&bytes);
        } else {
            /* A zero would end the string; 0xFF is never valid, and so becomes U+FFFD. */
            append_piece(&bytes, piece, 0xFF);
        }
    }
    utf8_append_repaired(&text, bytes.data, bytes.length);
    return buffer_take(&text);
}

char *bpe_decode(const Bpe *bpe, const int32_t *tokens, size_t count)
{
    return decode(bpe, tokens, count, SHOWN_TEXT);
}

char *bpe_decode_markup(const Bpe *bpe, const int32_t *tokens, size_t count, bool skip_special)
{
    return decode(bpe, tokens, count, skip_special ? SHOWN_UNLESS_SPECIAL : SHOWN_ALL);
}
