/* The functions of libstapes.so.1. A release adds to this list, and changes no line of it: this
 * fails to compile if a type has changed, and to link if a function has gone. */
#include "rig.h"

typedef void (*Notice)(void *, const char *);
typedef bool (*Watcher)(void *, const StapesRecord *);

#define KEPT(name, result, ...)                                                             \
    _Static_assert(__builtin_types_compatible_p(typeof(name), result(__VA_ARGS__)), #name); \
    assert_non_null(name)

static void each_function_is_as_released(void **state)
{
    (void)state;
    KEPT(stapes_version, const char *, void);
    KEPT(stapes_error_message, const char *, const StapesError *);
    KEPT(stapes_error_is_usage, bool, const StapesError *);
    KEPT(stapes_error_free, void, StapesError *);
    KEPT(stapes_settings_new, StapesSettings *, void);
    KEPT(stapes_settings_add, void, StapesSettings *, const char *, const char *);
    KEPT(stapes_settings_on_notice, void, StapesSettings *, Notice, void *);
    KEPT(stapes_settings_free, void, StapesSettings *);
    KEPT(stapes_record_number, double, const StapesRecord *, const char *);
    KEPT(stapes_record_text, const char *, const StapesRecord *, const char *);
    KEPT(stapes_record_count, size_t, const StapesRecord *, const char *);
    KEPT(stapes_record_item, const StapesRecord *, const StapesRecord *, const char *, size_t);
    KEPT(stapes_record_json, const char *, const StapesRecord *);
    KEPT(stapes_record_free, void, StapesRecord *);
    KEPT(stapes_model_load, StapesError *, const char *, const StapesSettings *, StapesModel **);
    KEPT(stapes_model_sample_rate, int, const StapesModel *);
    KEPT(stapes_model_free, void, StapesModel *);
    KEPT(stapes_transcribe, StapesError *, StapesModel *, const float *, size_t, int,
         StapesRecord **);
    KEPT(stapes_transcribe_file, StapesError *, StapesModel *, const char *, StapesRecord **);
    KEPT(stapes_stream_open, StapesError *, StapesModel *, int, StapesStream **);
    KEPT(stapes_stream_push, StapesError *, StapesStream *, const float *, size_t, const char **);
    KEPT(stapes_stream_finish, StapesError *, StapesStream *, const char **);
    KEPT(stapes_stream_free, void, StapesStream *);
    KEPT(stapes_score, StapesError *, StapesModel *, const char *, const StapesSettings *,
         StapesRecord **);
    KEPT(stapes_score_texts, StapesError *, const char *const *, const char *const *, size_t,
         const StapesSettings *, StapesRecord **);
    KEPT(stapes_train, StapesError *, const StapesSettings *, Watcher, void *, StapesRecord **);
}

static void freeing_nothing_is_allowed(void **state)
{
    (void)state;
    stapes_error_free(NULL);
    stapes_model_free(NULL);
    stapes_record_free(NULL);
    stapes_settings_free(NULL);
    stapes_stream_free(NULL);
    assert_string_equal(stapes_version(), STAPES_VERSION);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_function_is_as_released),
        cmocka_unit_test(freeing_nothing_is_allowed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
