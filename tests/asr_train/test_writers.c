#include <math.h>
#include <string.h>

#include "asr_train/chart.h"
#include "asr_train/gallery.h"
#include "asr_train/journal.h"
#include "asr_train/lettering.h"
#include "base/files.h"
#include "base/path.h"
#include "formats/npy.h"
#include "formats/png_file.h"
#include "support/support.h"

static json_object *parse(const char *text)
{
    Error error;
    json_object *value = json_parse(text, strlen(text), &error);
    assert_ok(value, &error);
    return value;
}

static Buffer contents(const char *path)
{
    Error error;
    Buffer bytes = {0};
    assert_ok(file_read(path, SIZE_MAX, &bytes, &error), &error);
    return bytes;
}

static void add(Journal *journal, const char *text, bool old)
{
    Error error;
    AUTO_JSON json_object *line = parse(text);
    assert_ok(journal_add(journal, line, old, &error), &error);
}

static void the_log_mixes_smoothing_in_and_loses_no_step(void **state)
{
    (void)state;
    Error error;
    AUTO_JSON json_object *arguments =
        parse("{\"report_interval_iters\": 2, \"lsm_weight\": 0.25}");
    Journal *journal = journal_new(arguments, scratch_path("."), NULL);
    add(journal,
        "{\"event\": \"train\", \"step\": 1, \"attention_loss\": 4, \"smoothing_loss\": 8}", false);
    add(journal, "{\"event\": \"skip\", \"step\": 2}", false);
    add(journal, "{\"event\": \"train\", \"step\": 3, \"loss\": 3}", false);
    add(journal, "{\"event\": \"val\", \"step\": 3, \"epoch\": 1, \"loss\": null, \"acc\": 0.5}",
        false);
    add(journal, "{\"event\": \"train\", \"step\": 4, \"epoch\": 1, \"loss\": 2}", false);
    add(journal, "{\"event\": \"train\", \"step\": 5, \"epoch\": 1, \"loss\": 1}", false);
    assert_ok(journal_write(journal, &error), &error);
    journal_free(journal);

    AUTO(buffer_free) Buffer log = contents(scratch_path("log"));
    assert_string_equal(
        log.data,
        "[\n"
        "    {\"epoch\": 0, \"iteration\": 1, \"main/loss_att\": 5.0, \"elapsed_time\": 0.0},\n"
        "    {\"epoch\": 1, \"iteration\": 3, \"main/loss\": 3.0, \"validation/main/acc\": 0.5, "
        "\"elapsed_time\": 0.0},\n"
        "    {\"epoch\": 1, \"iteration\": 4, \"main/loss\": 2.0, \"elapsed_time\": 0.0},\n"
        "    {\"epoch\": 1, \"iteration\": 5, \"main/loss\": 1.0, \"elapsed_time\": 0.0}\n"
        "]\n");
}

static void a_long_log_is_not_rewritten_at_each_step(void **state)
{
    (void)state;
    enum { OLD_STEPS = 20000, NEW_STEPS = 500 };
    Error error;
    AUTO_JSON json_object *arguments = parse("{\"report_interval_iters\": 1}");
    Journal *journal = journal_new(arguments, scratch_path("."), NULL);
    const char *path = scratch_path("log");
    assert_ok(tree_remove(path, &error), &error);
    int rewrites = 0;
    for (int step = 1; step <= OLD_STEPS + NEW_STEPS; step++) {
        AUTO_FREE char *line = string_format("{\"event\": \"train\", \"step\": %d}", step);
        add(journal, line, step <= OLD_STEPS);
        rewrites += path_exists(path);
        assert_ok(tree_remove(path, &error), &error);
    }
    journal_free(journal);
    assert_in_range(rewrites, 2, 10);
}

