#include "text/bpe_watch.h"

#include <string.h>

#include "text/bpe_tables.h"
#include "text/unicode.h"

/* A learned piece has a character for each byte, which is also the text of that byte's token. */
static Buffer bytes_of(const Bpe *bpe, const Piece *piece)
{
    Buffer bytes = {0};
    for (const char *at = piece->text; *at;) {
        int32_t id = bpe_find(bpe, unicode_character(unicode_next(&at)).text);
        for (int byte = 0; id >= 0 && byte < 256; byte++) {
            if (bpe->byte_ids[byte] == id) {
                buffer_append(&bytes, &(unsigned char){byte}, 1);
            }
        }
    }
    return bytes;
}

/* Takes the bytes over. */
static void watch_bytes(BpeWatch *watch, int32_t id, Buffer bytes)
{
    if (bytes.length == 0) {
        buffer_free(&bytes);
        return;
    }
    unsigned char last = bytes.data[bytes.length - 1];
    array_push(&watch->by_last_byte[last], (WatchedToken){id, bytes});
}

static void watch_token(BpeWatch *watch, int32_t id)
{
    const Bpe *bpe = watch->bpe;
    const Piece *piece = id < bpe_size(bpe) ? &bpe->pieces.items[id] : NULL;
    if (piece && piece->learned) {
        watch_bytes(watch, id, bytes_of(bpe, piece));
    }
    if (piece && piece->added && !bpe_is_control(piece->text)) {
        Buffer bytes = {0};
        buffer_append_string(&bytes, piece->text);
        watch_bytes(watch, id, bytes);
    }
}

void bpe_watch_start(BpeWatch *watch, const Bpe *bpe, const Tokens *wanted, int32_t limit)
{
    watch->bpe = bpe;
    for (size_t i = 0; i < wanted->count; i++) {
        watch_token(watch, wanted->items[i]);
    }
    for (int32_t id = limit; id < bpe_size(bpe); id++) {
        watch_token(watch, id);
    }
    for (int byte = 0; byte < 256; byte++) {
        if (bpe->byte_ids[byte] < 0) {
            Buffer bytes = {0};
            buffer_append(&bytes, &(unsigned char){byte}, 1);
            watch_bytes(watch, -1, bytes);
        }
    }
}

void bpe_watch_free(BpeWatch *watch)
{
    for (int byte = 0; byte < 256; byte++) {
        for (size_t i = 0; i < watch->by_last_byte[byte].count; i++) {
            buffer_free(&watch->by_last_byte[byte].items[i].bytes);
        }
        free(watch->by_last_byte[byte].items);
    }
    *watch = (BpeWatch){0};
}

void bpe_watch_forget(BpeWatch *watch, int32_t id)
{
    for (int byte = 0; byte < 256; byte++) {
        WatchedToken *tokens = watch->by_last_byte[byte].items;
        size_t *count = &watch->by_last_byte[byte].count;
        for (size_t i = *count; i > 0; i--) {
            if (tokens[i - 1].id == id) {
                buffer_free(&tokens[i - 1].bytes);
                tokens[i - 1] = tokens[--*count];
            }
        }
    }
}

bool bpe_watch_clears(const BpeWatch *watch, const char *text, size_t most)
{
    /* Each token takes at least a byte, unless the tokenizer changes the text first. */
    size_t length = strlen(text);
    if (length > most || watch->bpe->add_prefix_space || watch->bpe->composes) {
        return false;
    }
    for (size_t end = 1; end <= length; end++) {
        unsigned char last = text[end - 1];
        for (size_t i = 0; i < watch->by_last_byte[last].count; i++) {
            const Buffer *bytes = &watch->by_last_byte[last].items[i].bytes;
            if (bytes->length <= end &&
                memcmp(text + end - bytes->length, bytes->data, bytes->length) == 0) {
                return false;
            }
        }
    }
    return true;
}
