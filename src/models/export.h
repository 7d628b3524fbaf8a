/* Writing a model for the program that will use it. */
#pragma once

#include "models/model.h"

typedef struct ExportFormat {
    const char *name;   /* one of --to's choices in the option table */
    const char *file;   /* the one file that it writes, where that may be all of the export */
    const char *ending; /* of an --out that asks for that; NULL if any does */
    bool takes_dtype;
    /* Into an empty folder, with the weights from the parameters' `supply`. NULL for the family's
     * own saving. */
    bool (*write)(const Model *model, const Settings *settings, const char *folder, Error *error);
    /* Optional. Tells what the runtime must be asked for, since it does not read it. */
    void (*advise)(const Model *model);
} ExportFormat;

/* Refuses an --out that holds anything already, and options that --to has no use for. */
bool export_check(const Settings *settings, Error *error);

/* Writes the mean of some open models of one architecture to --out, whole or not at all. All but
 * the parameters comes from the first. None is loaded: memory holds a few tensors at a time.
 * `record` goes into a folder as its MODEL_RECORD, and may be NULL. */
bool export_models(Model *const *models, size_t count, json_object *record,
                   const Settings *settings, Error *error);
