/* asr_train's command line and YAML files, read as ESPnet's configargparse reads them. */
#pragma once

#include "settings/espnet_flags_table.h"

typedef struct EspnetRequest {
    json_object *arguments; /* every flag of the module, as model.json has them */
    EspnetModule module;
    Strings given;    /* the names of those that a file or the command line has set */
    json_object *own; /* from the name of each of Stapes's own options to a list of its texts */
    bool dry_run;
    Strings notices; /* kept until it is known which process speaks for the run */
} EspnetRequest;

/* Fills an empty request, which must be freed even after a failure. */
bool espnet_request_parse(EspnetRequest *request, const Strings *words, Error *error);
void espnet_request_free(EspnetRequest *request);

/* A document for --config that asks for the same from any working directory. */
json_object *espnet_request_document(const EspnetRequest *request);
