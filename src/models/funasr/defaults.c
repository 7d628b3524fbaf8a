/* The habits that FunASR's models share in training. */
#include <math.h>
#include <stdio.h>

#include "models/funasr/funasr.h"

/* The most that is heard in one piece, as FunASR's examples cut long sound, and the most that
 * --maxdur can raise it to. */
#define WINDOW_SECONDS 30.0
#define LONGEST_WINDOW_SECONDS 3600.0

Module funasr_module(Funasr *funasr, const char *prefix)
{
    Module module = {&funasr->model.parameters, .initialiser = INITIALISE_TORCH,
                     .decays_all = true};
    snprintf(module.prefix, sizeof module.prefix, "%s", prefix);
    return module;
}

void funasr_set_window(Funasr *funasr, const Settings *settings)
{
    double longest_clip = settings->command == COMMAND_TRAIN ? settings->maxdur : 0;
    double seconds = fmin(fmax(longest_clip, WINDOW_SECONDS), LONGEST_WINDOW_SECONDS);
    funasr->model.window_samples = (size_t)(seconds * funasr->model.sample_rate);
}

static bool is_open(const Settings *settings, const void *field)
{
    return settings_source(settings, field) == SOURCE_NONE;
}

static void offer(Settings *settings, void *field, const char *value)
{
    if (is_open(settings, field)) {
        settings_default(settings, field, "%s", value);
    }
}

void funasr_defaults(Funasr *funasr, Settings *settings)
{
    if (settings->command != COMMAND_TRAIN) {
        offer(settings, &settings->batch_size, "16");
        return;
    }
    bool untrained = model_began_untrained(&funasr->model, settings);
    if (is_open(settings, &settings->batch_size)) {
        offer(settings, &settings->bd, "100");
    }
    offer(settings, &settings->maxdur, "30");
    offer(settings, &settings->augment, "on");
    offer(settings, &settings->lr, untrained ? "1e-3" : "2e-5");
    offer(settings, &settings->betas, "0.9,0.999");
    offer(settings, &settings->weight_decay, "0.01");
    offer(settings, &settings->sched, "cosine");
    if (is_open(settings, &settings->warmup)) {
        offer(settings, &settings->warmup_ratio, "0.1");
    }
    if (is_open(settings, &settings->max_steps)) {
        offer(settings, &settings->epochs, untrained ? "50" : "10");
    }
    funasr_set_window(funasr, settings);
}
