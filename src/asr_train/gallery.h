/* att_ws/ and ctc_prob/: what the model makes of the first validation rows, at each epoch's end. */
#pragma once

#include "formats/tensorboard.h"
#include "train/train.h"

enum { GALLERY_FOLDER_COUNT = 2 };
extern const char *const GALLERY_FOLDERS[GALLERY_FOLDER_COUNT];

/* By the flags of asr_train. `events` also gets the pictures, and may be NULL. */
bool gallery_draw(const RunView *run, json_object *arguments, EventFile *events, Error *error);

/* Gives `events` the pictures that earlier processes drew of the run's whole epochs. */
bool gallery_replay(const RunView *run, EventFile *events, Error *error);

/* The epoch in the name of one of the gallery's files; 0 for any other name. */
int64_t gallery_epoch_of(const char *name);

/* Appends what the files of a row are called: its id or its audio's stem, made safe, and unlike the
 * names before it. */
void gallery_name_row(const Utterance *row, Strings *names);
