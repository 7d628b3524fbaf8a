#include "base/strings.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/counted.h"
#include "base/random.h"
#include "support/support.h"

static void integers_are_parsed_strictly(void **state)
{
    (void)state;
    int64_t value;
    assert_true(parse_integer("-9223372036854775808", &value) && value == INT64_MIN);
    assert_true(parse_integer("+010", &value) && value == 10);
    const char *others[] = {"", "-", " 1", "1 ", "1.0", "1e3", "0x1", "1-", "9223372036854775808"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_false(parse_integer(others[i], &value));
    }
}

static void reals_are_parsed_strictly(void **state)
{
    (void)state;
    double value;
    assert_true(parse_real("4e-05", &value) && value == 4e-5);
    assert_true(parse_real("-.5", &value) && value == -0.5);
    const char *others[] = {"", ".", "e", "1e", "1,5", "1.2.3", " 1", "nan", "inf", "0x1", "1e999"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_false(parse_real(others[i], &value));
    }
}

static void reals_are_written_short_and_exact(void **state)
{
    (void)state;
    const char *texts[] = {"0", "30", "0.1", "1e-05", "-1500.25", "0.30000000000000004", "1e+20"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_FREE char *text = format_real(strtod(texts[i], NULL));
        assert_string_equal(text, texts[i]);
    }
    Random random = {.key = 1};
    for (int exponent = -1070; exponent < 1020; exponent++) {
        double value = ldexp(random_normal(&random), exponent);
        AUTO_FREE char *text = format_real(value);
        double again;
        assert_true(parse_real(text, &again) && again == value);
    }
}

static void strings_compare_and_trim(void **state)
{
    (void)state;
    assert_true(string_equal(NULL, NULL));
    assert_false(string_equal("", NULL));
    assert_true(string_starts_with("a.wav", "a.") && string_ends_with("a.wav", ".wav"));
    assert_false(string_starts_with("a", "a.") || string_ends_with("wav", ".wav"));
    assert_string_equal(string_trim((char[]){" \ta b\r\n"}), "a b");
    assert_string_equal(string_trim((char[]){"  "}), "");
}

static void a_buffer_stays_terminated(void **state)
{
    (void)state;
    Buffer buffer = {0};
    AUTO_FREE char *empty = buffer_take(&buffer);
    assert_string_equal(empty, "");
    buffer_append(&buffer, "abc", 2);
    buffer_printf(&buffer, "%5000d", 7);
    assert_int_equal(buffer.length, 5002);
    assert_int_equal(strlen(buffer.data), 5002);
    buffer_free(&buffer);
}

static void errors_gain_context_and_never_overflow(void **state)
{
    (void)state;
    Error error;
    errno = ENOENT;
    error_set_errno(&error, "a.wav");
    error_prefix(&error, "list:%d", 3);
    assert_string_equal(error.message, "list:3: a.wav: No such file or directory");
    error_set_usage(&error, "%3000d", 1);
    error_prefix(&error, "option");
    assert_true(error.usage);
    assert_int_equal(strlen(error.message), sizeof error.message - 1);
}

static void a_noun_agrees_with_its_number(void **state)
{
    (void)state;
    assert_string_equal(counted(1, "step").text, "1 step");
    assert_string_equal(counted(0, "step").text, "0 steps");
    assert_string_equal(counted(21, "more row").text, "21 more rows");
    assert_string_equal(counted(1, "pass").text, "1 pass");
    assert_string_equal(counted(2, "pass").text, "2 passes");
    assert_string_equal(counted(2, "batch").text, "2 batches");
    assert_string_equal(counted(2, "epoch").text, "2 epochs");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_are_parsed_strictly),
        cmocka_unit_test(reals_are_parsed_strictly),
        cmocka_unit_test(reals_are_written_short_and_exact),
        cmocka_unit_test(strings_compare_and_trim),
        cmocka_unit_test(a_buffer_stays_terminated),
        cmocka_unit_test(a_noun_agrees_with_its_number),
        cmocka_unit_test(errors_gain_context_and_never_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
