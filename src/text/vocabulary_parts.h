/* What the files that implement vocabulary.h share. */
#pragma once

#include "text/piece_model.h"
#include "text/segmenter.h"
#include "text/vocabulary.h"

struct Vocabulary {
    PieceModel model;     /* a list of characters has only its pieces */
    Segmenter *segmenter; /* NULL for such a list */
    Buffer file;          /* tokenizer.model, byte for byte */
};

Vocabulary *vocabulary_of_model(const PieceModel *model, Error *error);

/* Appends a character as a normal piece, unless it is there. It gets the lowest score in use, which
 * changes the way that no other text is cut. */
void piece_model_add_character(PieceModel *model, int32_t point);
