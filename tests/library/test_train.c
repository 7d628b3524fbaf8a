#include <string.h>

#include "base/files.h"
#include "base/path.h"
#include "rig.h"

typedef struct Watch {
    int stop_at;
    int steps[8];
    int count;
} Watch;

static bool watch(void *context, const StapesRecord *line)
{
    Watch *seen = context;
    if (!string_equal(stapes_record_text(line, "event"), "train")) {
        return true;
    }
    assert_near(stapes_record_number(line, "steps"), 4, 0);
    assert_true(stapes_record_number(line, "loss") > 0);
    int step = (int)stapes_record_number(line, "step");
    seen->steps[seen->count++] = step;
    return step != seen->stop_at;
}

/* The flag wins over the file, although it comes first. */
static StapesSettings *short_run(const char *folder)
{
    const char *config = scratch_file("short.yaml", "max_steps: 100\nthreads: 1\ndevice: cpu\n");
    return SETTINGS("max-steps", "4", "config", config, "base", NEMO "hybrid.nemo", "train",
                    NEMO "clips.json", "val", NEMO "clips.json", "exp", scratch_path(folder));
}

static void assert_ends(StapesSettings *settings, Watch *seen, const char *ending, int step)
{
    StapesRecord *summary;
    assert_succeeds(stapes_train(settings, watch, seen, &summary));
    assert_string_equal(stapes_record_text(summary, "ending"), ending);
    assert_near(stapes_record_number(summary, "step"), step, 0);
    stapes_model_free(load(stapes_record_text(summary, "model"), NULL));
    stapes_record_free(summary);
}

static Buffer last_model(const char *folder)
{
    AUTO_FREE char *path = path_join(scratch_path(folder), "last/model.nemo");
    Buffer bytes = {0};
    Error error;
    assert_ok(file_read(path, SIZE_MAX, &bytes, &error), &error);
    return bytes;
}

static void a_run_that_is_stopped_resumes_to_the_same_bytes(void **state)
{
    (void)state;
    StapesSettings *settings = short_run("whole");
    assert_succeeds(stapes_train(settings, NULL, NULL, NULL));
    stapes_settings_free(settings);

    settings = short_run("stopped");
    Watch seen = {.stop_at = 2};
    assert_ends(settings, &seen, "stopped", 2);
    assert_int_equal(seen.count, 2);
    assert_ends(settings, &seen, "finished", 4);
    assert_int_equal(seen.count, 4);
    assert_memory_equal(seen.steps, ((int[]){1, 2, 3, 4}), 4 * sizeof(int));
    stapes_settings_free(settings);

    AUTO(buffer_free) Buffer whole = last_model("whole");
    AUTO(buffer_free) Buffer resumed = last_model("stopped");
    assert_int_equal(whole.length, resumed.length);
    assert_memory_equal(whole.data, resumed.data, whole.length);
}

static bool refuse(void *context, const StapesRecord *line)
{
    (void)context;
    (void)line;
    return false;
}

static void a_run_can_be_stopped_before_its_first_step(void **state)
{
    (void)state;
    StapesSettings *settings = short_run("unbegun");
    StapesRecord *summary;
    assert_succeeds(stapes_train(settings, refuse, NULL, &summary));
    assert_string_equal(stapes_record_text(summary, "ending"), "stopped");
    assert_near(stapes_record_number(summary, "step"), 0, 0);
    stapes_record_free(summary);
    assert_ends(settings, &(Watch){0}, "finished", 4);
    stapes_settings_free(settings);
}

static void a_wrong_request_leaves_no_folder(void **state)
{
    (void)state;
    StapesRecord *summary;
    assert_misuse(stapes_train(NULL, NULL, NULL, &summary), "--base MODEL is required");
    assert_null(summary);
    StapesSettings *settings = short_run("refused");
    stapes_settings_add(settings, "devices", "2");
    assert_misuse(stapes_train(settings, NULL, NULL, &summary), "only the command");
    stapes_settings_free(settings);
    settings = short_run("refused");
    stapes_settings_add(settings, "train", NEMO "absent.json");
    assert_failure(stapes_train(settings, NULL, NULL, &summary), "absent.json");
    stapes_settings_free(settings);
    assert_false(path_exists(scratch_path("refused")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_that_is_stopped_resumes_to_the_same_bytes),
        cmocka_unit_test(a_run_can_be_stopped_before_its_first_step),
        cmocka_unit_test(a_wrong_request_leaves_no_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
