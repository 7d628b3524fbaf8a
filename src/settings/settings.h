/* The value of every option, for every command. options.c describes each one. */
#pragma once

#include "base/strings.h"
#include "data/corpus.h"
#include "settings/regimen.h"

typedef enum Command {
    COMMAND_TRAIN = 1,
    COMMAND_EVAL = 2,
    COMMAND_TRANSCRIBE = 4,
    COMMAND_INFO = 8,
    COMMAND_SELFTEST = 16,
    COMMAND_TOKENIZER = 32,
    COMMAND_CHECK = 64,
    COMMAND_EXPORT = 128,
} Command;

/* Where a value came from. A later source wins. */
typedef enum Source { SOURCE_NONE, SOURCE_DEFAULT, SOURCE_FILE, SOURCE_FLAG } Source;

enum { EVERY_EPOCH = -1, MAX_OPTIONS = 160 };

/* An option without a value is 0, NULL or empty. */
typedef struct Settings {
    Command command;
    Source sources[MAX_OPTIONS];
    bool resuming;       /* the model comes from a checkpoint, with any new vocabulary in place */
    bool only_checksum;  /* the model is opened for nothing else, so it needs no vocabulary */
    const char *weights; /* while a model is opened: a file in place of its own, or NULL */
    Regimen regimen;

    char *base;
    char *model;
    char *architecture;
    char *exp;
    char *name;

    Strings train;
    Strings val;
    Strings data;
    CorpusOptions reading;
    int64_t data_splits;
    double maxdur;
    double mindur;
    double max_bad_share;
    char *language;
    Strings borrow_language;
    char *task;
    Strings hotwords;
    bool itn;
    bool context_header;
    int64_t workers;
    bool no_shuffle;
    bool augment;
    bool speed_perturb;
    bool trim_silence;

    bool pack;
    int64_t batch_size;
    double bd;
    int64_t max_batch_size;
    double quadratic_duration;
    int64_t buckets;
    int64_t accum;
    double memory; /* GiB */

    char *opt;
    double lr;
    double min_lr;
    double betas[2];
    double eps;
    double weight_decay;
    double clip;
    char *clip_norm;
    char *sched;
    int64_t warmup;
    double warmup_ratio;
    int64_t sched_steps;
    int64_t max_steps;
    int64_t epochs;

    Strings freeze;
    int64_t lora;
    double lora_alpha;
    double dropout;
    double label_smoothing;
    int64_t max_tokens;
    char *tokenizer;
    bool extend_vocab;
    char *att_context;
    double ctc_weight;
    char *frontend;
    char *decoder;
    int64_t beam_size;
    int64_t nbest;
    double decode_ctc_weight;
    double penalty;
    double max_length_ratio;
    double min_length_ratio;
    char *lm;
    char *lm_conf;
    double lm_weight;
    Strings weights_ctc_dec;
    int64_t maskctc_n_iterations;
    double maskctc_probability_threshold;
    bool fallback;
    bool previous_text;
    double no_speech;
    bool timestamps;

    char *type;
    int64_t vocab_size;
    char *out;
    char *to;
    int64_t average;
    char *dtype;

    int64_t seed;
    int64_t val_interval; /* steps, or EVERY_EPOCH */
    int64_t save_interval;
    int64_t log_interval;
    char *monitor;
    char *normalizer;
    int64_t keep_best;
    int64_t keep_last;
    int64_t patience;
    double min_delta;
    double time_limit;
    bool no_save_optim;
    bool no_load_optim;
    bool no_save_rng;
    bool no_load_rng;
    bool profile;

    char *hyps;
    char *report;
    char *baseline;
    char *format;
    bool json;
    bool list;
    bool stream;

    char *device;
    char *precision;
    int64_t threads;
    bool recompute;
    int64_t devices;
    bool shard;
    int64_t fuse;
    bool ddp_find_unused;
} Settings;

/* The command's options at the table's defaults. */
void settings_init(Settings *settings, Command command);
void settings_free(Settings *settings);

/* These name an option by the address of its field: settings_source(s, &s->lr). */
Source settings_source(const Settings *settings, const void *field);
bool settings_given(const Settings *settings, const void *field);

/* A default that depends on the model or the data, written as on the command line. It yields to
 * a value that the user gave, for this option or its alternative. */
PRINTF_LIKE(3) void settings_default(Settings *settings, void *field, const char *format, ...);
/* The same, but it yields to an earlier default too. */
void settings_fallback(Settings *settings, void *field, const char *text);
