/* A record is a JSON object under another name, so it gains a key whenever a command does. */
#pragma once

#include "formats/json.h"
#include "stapes.h"

static inline StapesRecord *as_record(json_object *object)
{
    return (StapesRecord *)object;
}
