#include "models/espnet/augmentation.h"

#include "base/log.h"

#define NO_STEPS "the model has no SpecAugment or other random step from --preprocess-conf"
#define NO_SPEED "a data.json's rows keep their speed"
#define NO_ARRAY_SPEED "only a speed_perturbation step changes the speed of several channels"

/* Both are on by default, and a run's config.yaml repeats that, so only a flag asks for them. */
static bool asked_for(const Settings *settings, const bool *field)
{
    return *field && settings_source(settings, field) == SOURCE_FLAG;
}

bool augmentation_review(const Model *model, const Steps *steps, const Corpus *training,
                         const Settings *settings, Error *error)
{
    size_t stored = 0;
    for (size_t i = 0; i < training->utterances.count; i++) {
        stored += example_is_fetched(model, &training->utterances.items[i]);
    }
    const char *no_speed = model->hears_channels ? NO_ARRAY_SPEED : NO_SPEED;
    bool perturbs =
        settings->augment && settings->speed_perturb && stored < training->utterances.count;
    if (!perturbs && asked_for(settings, &settings->speed_perturb)) {
        return FAIL_USAGE(error, "--speed-perturb on has no effect: %s",
                          settings->augment ? no_speed : "--augment is off");
    }
    if (!settings->augment) {
        return true;
    }
    AUTO(buffer_free) Buffer kinds = {0};
    steps_name_random(steps, &kinds);
    bool has_steps = kinds.length > 0;
    if (perturbs) {
        buffer_printf(&kinds, "%s--speed-perturb", has_steps ? ", " : "");
    }
    bool missed = stored > 0 && settings->speed_perturb;
    AUTO_FREE char *limits = string_format("%s%s%s", has_steps ? "" : "; " NO_STEPS,
                                           missed ? "; " : "", missed ? no_speed : "");
    if (kinds.length == 0 && asked_for(settings, &settings->augment)) {
        return FAIL_USAGE(error, "--augment on has no effect%s", limits);
    }
    notice("augmentation: %s%s", kinds.length > 0 ? kinds.data : "none", limits);
    return true;
}
