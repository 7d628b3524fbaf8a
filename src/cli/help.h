/* --help, made from the tables of commands and options. */
#pragma once

#include <stdio.h>

#include "cli/commands.h"
#include "settings/options.h"

void help_overview(FILE *out);
void help_command(FILE *out, const CommandEntry *entry);

/* One flag, with its text wrapped beside it. `value` may be NULL. */
void help_entry(FILE *out, const char *name, const char *value, const char *text);
void help_option(FILE *out, const Option *option);

void help_asr_train(FILE *out);
/* Its flags as a Markdown table. */
void help_asr_train_table(FILE *out);
