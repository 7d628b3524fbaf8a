#include "text/piece_model.h"

#include <math.h>
#include <string.h>

#include "base/utf8.h"
#include "formats/protobuf.h"
#include "text/rewrites.h"

enum { LONGEST_PIECE = 8000 }; /* bytes; the library recurses once for each */

/* Field numbers, from sentencepiece_model.proto. */
enum { MODEL_PIECE = 1, MODEL_TRAINER, MODEL_NORMALIZER, MODEL_SELF_TEST, MODEL_DENORMALIZER };
enum { PIECE_TEXT = 1, PIECE_SCORE, PIECE_KIND };
enum { TRAINER_ALGORITHM = 3, TRAINER_SIZE };
enum { NORMALIZER_REWRITES = 2, NORMALIZER_MARKS_START, NORMALIZER_TRIMS };

static bool read_piece(PieceModel *model, WireBytes message)
{
    WireBytes text = {0};
    float score = 0;
    uint64_t kind = PIECE_NORMAL;
    for (WireField field; protobuf_take_field(&message, &field);) {
        if (field.tag == PROTOBUF_TAG(PIECE_TEXT, WIRE_BYTES)) {
            text = field.bytes;
        } else if (field.tag == PROTOBUF_TAG(PIECE_SCORE, WIRE_32_BITS)) {
            memcpy(&score, field.bytes.data, sizeof score);
        } else if (field.tag == PROTOBUF_TAG(PIECE_KIND, WIRE_NUMBER)) {
            kind = field.number;
        }
    }
    if (message.length || !text.length || text.length > LONGEST_PIECE ||
        memchr(text.data, 0, text.length) || !utf8_valid(text.data, text.length) ||
        !isfinite(score) || kind < PIECE_NORMAL || kind > PIECE_BYTE) {
        return false;
    }
    AUTO_FREE char *copy = string_slice(text.data, text.length);
    piece_model_add(model, (Piece){copy, score, (PieceKind)kind});
    return true;
}

static bool read_trainer(PieceModel *model, WireBytes message)
{
    for (WireField field; protobuf_take_field(&message, &field);) {
        if (field.tag == PROTOBUF_TAG(TRAINER_ALGORITHM, WIRE_NUMBER)) {
            if (field.number < ALGORITHM_UNIGRAM || field.number > ALGORITHM_CHAR) {
                return false;
            }
            model->algorithm = (Algorithm)field.number;
        } else if (field.tag != PROTOBUF_TAG(TRAINER_SIZE, WIRE_NUMBER)) {
            buffer_append(&model->trainer, field.whole.data, field.whole.length);
        }
    }
    return !message.length;
}

static bool read_normalizer(WireBytes message, Buffer *rewrites, Buffer *others)
{
    for (WireField field; protobuf_take_field(&message, &field);) {
        if (field.tag == PROTOBUF_TAG(NORMALIZER_REWRITES, WIRE_BYTES)) {
            buffer_free(rewrites);
            buffer_append(rewrites, field.bytes.data, field.bytes.length);
        } else {
            buffer_append(others, field.whole.data, field.whole.length);
        }
    }
    return !message.length && rewrites_valid(rewrites);
}

static bool denormalizer_valid(WireBytes message)
{
    AUTO(buffer_free) Buffer rewrites = {0};
    AUTO(buffer_free) Buffer others = {0};
    return read_normalizer(message, &rewrites, &others);
}

static bool read_part(PieceModel *model, const WireField *field, Error *error)
{
    switch (field->tag) {
    case PROTOBUF_TAG(MODEL_PIECE, WIRE_BYTES):
        return read_piece(model, field->bytes) ||
               FAIL(error, "piece %zu is damaged", model->pieces.count);
    case PROTOBUF_TAG(MODEL_TRAINER, WIRE_BYTES):
        return read_trainer(model, field->bytes) || FAIL(error, "its settings are damaged");
    case PROTOBUF_TAG(MODEL_NORMALIZER, WIRE_BYTES):
        return read_normalizer(field->bytes, &model->rewrites, &model->normalizer) ||
               FAIL(error, "its normaliser is damaged");
    case PROTOBUF_TAG(MODEL_SELF_TEST, WIRE_BYTES):
        return true;
    default:
        buffer_append(&model->rest, field->whole.data, field->whole.length);
        return field->tag != PROTOBUF_TAG(MODEL_DENORMALIZER, WIRE_BYTES) ||
               denormalizer_valid(field->bytes) || FAIL(error, "its denormaliser is damaged");
    }
}

