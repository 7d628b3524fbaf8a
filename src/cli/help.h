/* --help. */
#pragma once

#include <stdio.h>

#include "cli/commands.h"

void help_overview(FILE *out);
void help_command(FILE *out, const CommandEntry *entry);
