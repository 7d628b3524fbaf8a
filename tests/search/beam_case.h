/* Searches as tests/parity/espnet/search_peer.py describes them in JSON. */
#pragma once

#include "formats/json.h"
#include "search/beam.h"

BeamRules case_rules(json_object *rules);

/* A list of numbers, which the caller frees. */
float *case_floats(json_object *list);
