#include "audio/steps/step.h"

#include "base/log.h"

static bool check_range(const StepKey *key, double value, Error *error)
{
    return (value >= key->lowest && value <= key->highest) ||
           FAIL(error, "\"%s\" must be from %g to %g, not %g", key->name, key->lowest, key->highest,
                value);
}

static bool read_key(const StepType *type, const StepKey *key, json_object *mapping, void *member,
                     Error *error)
{
    json_object *value = json_member(mapping, key->name);
    if (!value) {
        /* To Python an empty flag is false, whatever its default. */
        bool empty_flag =
            key->type == KEY_BOOL && json_object_object_get_ex(mapping, key->name, NULL);
        return (!key->required && !empty_flag) || FAIL(error, "\"%s\" needs a value", key->name);
    }
    switch (key->type) {
    case KEY_INT:
        return json_get_int(mapping, key->name, member, error) &&
               check_range(key, *(int *)member, error);
    case KEY_REAL:
        return json_get_real(mapping, key->name, member, error) &&
               check_range(key, *(double *)member, error);
    case KEY_BOOL:
        return json_get_bool(mapping, key->name, member, error);
    case KEY_TEXT:
        return json_get_string(mapping, key->name, member, error);
    case KEY_ANY:
        *(json_object **)member = value;
        break;
    case KEY_UNUSED:
        notice("\"%s\" of %s has no effect: %s", key->name, type->name, key->why_unused);
        break;
    case KEY_SILENT:
        break;
    }
    return true;
}

static bool check_known(const StepType *type, const char *name, Error *error)
{
    AUTO(buffer_free) Buffer known = {0};
    buffer_append_string(&known, "type");
    for (const StepKey *key = type->keys; key->name; key++) {
        if (string_equal(key->name, name)) {
            return true;
        }
        buffer_printf(&known, ", %s", key->name);
    }
    return string_equal(name, "type") ||
           FAIL(error, "unknown key \"%s\"; the keys are %s", name, known.data);
}

bool step_read_keys(const StepType *type, json_object *mapping, void *settings, Error *error)
{
    json_object_iter entry;
    json_object_object_foreachC (mapping, entry) {
        if (!check_known(type, entry.key, error)) {
            return false;
        }
    }
    for (const StepKey *key = type->keys; key->name; key++) {
        if (!read_key(type, key, mapping, (char *)settings + key->offset, error)) {
            return false;
        }
    }
    return true;
}

bool step_needs_real(const void *settings, const StepCall *call, SignalShape *shape, Error *error)
{
    (void)settings;
    (void)call;
    return !shape->is_complex || FAIL(error, "it needs real numbers, and gets a complex spectrum");
}

bool step_needs_sound(const SignalShape *shape, Error *error)
{
    return (shape->columns == 1 && !shape->is_complex) ||
           FAIL(error, "it needs sound, and gets rows of %zu", shape->columns);
}
