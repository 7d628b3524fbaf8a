/* The commands. Each keeps standard output for its results alone. */
#pragma once

#include <stdio.h>

#include "settings/settings.h"

typedef enum ExitStatus {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_STOPPED = 75, /* saved, and the same command goes on */
} ExitStatus;

/* Fills the error when it returns EXIT_FAILED. */
typedef ExitStatus CommandFunction(Settings *settings, const Strings *operands, Error *error);

typedef struct Guide Guide;

typedef struct CommandEntry {
    const char *name;
    Command command;
    CommandFunction *run;
    const char *operand; /* what it takes besides options, or NULL */
    bool many_operands;
    const char *summary;

    /* For a command that stands in for another program, and so reads its words itself. It gets
     * them as its operands. */
    const char *program; /* called by this name, Stapes runs it */
    Guide (*guide)(void);
} CommandEntry;

extern const CommandEntry COMMANDS[];
extern const size_t COMMAND_COUNT;

/* An unknown name is a usage error that suggests the nearest. */
const CommandEntry *command_find(const char *name, Error *error);

/* The command that a program of this path stands for, or NULL. */
const CommandEntry *command_of_program(const char *path);

CommandFunction command_train;
CommandFunction command_asr_train;
CommandFunction command_eval;
CommandFunction command_transcribe;
CommandFunction command_check;
CommandFunction command_tokenizer;
CommandFunction command_export;
CommandFunction command_info;
CommandFunction command_selftest;
