#include "base/files.h"
#include "formats/mvn_file.h"
#include "support/support.h"

#define SHIFTS "<AddShift> 2 2\n<LearnRateCoef> 0 [ -1.5 2 ]\n"
#define SCALES "<Rescale> 2 2\n<LearnRateCoef> 0 [ 0.25 1e-1 ]\n"

static Error error;

static void every_spelling_gives_the_same_numbers(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "<Nnet> \n<Splice> 2 2\n[ 0 ]\n" SHIFTS SCALES "</Nnet> \n",
        "\xEF\xBB\xBF<Nnet>\r\n\r\n<AddShift> 2 2\r\n[ -1.5\t2 ]\r\n<!EndOfComponent>\r\n" SCALES,
        SHIFTS "<Rescale> 2 2 <LearnRateCoef> 0 [\n0.25\n0.1 ]",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO(mvn_free) Mvn mvn = {0};
        assert_ok(mvn_read(scratch_file("am.mvn", texts[i]), &mvn, &error), &error);
        assert_int_equal(mvn.shifts.count, 2);
        assert_memory_equal(mvn.shifts.items, ((float[]){-1.5f, 2}), 2 * sizeof(float));
        assert_memory_equal(mvn.scales.items, ((float[]){0.25f, 0.1f}), 2 * sizeof(float));
    }
}

static void assert_refused(const char *text, const char *cause)
{
    AUTO(mvn_free) Mvn mvn = {0};
    assert_fails(mvn_read(scratch_file("am.mvn", text), &mvn, &error), &error, cause);
    assert_contains(error.message, "am.mvn: ");
}

static void a_file_that_does_not_just_shift_and_scale_is_refused(void **state)
{
    (void)state;
    assert_refused("", "0 numbers in <AddShift>");
    assert_refused(SHIFTS, "2 numbers in <AddShift> and 0 in <Rescale>");
    assert_refused(SHIFTS "<Rescale> 2 2 [ 1", "ends in the middle of <Rescale>");
    assert_refused(SHIFTS "<Rescale> 2 2 1 1", "<Rescale> has no list");
    assert_refused(SHIFTS "<Rescale> 2 2 [ 1 nan ]", "holds nan");
    assert_refused(SHIFTS "<Rescale> 2 2 [ 1 1e39 ]", "holds 1e39");
    assert_refused(SHIFTS "<Rescale> 2 2 [ 0,5 1 ]", "holds 0,5");
    assert_refused(SHIFTS SCALES SCALES, "more than one <Rescale>");
    assert_refused(SCALES SHIFTS, "follows its <Rescale>");
    assert_refused(SHIFTS SCALES "<Sigmoid> 2 2", "not <Sigmoid>");
    assert_refused("[ 1 2 3\n 4 5 0 ]", "expected <AddShift>");

    AUTO(mvn_free) Mvn mvn = {0};
    assert_ok(file_write(scratch_path("binary"), "\0B<Nnet> ", 9, &error), &error);
    assert_fails(mvn_read(scratch_path("binary"), &mvn, &error), &error, "not text");
}

static void what_is_written_reads_back_exactly(void **state)
{
    (void)state;
    float shifts[] = {-8.311879f, 1.0f / 3, 3e38f};
    float scales[] = {0.155775f, 1e-30f, 16777215};
    AUTO(mvn_free) Mvn mvn = {0};
    const char *path = scratch_path("written");
    assert_ok(mvn_write(path, &(Mvn){{shifts, 3}, {scales, 3}}, &error), &error);
    assert_ok(mvn_read(path, &mvn, &error), &error);
    assert_int_equal(mvn.scales.count, 3);
    assert_memory_equal(mvn.shifts.items, shifts, sizeof shifts);
    assert_memory_equal(mvn.scales.items, scales, sizeof scales);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_gives_the_same_numbers),
        cmocka_unit_test(a_file_that_does_not_just_shift_and_scale_is_refused),
        cmocka_unit_test(what_is_written_reads_back_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
