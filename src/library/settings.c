#include "library/settings.h"

#include "settings/flags.h"

struct StapesSettings {
    Strings names;
    Strings values;
    Audience audience;
};

StapesSettings *stapes_settings_new(void)
{
    return allocate(1, sizeof(StapesSettings));
}

/* A NULL becomes "", which is refused when the settings are used. */
void stapes_settings_add(StapesSettings *settings, const char *name, const char *value)
{
    strings_add(&settings->names, name ? name : "");
    strings_add(&settings->values, value ? value : "");
}

void stapes_settings_on_notice(StapesSettings *settings, StapesNotice *receive, void *context)
{
    settings->audience = (Audience){receive, context};
}

void stapes_settings_free(StapesSettings *settings)
{
    if (settings) {
        strings_free(&settings->names);
        strings_free(&settings->values);
        free(settings);
    }
}

Audience audience_of(const StapesSettings *given, Audience otherwise)
{
    return given && given->audience.notice ? given->audience : otherwise;
}

static bool suits(const Option *option, Purpose purpose, Error *error)
{
    if (purpose.only && !word_is_among(option->name, purpose.only)) {
        AUTO_FREE char *names = choices_text(purpose.only);
        return FAIL_USAGE(error, "%s takes no setting \"%s\", only %s", purpose.function,
                          option->name, names);
    }
    return !purpose.except || !word_is_among(option->name, purpose.except) ||
           FAIL_USAGE(error, "%s takes no setting \"%s\", which only the command has",
                      purpose.function, option->name);
}

bool settings_from_caller(Settings *settings, const StapesSettings *given, Purpose purpose,
                          Error *error)
{
    settings_init(settings, purpose.command);
    size_t count = given ? given->names.count : 0;
    AUTO_FREE Flag *flags = allocate(count, sizeof *flags);
    for (size_t i = 0; i < count; i++) {
        if (!flag_find(purpose.command, given->names.items[i], &flags[i], error) ||
            (flags[i].option && !suits(flags[i].option, purpose, error))) {
            return false;
        }
        flags[i].value = given->values.items[i];
    }
    return flags_apply(settings, flags, count, error);
}
