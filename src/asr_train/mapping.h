/* From ESPnet's flags to the trainer's settings. */
#pragma once

#include "settings/espnet_flags_parse.h"

/* Fills settings that are fresh from settings_init, and shares the request's arguments with them.
 * It adds to the request's notices, and settles an absent --ngpu. No file is read. */
bool map_request(EspnetRequest *request, int (*count_gpus)(void), Settings *settings, Error *error);

/* The part of that which decides how epochs are judged. */
void map_criterion(EspnetRequest *request, Regimen *regimen);
