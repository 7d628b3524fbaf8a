/* The habits that FunASR's models share in training. */
#include <math.h>

#include "models/funasr/funasr.h"

/* The most that is heard in one piece, as FunASR's examples cut long sound, and the most that
 * --maxdur can raise it to. */
#define WINDOW_SECONDS 30.0
#define LONGEST_WINDOW_SECONDS 3600.0

void funasr_set_window(Funasr *funasr, const Settings *settings)
{
    double longest_clip = settings->command == COMMAND_TRAIN ? settings->maxdur : 0;
    double seconds = fmin(fmax(longest_clip, WINDOW_SECONDS), LONGEST_WINDOW_SECONDS);
    funasr->model.window_samples = (size_t)(seconds * funasr->model.sample_rate);
}

void funasr_defaults(Funasr *funasr, Settings *settings)
{
    if (settings->command != COMMAND_TRAIN) {
        return;
    }
    bool untrained = model_began_untrained(&funasr->model, settings);
    settings_fallback(settings, &settings->bd, "100");
    settings_fallback(settings, &settings->maxdur, "30");
    settings_fallback(settings, &settings->lr, untrained ? "1e-3" : "2e-5");
    funasr_set_window(funasr, settings);
}
