/* A model's preprocessing as a list of steps, which holds any global statistics itself, so that it
 * can be saved with the model whatever has become of their files. */
#pragma once

#include "audio/preprocess.h"

enum { MADE_BINS = 80, USUAL_RATE = 16000 };

/* All zeros has no steps. */
typedef struct Steps {
    json_object *list;
    char *name;           /* for errors */
    json_object *filters; /* these two are in the list, if the features are made for the user */
    json_object *normaliser;
} Steps;

void steps_free(Steps *steps);

/* Reads the file that the arguments name, if any. `folder` holds the model, or is NULL for a new
 * one. A file that is `needed` for training must be there. */
bool steps_read(Steps *steps, const char *named, const char *folder, bool needed, Error *error);

/* The rate of the sound from which they make features; 0 if they start from features. */
int steps_sound_rate(const Steps *steps, int fallback);

bool steps_select_channel(const Steps *steps);

/* These go before all steps but those that perturb sound or pick its channel. The first puts an
 * stft there, and the second filter banks and a global CMVN that changes nothing yet. */
void steps_make_spectra(Steps *steps, int rate);
void steps_make_features(Steps *steps, int rate);
void steps_set_statistics(Steps *steps, const StoredMatrix *sums);

/* The saved steps of the folder's model, if its features were made for the user; else NULL. The
 * caller frees the path. */
char *steps_made_in(const char *folder);

/* Appends the types of the steps that augment, with commas between them. */
void steps_name_random(const Steps *steps, Buffer *names);

/* Outside training, the random steps and their files are left out. */
Preprocess *steps_prepare(const Steps *steps, bool training, Error *error);
/* Those that end with the made filter banks. */
Preprocess *steps_prepare_filters(const Steps *steps, Error *error);

/* Writes those that decoding needs, with the rest, and names the file in `arguments`. */
bool steps_save(const Steps *steps, const char *folder, json_object *arguments, Error *error);
