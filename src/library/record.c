#include "library/record.h"

#include <math.h>

static json_object *as_object(const StapesRecord *record)
{
    return (json_object *)record;
}

/* NULL unless it is there, with that type. */
static json_object *member(const StapesRecord *record, const char *key, json_type type)
{
    json_object *value = key ? json_member(as_object(record), key) : NULL;
    return json_object_is_type(value, type) ? value : NULL;
}

double stapes_record_number(const StapesRecord *record, const char *key)
{
    json_object *whole = member(record, key, json_type_int);
    json_object *value = whole ? whole : member(record, key, json_type_double);
    return value ? json_object_get_double(value) : NAN;
}

const char *stapes_record_text(const StapesRecord *record, const char *key)
{
    return json_object_get_string(member(record, key, json_type_string));
}

size_t stapes_record_count(const StapesRecord *record, const char *key)
{
    json_object *list = member(record, key, json_type_array);
    return list ? json_object_array_length(list) : 0;
}

const StapesRecord *stapes_record_item(const StapesRecord *record, const char *key, size_t index)
{
    json_object *list = member(record, key, json_type_array);
    return list ? as_record(json_object_array_get_idx(list, index)) : NULL;
}

const char *stapes_record_json(const StapesRecord *record)
{
    return json_object_to_json_string_ext(as_object(record), JSON_C_TO_STRING_NOSLASHESCAPE);
}

void stapes_record_free(StapesRecord *record)
{
    json_object_put(as_object(record));
}
