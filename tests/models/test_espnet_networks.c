/* Every stored case of ESPnet's networks against the losses and gradients that ESPnet computed. */
#include <math.h>
#include <string.h>

#include "base/files.h"
#include "models/espnet_rig.h"
#include "models/results.h"

/* -1 if it was not computed. */
static int place_of(const Results *results, const char *name)
{
    for (size_t i = 0; i < results->tensors.count; i++) {
        if (string_equal(results->tensors.items[i].name, name)) {
            return (int)i;
        }
    }
    return -1;
}

static double number_at(json_object *list, size_t index)
{
    return json_object_get_double(json_object_array_get_idx(list, index));
}

/* A sketch is a norm, and then sums of the elements under random signs. The square of a sum's error
 * is on average that of the whole tensor's. Without a sketch the gradient is zeros. */
static double gap_from_sketch(const char *name, const float *values, size_t count,
                              json_object *sketch)
{
    double norm = norm_of(values, count);
    if (!sketch) {
        return norm;
    }
    size_t sums = json_object_array_length(sketch) - 1;
    AUTO_FREE char *key = string_format("sketch.%s", name);
    AUTO_FREE double *noise = named_noise(key, sums * count);
    double gap = 0;
    for (size_t k = 0; k < sums; k++) {
        double sum = 0;
        for (size_t i = 0; i < count; i++) {
            sum += noise[k * count + i] < 0 ? -values[i] : values[i];
        }
        gap = hypot(gap, sum - number_at(sketch, k + 1));
    }
    return hypot(gap / sqrt((double)sums), norm - number_at(sketch, 0));
}

/* Each is within `tolerance` of its norm, or 1e-6 of the norm of all where it is only rounding. */
static void check_gradients(const Results *ours, json_object *sketches, double tolerance)
{
    double whole = 0;
    struct json_object_iter member;
    json_object_object_foreachC (sketches, member) {
        whole = hypot(whole, number_at(member.val, 0));
    }
    int checked = 0;
    for (size_t i = 0; i < ours->tensors.count; i++) {
        const StoredTensor *tensor = &ours->tensors.items[i];
        if (!string_starts_with(tensor->name, "gradient.")) {
            continue;
        }
        const char *name = tensor->name + strlen("gradient.");
        json_object *sketch = json_member(sketches, name);
        double norm = sketch ? number_at(sketch, 0) : 0;
        double gap =
            gap_from_sketch(name, ours->values.items[i], shape_elements(&tensor->shape), sketch);
        if (!(gap <= tolerance * norm + 1e-6 * whole)) {
            fail_msg("%s is off by about %g of %g", name, gap, norm);
        }
        checked += norm > 1e-6 * whole;
    }
    json_object_object_foreachC (sketches, member) {
        checked -= number_at(member.val, 0) > 1e-6 * whole;
    }
    assert_int_equal(checked, 0);
}

static Results checked_pass(const char *name, const char *back_end, const char *options)
{
    Rig rig;
    rig_open_espnet(&rig, back_end, name, options);
    Results ours = {0};
    results_add_pass(&ours, rig.model, rig.g, rig.examples, rig.count);
    Error error;
    assert_ok(graph_check(rig.g, &error), &error);

    json_object *own = json_member(rig.expected, "tolerance");
    double tolerance = own ? json_object_get_double(own) : 1e-3;
    struct json_object_iter figure;
    json_object_object_foreachC (json_member(rig.expected, "figures"), figure) {
        int place = place_of(&ours, figure.key);
        assert_true(place >= 0);
        double expected = json_object_get_double(figure.val);
        assert_near(*ours.values.items[place], expected, tolerance / 10 * expected);
    }
    check_gradients(&ours, json_member(rig.expected, "gradients"), tolerance);
    rig_close(&rig);
    return ours;
}

static void a_pass_is_espnets_and_recomputing_changes_no_bit(void **state)
{
    AUTO(results_free) Results plain = checked_pass(*state, "reference", "");
    AUTO(results_free) Results kept = checked_pass(*state, "cpu", "");
    AUTO(results_free) Results recomputed = checked_pass(*state, "cpu", "recompute=on");
    assert_int_equal(recomputed.tensors.count, kept.tensors.count);
    for (size_t i = 0; i < kept.tensors.count; i++) {
        assert_memory_equal(recomputed.values.items[i], kept.values.items[i],
                            shape_elements(&kept.tensors.items[i].shape) * sizeof(float));
    }
}

/* Appends GROUP/CASE for each. */
static void list_cases(Strings *names)
{
    AUTO(strings_free) Strings files = {0};
    Error error;
    assert_ok(folder_list(ESPNET_NETWORKS, &files, &error), &error);
    for (size_t i = 0; i < files.count; i++) {
        char *group = files.items[i];
        if (string_ends_with(group, ".cases")) {
            *strrchr(group, '.') = '\0';
            AUTO_JSON json_object *cases = espnet_cases(group);
            struct json_object_iter member;
            json_object_object_foreachC (cases, member) {
                array_push(names, string_format("%s/%s", group, member.key));
            }
        }
    }
    assert_true(names->count > 0);
}

/* An argument chooses some, as in 'encoders/vgg*'. */
int main(int count, char **arguments)
{
    AUTO(strings_free) Strings names = {0};
    list_cases(&names);
    AUTO_FREE struct CMUnitTest *tests = allocate(names.count, sizeof *tests);
    for (size_t i = 0; i < names.count; i++) {
        tests[i] =
            (struct CMUnitTest){names.items[i], a_pass_is_espnets_and_recomputing_changes_no_bit,
                                .initial_state = names.items[i]};
    }
    if (count > 1) {
        cmocka_set_test_filter(arguments[1]);
    }
    return _cmocka_run_group_tests("tests", tests, names.count, NULL, NULL);
}
