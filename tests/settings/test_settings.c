#include "settings/settings.h"

#include "formats/yaml.h"
#include "settings/config.h"
#include "support/support.h"

static Error error;

static Settings for_training(void)
{
    Settings settings;
    settings_init(&settings, COMMAND_TRAIN);
    return settings;
}

static bool flag(Settings *settings, const char *name, const char *text)
{
    const Option *option = option_find(settings->command, name, &error);
    return option && option_set(settings, option, text, SOURCE_FLAG, &error);
}

static bool file(Settings *settings, const char *text)
{
    return config_read(settings, scratch_file("recipe/config.yaml", text), &error);
}

static void each_option_has_its_own_name_and_field(void **state)
{
    (void)state;
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        assert_ptr_equal(option_find(option->commands, option->name, &error), option);
        assert_true((option->type == OPTION_FLAG) == !option->value);
        for (const Option *other = OPTIONS; other < option; other++) {
            assert_int_not_equal(other->offset, option->offset);
        }
        if (option->alternative) {
            const Option *other = option_find(option->commands, option->alternative, &error);
            assert_string_equal(other->alternative, option->name);
        }
    }
}

static void wrong_names_and_values_are_wrong_usage(void **state)
{
    (void)state;
    const char *cases[][3] = {
        {"bach-size", "1", "did you mean --batch-size?"},
        {"zzz", "1", "--help lists them"},
        {"hyps", "a", "not an option of this command"},
        {"lr", "nan", "takes a number"},
        {"lr", "-1", "at least 0"},
        {"accum", "1.5", "a whole number"},
        {"val-interval", "-1", "at least 1"},
        {"betas", "0.9", "two numbers"},
        {"betas", "0.9,1", "at most"},
        {"sched", "linear|cosine", "takes linear|cosine|noam|warmuplr|constant"},
        {"augment", "maybe", "on or off"},
        {"exp", "", "is empty"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(settings_free) Settings settings = for_training();
        assert_fails(flag(&settings, cases[i][0], cases[i][1]), &error, cases[i][2]);
        assert_true(error.usage);
    }
}

static void a_list_grows_within_a_source_and_yields_to_a_later_one(void **state)
{
    (void)state;
    AUTO(settings_free) Settings settings = for_training();
    assert_ok(file(&settings, "freeze: [a, b]") && file(&settings, "freeze: c, d"), &error);
    assert_int_equal(settings.freeze.count, 2);
    assert_string_equal(settings.freeze.items[0], "c");
    assert_ok(flag(&settings, "freeze", "e,f") && flag(&settings, "freeze", "g"), &error);
    assert_int_equal(settings.freeze.count, 3);
    assert_string_equal(settings.freeze.items[0], "e");
}

static void a_later_source_replaces_the_other_way_to_say_it(void **state)
{
    (void)state;
    AUTO(settings_free) Settings settings = for_training();
    assert_ok(file(&settings, "epochs: 2\nwarmup: 5\nclip: 3"), &error);
    assert_ok(file(&settings, "max_steps: 9\nclip: null"), &error);
    assert_ok(flag(&settings, "warmup-ratio", "0.5"), &error);
    settings_default(&settings, &settings.epochs, "3");
    settings_default(&settings, &settings.warmup_ratio, "0.1");
    assert_int_equal(settings.epochs, 0);
    assert_int_equal(settings.max_steps, 9);
    assert_false(settings_given(&settings, &settings.warmup));
    assert_near(settings.warmup_ratio, 0.5, 0);
    assert_near(settings.clip, 1, 0);
}

static void a_file_is_read_as_people_write_it(void **state)
{
    (void)state;
    setenv("HOME", "/home/someone", true);
    AUTO(settings_free) Settings settings = for_training();
    assert_ok(file(&settings, "base: openai/whisper-tiny\ntrain: [a.csv, /b.csv, ~/c.csv]\n"
                              "exp: ~/run\nname: 007\nlanguage: no\naugment: Yes\nlr: 4e-05\n"
                              "betas: ['0.8', 0.9]\n"),
              &error);
    assert_string_equal(settings.base, "openai/whisper-tiny");
    assert_string_equal(settings.train.items[0], scratch_path("recipe/a.csv"));
    assert_string_equal(settings.train.items[1], "/b.csv");
    assert_string_equal(settings.train.items[2], "/home/someone/c.csv");
    assert_string_equal(settings.exp, "/home/someone/run");
    assert_string_equal(settings.name, "007");
    assert_string_equal(settings.language, "no");
    assert_true(settings.augment);
    assert_near(settings.lr, 4e-5, 0);
    assert_near(settings.betas[0], 0.8, 0);
}

static void a_wrong_file_is_named(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"epocs: 1", "config.yaml: unknown option --epocs; did you mean --epochs?"},
        {"lr: [1, 2]", "config.yaml: lr does not take a list"},
        {"lr: {a: 1}", "config.yaml: lr takes a plain value"},
        {"betas: [0.9, null]", "config.yaml: --betas takes a number"},
        {"min-lr: 0\nmin_lr: 1", "config.yaml: min-lr and min_lr are the same option"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(settings_free) Settings settings = for_training();
        assert_fails(file(&settings, cases[i][0]), &error, cases[i][1]);
    }
}

static void written_settings_read_back_the_same(void **state)
{
    (void)state;
    AUTO(settings_free) Settings settings = for_training();
    assert_ok(file(&settings, "train: 'a b: c.csv'\nname: 'null'\nlr: 0.30000000000000004\n"
                              "val-interval: epoch\nfreeze: a,b\nrecompute: true\n"),
              &error);
    AUTO_JSON json_object *written = config_document(&settings);
    AUTO(settings_free) Settings back = for_training();
    const char *path = scratch_path("saved.yaml");
    assert_ok(yaml_write(path, written, &error) && config_read(&back, path, &error), &error);
    AUTO_JSON json_object *rewritten = config_document(&back);
    assert_true(json_object_equal(written, rewritten));
    assert_near(back.lr, 0.1 + 0.2, 0);
    assert_int_equal(back.val_interval, EVERY_EPOCH);
}

static void only_some_changes_bar_a_resume(void **state)
{
    (void)state;
    AUTO(settings_free) Settings settings = for_training();
    AUTO_JSON json_object *saved = config_for_checkpoint(&settings);
    assert_false(json_object_object_get_ex(saved, "threads", NULL));
    assert_ok(flag(&settings, "lr", "1") && config_compare(&settings, saved, &error), &error);
    assert_ok(flag(&settings, "seed", "1"), &error);
    assert_fails(config_compare(&settings, saved, &error), &error, "--seed was 42 and is now 1");
    json_object_object_del(saved, "seed"); /* as in a checkpoint older than the option */
    assert_ok(config_compare(&settings, saved, &error), &error);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_option_has_its_own_name_and_field),
        cmocka_unit_test(wrong_names_and_values_are_wrong_usage),
        cmocka_unit_test(a_list_grows_within_a_source_and_yields_to_a_later_one),
        cmocka_unit_test(a_later_source_replaces_the_other_way_to_say_it),
        cmocka_unit_test(a_file_is_read_as_people_write_it),
        cmocka_unit_test(a_wrong_file_is_named),
        cmocka_unit_test(written_settings_read_back_the_same),
        cmocka_unit_test(only_some_changes_bar_a_resume),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
