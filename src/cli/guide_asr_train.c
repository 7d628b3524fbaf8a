#include "cli/guide_asr_train.h"

#include <string.h>

#include "settings/espnet_idle.h"

static const char *value_name(const EspnetFlag *flag)
{
    static const char *const NAMES[] = {
        [FLAG_BARE] = NULL,      [FLAG_TRUTH] = "true|false",   [FLAG_INTEGER] = "N",
        [FLAG_REAL] = "X",       [FLAG_TEXT] = "TEXT",          [FLAG_PATH] = "PATH",
        [FLAG_LIST] = "A,B,...", [FLAG_INTEGERS] = "[N,N,...]",
    };
    return NAMES[flag->type];
}

static void append_meaning(Buffer *text, const EspnetFlag *flag)
{
    buffer_append_string(text, flag->help);
    if (flag->choices) {
        buffer_append_string(text, ". It takes ");
        append_words(text, flag->choices, "", "or");
    }
    if (flag->per_encoder) {
        buffer_append_string(text, ". Repeat it for each of several encoders");
    }
    if (flag->alias) {
        buffer_printf(text, ". Also --%s", flag->alias);
    }
    if (flag->letter) {
        buffer_printf(text, "%s -%c", flag->alias ? " or" : ". Also", flag->letter);
    }
}

static void append_standing(Buffer *text, const EspnetFlag *flag)
{
    if (flag->standing == STANDING_WORKS) {
        buffer_append_string(text, "Works");
        return;
    }
    bool refused = flag->standing == STANDING_REFUSED;
    buffer_append_string(text, refused ? "Refused " : "Notice ");
    if (flag->when) {
        buffer_append_string(text, "for ");
        append_words(text, flag->when, "", "or");
    } else {
        buffer_append_string(text, "for all but the default");
    }
    buffer_printf(text, ": %s%s", refused ? "" : "it ", flag->why);
}

static bool has_default(const EspnetFlag *flag)
{
    return flag->initial && flag->initial[0] && flag->type != FLAG_BARE;
}

static char *text_of(const EspnetFlag *flag)
{
    Buffer text = {0};
    append_meaning(&text, flag);
    if (flag->standing != STANDING_WORKS) {
        buffer_append_string(&text, ". ");
        append_standing(&text, flag);
    }
    if (has_default(flag)) {
        buffer_printf(&text, " (default: %s)", flag->initial);
    }
    return buffer_take(&text);
}

static Strings accepted_choices(const EspnetFlag *flag)
{
    Strings words = {0};
    const char *choices = flag->type == FLAG_TRUTH ? value_name(flag) : flag->choices;
    AUTO_FREE char *copy = choices ? string_copy(choices) : NULL;
    for (char *rest = copy; rest;) {
        const char *word = strsep(&rest, "|");
        if (flag->standing != STANDING_REFUSED || !flag->when || !word_is_among(word, flag->when)) {
            strings_add(&words, word);
        }
    }
    return words;
}

static GuideFlag guide_flag(const EspnetFlag *flag)
{
    const char *value = value_name(flag);
    return (GuideFlag){
        .group = flag->group,
        .name = flag->name,
        .value = value ? string_format(flag->optional ? "[%s]" : "%s", value) : NULL,
        .text = text_of(flag),
        .choices = accepted_choices(flag),
        .path = flag->type == FLAG_PATH ? ANY_PATH : NO_PATH,
    };
}

static void add_own_options(Guide *guide)
{
    static const Option DRY_RUN = {"dry-run",
                                   .help = "Print the flags' values as JSON, and do not train"};
    static const Option TABLE = {"help-table", .help = "Print ESPnet's flags as a Markdown table"};
    const char *group = "Stapes's own, which are never abbreviated";
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        Option shown = *option;
        if (word_is_among(option->name, "device|devices|precision")) {
            shown.initial = NULL;
            shown.otherwise = "by --ngpu and --train-dtype";
        }
        if (word_is_among(option->name, ESPNET_OWN_OPTIONS)) {
            guide_add_option(guide, TAKE(group), &shown);
        }
    }
    guide_add_option(guide, NULL, &DRY_RUN);
    guide_add_option(guide, NULL, &TABLE);
}

Guide guide_asr_train(void)
{
    Guide guide = {
        string_copy("--train-json DATA --valid-json DATA --outdir DIR [FLAGS]"),
        string_copy("Train as ESPnet's asr_train.py does, with its flags and files. Paths are "
                    "relative to the working\ndirectory, in a --config file too."),
    };
    EACH_ESPNET_FLAG (flag) {
        array_push(&guide.flags, guide_flag(flag));
    }
    add_own_options(&guide);
    return guide;
}

static void print_idle_rules(FILE *out)
{
    fputs("\n| These have no effect | In | When |\n|---|---|---|\n", out);
    for (const IdleRule *rule = IDLE_RULES; rule < IDLE_RULES + IDLE_RULE_COUNT; rule++) {
        AUTO(buffer_free) Buffer flags = {0};
        append_words(&flags, rule->flags, "--", "and");
        AUTO_FREE char *modules = espnet_module_list(rule->modules);
        AUTO_FREE char *condition = idle_rule_condition(rule);
        fprintf(out, "| %s | %s | %s |\n", flags.data, *modules ? modules : "any module",
                *condition ? condition : "always");
    }
}

void guide_asr_train_tables(FILE *out)
{
    static const char *const ON_CHANGE[] = {[CHANGE_ANNOUNCED] = "announced",
                                            [CHANGE_REFUSED] = "refused",
                                            [CHANGE_BY_CONTENT] = "by content",
                                            [CHANGE_FREE] = "free"};
    fputs("| Flag | Default | Meaning | Standing | Change |\n|---|---|---|---|---|\n", out);
    EACH_ESPNET_FLAG (flag) {
        if (flag->group) {
            fprintf(out, "| **%s** | | | | |\n", flag->group);
        }
        AUTO(buffer_free) Buffer cells = {0};
        if (has_default(flag)) {
            buffer_printf(&cells, "`%s`", flag->initial);
        }
        buffer_append_string(&cells, " | ");
        append_meaning(&cells, flag);
        buffer_append_string(&cells, " | ");
        append_standing(&cells, flag);
        fprintf(out, "| `--%s` | %s | %s |\n", flag->name, cells.data, ON_CHANGE[flag->on_change]);
    }
    print_idle_rules(out);
}
