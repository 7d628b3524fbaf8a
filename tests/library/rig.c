#include "rig.h"

void check_outcome(StapesError *error, const char *part, bool usage, const char *file, int line)
{
    Error copy;
    error_set(&copy, "%s", stapes_error_message(error));
    if (part) {
        check_fails(!error, &copy, part, file, line);
        _assert_int_equal(stapes_error_is_usage(error), usage, file, line);
    } else {
        check_ok(!error, &copy, file, line);
    }
    stapes_error_free(error);
}

StapesSettings *settings_of(const char *const *words)
{
    StapesSettings *settings = stapes_settings_new();
    for (; *words; words += 2) {
        stapes_settings_add(settings, words[0], words[1]);
    }
    return settings;
}

StapesModel *load(const char *name, StapesSettings *settings)
{
    settings = settings ? settings : stapes_settings_new();
    stapes_settings_add(settings, "threads", "1");
    stapes_settings_add(settings, "device", "cpu");
    StapesModel *model;
    assert_succeeds(stapes_model_load(name, settings, &model));
    stapes_settings_free(settings);
    return model;
}

Samples tones_at(int rate)
{
    Samples samples = {0};
    Error error;
    assert_ok(audio_load(&(AudioClip){TONES}, rate, &samples, &error), &error);
    return samples;
}

char *nemos_text(const char *model, const char *key, size_t index)
{
    Error error;
    AUTO_JSON json_object *all = json_read_object(NEMO "expected.json", &error);
    assert_ok(all != NULL, &error);
    json_object *texts = json_member(json_member(all, model), key);
    AUTO_FREE char *text =
        string_copy(json_object_get_string(json_object_array_get_idx(texts, index)));
    return string_copy(string_trim(text));
}
