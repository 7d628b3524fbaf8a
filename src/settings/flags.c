#include "settings/flags.h"

#include "settings/config.h"

bool flag_find(Command command, const char *name, Flag *flag, Error *error)
{
    bool is_config = command == COMMAND_TRAIN && string_equal(name, "config");
    flag->option = is_config ? NULL : option_find(command, name, error);
    return is_config || flag->option;
}

bool flags_apply(Settings *settings, const Flag *flags, size_t count, Error *error)
{
    for (const Flag *flag = flags; flag < flags + count; flag++) {
        if (!flag->option && !config_read(settings, flag->value, error)) {
            return false;
        }
    }
    for (const Flag *flag = flags; flag < flags + count; flag++) {
        if (flag->option && !option_set(settings, flag->option, flag->value, SOURCE_FLAG, error)) {
            return false;
        }
    }
    return true;
}
