/* The flags of ESPnet's asr_train.py and of its model modules. Their values are kept as model.json
 * keeps them: one JSON object, with argparse's names as its keys. */
#pragma once

#include "formats/json.h"

/* Gives each flag of the object's model module its default where the object lacks it, as ESPnet
 * does for a model.json of an older release. Fails, naming the flag, on a value of the wrong type
 * and on a model that Stapes cannot build. */
bool espnet_arguments_complete(json_object *arguments, Error *error);