bool piece_model_read(PieceModel *model, const void *bytes, size_t size, Error *error)
{
    model->algorithm = ALGORITHM_UNIGRAM;
    WireBytes message = {bytes, size};
    for (WireField field; protobuf_take_field(&message, &field);) {
        if (!read_part(model, &field, error)) {
            return false;
        }
    }
    /* The normaliser comes last, so a file that ends between two pieces lacks it. */
    return (!message.length && model->pieces.count && model->normalizer.length) ||
           FAIL(error, "it is cut short, or another kind of file");
}

static void write_piece(const Piece *piece, Buffer *bytes)
{
    AUTO(buffer_free) Buffer message = {0};
    protobuf_put_bytes(&message, PIECE_TEXT, piece->text, strlen(piece->text));
    protobuf_put_float(&message, PIECE_SCORE, piece->score);
    if (piece->kind != PIECE_NORMAL) {
        protobuf_put_number(&message, PIECE_KIND, piece->kind);
    }
    protobuf_put_bytes(bytes, MODEL_PIECE, message.data, message.length);
}

void piece_model_write(const PieceModel *model, Buffer *bytes)
{
    for (size_t i = 0; i < model->pieces.count; i++) {
        write_piece(&model->pieces.items[i], bytes);
    }
    AUTO(buffer_free) Buffer trainer = {0};
    protobuf_put_number(&trainer, TRAINER_ALGORITHM, model->algorithm);
    protobuf_put_number(&trainer, TRAINER_SIZE, model->pieces.count);
    buffer_append(&trainer, model->trainer.data, model->trainer.length);
    protobuf_put_bytes(bytes, MODEL_TRAINER, trainer.data, trainer.length);

    AUTO(buffer_free) Buffer normalizer = {0};
    buffer_append(&normalizer, model->normalizer.data, model->normalizer.length);
    protobuf_put_bytes(&normalizer, NORMALIZER_REWRITES, model->rewrites.data,
                       model->rewrites.length);
    protobuf_put_bytes(bytes, MODEL_NORMALIZER, normalizer.data, normalizer.length);
    buffer_append(bytes, model->rest.data, model->rest.length);
}

void piece_model_write_bare(const PieceModel *model, Buffer *bytes)
{
    /* A message that comes again is merged into the first. */
    AUTO(buffer_free) Buffer normalizer = {0};
    protobuf_put_bytes(&normalizer, NORMALIZER_REWRITES, "", 0);
    protobuf_put_number(&normalizer, NORMALIZER_MARKS_START, false);
    protobuf_put_number(&normalizer, NORMALIZER_TRIMS, false);
    piece_model_write(model, bytes);
    protobuf_put_bytes(bytes, MODEL_NORMALIZER, normalizer.data, normalizer.length);
}

void piece_model_free(PieceModel *model)
{
    free(model->pieces.items);
    string_map_free(&model->tokens);
    buffer_free(&model->rewrites);
    buffer_free(&model->trainer);
    buffer_free(&model->normalizer);
    buffer_free(&model->rest);
    *model = (PieceModel){0};
}

void piece_model_add(PieceModel *model, Piece piece)
{
    piece.text = string_map_set(&model->tokens, piece.text, strlen(piece.text),
                                (int32_t)model->pieces.count);
    array_push(&model->pieces, piece);
}

int32_t piece_model_find(const PieceModel *model, const char *text)
{
    return string_map_get(&model->tokens, text, strlen(text));
}
