/* ESPnet's first-generation recognisers: RNN, Transformer and Conformer. */
#pragma once

#include "models/model.h"
#include "nn/pictures.h"

extern const Family ESPNET_FAMILY;

/* The rest is for the output folder of `stapes asr_train`. */

/* What `save` names the weights, beside model.json. */
#define ESPNET_WEIGHTS "model.pt"

/* The folder's model.json: a list of three, whose last is the object of the arguments. */
json_object *espnet_read_description(const char *folder, Error *error);
/* Writes model.json into the folder, and whatever else the model needs but for its weights. */
bool espnet_save_description(const Model *model, const char *folder, Error *error);

/* Of each class. The model owns them. */
const Strings *espnet_token_names(const Model *model);

/* Appends the weights of each attention while the model is taught the example's labels, and the
 * CTC head's probabilities, as one panel. Either list may be NULL. */
bool espnet_draw(const Model *model, Graph *g, const Example *example, Pictures *attention,
                 Pictures *ctc, Error *error);
