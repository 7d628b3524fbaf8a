#include "cli/commands.h"

#include "base/path.h"
#include "cli/guide_asr_train.h"
#include "settings/options.h"

const CommandEntry COMMANDS[] = {
    {"train", COMMAND_TRAIN, command_train, .summary = "Fine-tune a model, or resume doing so"},
    {"eval", COMMAND_EVAL, command_eval, .summary = "Measure a model's error rates on a corpus"},
    {"transcribe", COMMAND_TRANSCRIBE, command_transcribe, "AUDIO", true,
     "Turn audio files of any length into text"},
    {"check", COMMAND_CHECK, command_check, "DATA", true,
     "Find all that is wrong with a corpus, and what its sets share"},
    {"tokenizer", COMMAND_TOKENIZER, command_tokenizer,
     .summary = "Train a SentencePiece tokenizer on the texts of a corpus"},
    {"export", COMMAND_EXPORT, command_export,
     .summary = "Write a model, or the mean of a run's best, for the program that will use it"},
    {"info", COMMAND_INFO, command_info, "MODEL", false, "Describe a model"},
    {"selftest", COMMAND_SELFTEST, command_selftest,
     .summary = "Check this machine's kernels against the reference"},
    {"asr_train", COMMAND_TRAIN, command_asr_train,
     .summary = "Train as ESPnet's asr_train.py does, with its flags and files",
     .program = "asr_train.py", .guide = guide_asr_train},
};

const size_t COMMAND_COUNT = COUNT_OF(COMMANDS);

const CommandEntry *command_of_program(const char *path)
{
    for (size_t i = 0; i < COMMAND_COUNT; i++) {
        if (string_equal(COMMANDS[i].program, path_name(path))) {
            return &COMMANDS[i];
        }
    }
    return NULL;
}

const CommandEntry *command_find(const char *name, Error *error)
{
    const char *names[COUNT_OF(COMMANDS)];
    for (size_t i = 0; i < COMMAND_COUNT; i++) {
        if (string_equal(COMMANDS[i].name, name)) {
            return &COMMANDS[i];
        }
        names[i] = COMMANDS[i].name;
    }
    const char *nearest = nearest_word(name, names, COMMAND_COUNT);
    if (nearest) {
        error_set_usage(error, "unknown command \"%s\"; did you mean %s?", name, nearest);
    } else {
        error_set_usage(error, "unknown command \"%s\"; stapes --help lists them", name);
    }
    return NULL;
}
