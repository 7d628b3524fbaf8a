/* The small ESPnet models that tests/parity/espnet/make_network_fixtures.py describes. */
#pragma once

#include "models/rig.h"

#define ESPNET_NETWORKS FIXTURES "/espnet/networks"

/* The cases of a group, by name. The caller frees them. */
json_object *espnet_cases(const char *group);

/* `name` is GROUP/CASE. The rig expects that case. */
void rig_open_espnet(Rig *rig, const char *back_end, const char *name, const char *options);

/* Between -1 and 1, as model_peer.py draws them. The caller frees the values. */
double *named_noise(const char *name, size_t count);
