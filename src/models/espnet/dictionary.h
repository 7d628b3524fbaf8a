/* A model's list of tokens: read, made from the training texts, saved and compared. */
#pragma once

#include "models/espnet/espnet.h"

#define UNKNOWN "<unk>"

/* Sets `tokens` and `classes`, and the arguments' char_list. A new model takes them from --dict, or
 * makes them from the training texts; any other has them in its arguments. `space` is the token
 * for white space. */
bool espnet_open_dictionary(Espnet *espnet, const Settings *settings, const char *space,
                            Error *error);
/* Writes one that was made for the user. */
bool espnet_save_dictionary(const Espnet *espnet, const char *folder, Error *error);
/* For a new model that borrows tensors over the vocabulary from the one in `folder`. Another
 * dictionary is refused if this one was made for the user, and otherwise gets a warning. */
bool espnet_compare_dictionary(const Espnet *espnet, const char *lender, const char *folder,
                               Error *error);
