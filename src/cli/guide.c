#include "cli/guide.h"

#include <string.h>

/* In "STEPS|epoch", capitals stand for something else. */
static Strings fixed_words(const char *value)
{
    Strings words = {0};
    AUTO_FREE char *copy = string_copy(value ? value : "");
    for (char *rest = copy; rest;) {
        const char *word = strsep(&rest, "|");
        if (*word && !strpbrk(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
            strings_add(&words, word);
        }
    }
    return words;
}

static PathKind path_kind(const Option *option)
{
    if (option->type != OPTION_PATH && option->type != OPTION_PATHS &&
        option->type != OPTION_MODEL) {
        return NO_PATH;
    }
    return string_starts_with(option->value, "DIR") ? FOLDER_PATH : ANY_PATH;
}

void guide_add_option(Guide *guide, const char *group, const Option *option)
{
    const char *fallback =
        option->initial && option->type != OPTION_FLAG ? option->initial : option->otherwise;
    GuideFlag flag = {
        .group = group,
        .name = option->name,
        .value = option->value ? string_copy(option->value) : NULL,
        .text = fallback ? string_format("%s (default: %s)", option->help, fallback)
                         : string_copy(option->help),
        .choices = fixed_words(option->value),
        .path = path_kind(option),
    };
    array_push(&guide->flags, flag);
}

static char *usage_of(const CommandEntry *entry)
{
    Buffer usage = {0};
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (option->required & option->commands & entry->command) {
            buffer_printf(&usage, "--%s %s ", option->name, option->value);
        }
    }
    buffer_append_string(&usage, "[OPTIONS]");
    if (entry->operand) {
        buffer_printf(&usage, " %s%s", entry->operand, entry->many_operands ? "..." : "");
    }
    return buffer_take(&usage);
}

Guide guide_of(const CommandEntry *entry)
{
    static const Option CONFIG = {
        "config", .type = OPTION_PATH, .value = "FILE",
        .help = "A YAML file with these options as its keys, and paths relative to it. It may "
                "repeat: later files win, and flags win over files"};
    if (entry->guide) {
        return entry->guide();
    }
    Guide guide = {usage_of(entry), string_format("%s.", entry->summary)};
    const char *group = NULL;
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        group = option->group ? option->group : group;
        if (option->commands & entry->command) {
            guide_add_option(&guide, TAKE(group), option);
        }
    }
    if (entry->command == COMMAND_TRAIN) {
        guide_add_option(&guide, "Settings from files", &CONFIG);
    }
    return guide;
}

void guide_free(Guide *guide)
{
    for (size_t i = 0; i < guide->flags.count; i++) {
        free(guide->flags.items[i].value);
        free(guide->flags.items[i].text);
        strings_free(&guide->flags.items[i].choices);
    }
    free(guide->flags.items);
    free(guide->usage);
    free(guide->description);
}
