/* What --tokenizer and --extend-vocab make of a model's vocabulary. */
#pragma once

#include "models/model.h"
#include "text/vocabulary.h"

/* All zeros is empty. */
typedef struct TrainingText {
    Corpus keeper;
    ARRAY(const char *) rows;
    Strings languages; /* the codes of the known ones that the rows name */
} TrainingText;

/* Split by split, so that no more than the texts of all the rows are held. */
bool training_text_read(const Settings *settings, TrainingText *text, Error *error);
void training_text_free(TrainingText *text);

/* Whether the settings ask for a change that is yet to be made. */
bool vocabulary_changes(const Settings *settings);
/* A new vocabulary. Only --extend-vocab reads `base`. */
Vocabulary *vocabulary_as_asked(const Vocabulary *base, const Settings *settings,
                                const TrainingText *text, Error *error);

/* Marks a layer as having an output for each token, so that a new token gets one too. */
Linear output_per_token(Linear layer);

/* Tells the model and the user that the tokens from `known` up to `size` are new. */
void model_note_growth(Model *model, int known, int size);
/* Tells the user which tensors start afresh with a vocabulary of this size. */
void model_list_fresh_tensors(const Model *model, int size);