static void a_rows_name_is_safe_and_its_own(void **state)
{
    (void)state;
    char longest[301] = "x";
    for (size_t i = 1; i + 2 < sizeof longest; i += 2) {
        memcpy(longest + i, "é", 3);
    }
    const char *ids[] = {"../a", ".._a", "", "a\n\xff", longest};
    AUTO(strings_free) Strings names = {0};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        gallery_name_row(&(Utterance){.stored = &(StoredRow){ids[i]}}, &names);
    }
    assert_string_equal(names.items[0], "_._a");
    assert_string_equal(names.items[1], "_._a-2");
    assert_string_equal(names.items[2], "_");
    assert_string_equal(names.items[3], "a_\uFFFD");
    assert_int_equal(strlen(names.items[4]), 127);
    assert_int_equal(gallery_epoch_of("a.ep.3.b.ep.12.png"), 12);
    assert_int_equal(gallery_epoch_of("a.ep.3.txt"), 0);
    assert_int_equal(gallery_epoch_of("a.ep.3.att2.npy"), 3);
    assert_int_equal(gallery_epoch_of("a.ep.4.han.png"), 4);
    assert_int_equal(gallery_epoch_of("a.ep.3.hand.png"), 0);
}

static void no_two_characters_look_alike(void **state)
{
    (void)state;
    enum { SIDE = 24 };
    AUTO(string_map_free) StringMap looks = {0};
    for (int character = ' '; character <= '~' + 1; character++) {
        AUTO(canvas_free) Canvas canvas = canvas_new(SIDE, SIDE);
        lettering_draw(&canvas, (Point){4, 12}, (char[]){(char)character, 0}, (Lettering){0});
        assert_int_equal(string_map_number(&looks, canvas.pixels, (size_t)SIDE * SIDE * 3),
                         character - ' ');
    }
}

static size_t count_pixels(const Canvas *canvas, const char *colour)
{
    size_t count = 0;
    for (size_t i = 0; i < (size_t)canvas->width * canvas->height; i++) {
        count += memcmp(canvas->pixels + 3 * i, colour, 3) == 0;
    }
    return count;
}

static void a_peak_narrower_than_a_pixel_still_shows(void **state)
{
    (void)state;
    const char *hottest = "\xfd\xea\x45";
    static float values[5000] = {NAN};
    Picture picture = {"", 1, 1, COUNT_OF(values), values};
    AUTO(canvas_free) Canvas blank = chart_heat((Captions){"", "", ""}, &picture, NULL);
    values[1235] = 0.5f;
    AUTO(canvas_free) Canvas canvas = chart_heat((Captions){"", "", ""}, &picture, NULL);
    assert_int_equal(count_pixels(&canvas, hottest) - count_pixels(&blank, hottest), 320);

    Error error;
    AUTO(buffer_free) Buffer png = {0};
    int width;
    int height;
    assert_ok(png_encode(canvas.pixels, canvas.width, canvas.height, &png, &error), &error);
    assert_true(png_measure(&png, &width, &height));
    assert_true(width == canvas.width && height == canvas.height);
}

static void level_and_huge_curves_are_drawn(void **state)
{
    (void)state;
    const Point ends[][2] = {{{1, 0}, {2, 0}}, {{1, 3e38}, {2, 3e38}}, {{1, -1e-30}, {9000, 3e38}}};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        Points points = {(Point *)ends[i], 2};
        AUTO(canvas_free)
        Canvas canvas = chart_curves((Captions){"", "", ""}, &(Curve){"", &points}, 1);
        assert_in_range(count_pixels(&canvas, "\x1f\x63\xb5"), 300, 1500);
    }
}

static void an_array_has_numpys_header(void **state)
{
    (void)state;
    Error error;
    const float values[] = {1, 2, 3, 4, 5, 6};
    assert_ok(npy_write(scratch_path("a.npy"), &(Shape){2, {2, 3}}, values, &error), &error);
    AUTO(buffer_free) Buffer file = contents(scratch_path("a.npy"));
    assert_int_equal(file.length, 128 + sizeof values);
    assert_memory_equal(file.data, "\x93NUMPY\1\0\x76\0", 10);
    assert_contains(file.data + 10, "'shape': (2, 3, )}");
    assert_memory_equal(file.data + 128, values, sizeof values);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_log_mixes_smoothing_in_and_loses_no_step),
        cmocka_unit_test(a_long_log_is_not_rewritten_at_each_step),
        cmocka_unit_test(a_rows_name_is_safe_and_its_own),
        cmocka_unit_test(no_two_characters_look_alike),
        cmocka_unit_test(a_peak_narrower_than_a_pixel_still_shows),
        cmocka_unit_test(level_and_huge_curves_are_drawn),
        cmocka_unit_test(an_array_has_numpys_header),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
