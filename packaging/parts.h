/* The parts of the man page and of the completion scripts that come from the program's tables. */
#pragma once

#include "base/strings.h"

typedef void Part(Buffer *out);

Part man_title;
Part man_synopsis;
Part man_commands;
Part man_options;

Part bash_tables;
Part fish_tables;
Part zsh_tables;

/* Appends the text, with each character that has an entry in `escapes` replaced by that. */
typedef const char *const Escapes[256];
void append_escaped(Buffer *out, const char *text, Escapes escapes);
