/* asr_train's --help and its reference table. */
#include "cli/help.h"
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

static void print_flag(FILE *out, const EspnetFlag *flag)
{
    AUTO(buffer_free) Buffer text = {0};
    append_meaning(&text, flag);
    if (flag->standing != STANDING_WORKS) {
        buffer_append_string(&text, ". ");
        append_standing(&text, flag);
    }
    if (has_default(flag)) {
        buffer_printf(&text, " (default: %s)", flag->initial);
    }
    AUTO_FREE char *optional = flag->optional ? string_format("[%s]", value_name(flag)) : NULL;
    help_entry(out, flag->name, optional ? optional : value_name(flag), text.data);
}

void help_asr_train(FILE *out)
{
    fputs("Usage: stapes asr_train --train-json DATA --valid-json DATA --outdir DIR [FLAGS]\n\n"
          "Train as ESPnet's asr_train.py does, with its flags and files. Paths are relative to "
          "the working\ndirectory, in a --config file too.\n",
          out);
    EACH_ESPNET_FLAG (flag) {
        if (flag->group) {
            fprintf(out, "\n%s:\n", flag->group);
        }
        print_flag(out, flag);
    }
    fputs("\nStapes's own, which are never abbreviated:\n", out);
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (word_is_among(option->name, ESPNET_OWN_OPTIONS)) {
            Option shown = *option;
            if (word_is_among(option->name, "device|devices|precision")) {
                shown.initial = NULL;
                shown.otherwise = "by --ngpu and --train-dtype";
            }
            help_option(out, &shown);
        }
    }
    help_entry(out, "dry-run", NULL, "Print the flags' values as JSON, and do not train");
    help_entry(out, "help-table", NULL, "Print ESPnet's flags as a Markdown table");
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

void help_asr_train_table(FILE *out)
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
