#include "settings/copy.h"

#include "settings/options.h"

static void own_list(Strings *list)
{
    Strings borrowed = *list;
    *list = (Strings){0};
    for (size_t i = 0; i < borrowed.count; i++) {
        strings_add(list, borrowed.items[i]);
    }
}

Settings settings_copy(const Settings *settings)
{
    Settings copy = *settings;
    copy.regimen = (Regimen){0};
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        void *field = (char *)&copy + option->offset;
        char **text = field;
        switch (option->type) {
        case OPTION_PATHS:
        case OPTION_WORDS:
            own_list(field);
            break;
        case OPTION_TEXT:
        case OPTION_CHOICE:
        case OPTION_PATH:
        case OPTION_MODEL:
            *text = *text ? string_copy(*text) : NULL;
            break;
        default:
            break;
        }
    }
    return copy;
}
