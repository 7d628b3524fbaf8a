#include "settings/espnet_flags.h"

#include <string.h>

#include "settings/espnet_flags_table.h"
#include "support/support.h"

#define CONFORMER "\"model_module\": \"espnet.nets.pytorch_backend.e2e_asr_conformer:E2E\""

static Error error;

static json_object *object(const char *text)
{
    json_object *value = json_parse(text, strlen(text), &error);
    assert_ok(value, &error);
    return value;
}

static void assert_member(json_object *arguments, const char *key, const char *expected)
{
    json_object *value;
    assert_true(json_object_object_get_ex(arguments, key, &value));
    AUTO_FREE char *text = json_line(value);
    assert_string_equal(text, expected);
}

static void each_flag_has_its_own_names_and_a_valid_default(void **state)
{
    (void)state;
    AUTO_JSON json_object *arguments = json_object_new_object();
    EACH_ESPNET_FLAG (flag) {
        assert_ok(espnet_flag_set(arguments, flag, flag->initial, &error), &error);
        assert_true((flag->standing == STANDING_WORKS) == !flag->why);
        assert_non_null(flag->help);
        assert_false(word_is_among(flag->name, ESPNET_OWN_OPTIONS));
        for (const EspnetFlag *other = ESPNET_FLAGS; other < flag; other++) {
            assert_string_not_equal(other->name, flag->name);
            assert_true(!flag->letter || flag->letter != other->letter);
        }
    }
}

static void our_own_options_abbreviate_no_flag(void **state)
{
    (void)state;
    EACH_ESPNET_FLAG (flag) {
        for (size_t length = 1; length < strlen(flag->name); length++) {
            AUTO_FREE char *start = string_slice(flag->name, length);
            assert_false(word_is_among(start, ESPNET_OWN_OPTIONS));
        }
    }
}

static void an_old_description_gets_the_defaults_that_it_lacks(void **state)
{
    (void)state;
    AUTO_JSON json_object *arguments =
        object("{\"elayers\": 2, \"ctc_type\": \"warpctc\", \"context_residual\": null, "
               "\"grad_clip\": 5, \"enc_init_mods\": [\"a.\", \"b.\"], \"gpu\": -1}");
    assert_ok(espnet_arguments_complete(arguments, &error), &error);
    assert_member(arguments, "model_module", "\"espnet.nets.pytorch_backend.e2e_asr:E2E\"");
    assert_member(arguments, "elayers", "2");
    assert_member(arguments, "eprojs", "320");
    assert_member(arguments, "context_residual", "false");
    assert_member(arguments, "grad_clip", "5.0");
    assert_member(arguments, "enc_init_mods", "[\"a.\", \"b.\"]");
    assert_member(arguments, "rnnlm", "null");
    assert_member(arguments, "gpu", "-1");
    assert_null(json_member(arguments, "macaron_style"));
}

static void a_wrong_value_of_an_idle_flag_is_passed_over(void **state)
{
    (void)state;
    AUTO_JSON json_object *arguments = object("{\"blayers\": 0, \"wtype\": \"\", \"bunits\": 7}");
    assert_ok(espnet_arguments_complete(arguments, &error), &error);
    assert_member(arguments, "blayers", "2");
    assert_member(arguments, "wtype", "\"blstmp\"");
    assert_member(arguments, "bunits", "7");
}

static void a_conformer_is_read_as_espnet_saves_it(void **state)
{
    (void)state;
    AUTO_JSON json_object *arguments =
        object("{" CONFORMER ", \"macaron_style\": 1, \"use_cnn_module\": 0, "
               "\"transformer_encoder_pos_enc_layer_type\": \"legacy_rel_pos\", "
               "\"transformer_encoder_selfattn_layer_type\": \"legacy_rel_selfattn\"}");
    assert_ok(espnet_arguments_complete(arguments, &error), &error);
    assert_member(arguments, "macaron_style", "true");
    assert_member(arguments, "use_cnn_module", "false");
    assert_member(arguments, "transformer_encoder_pos_enc_layer_type", "\"rel_pos\"");
    assert_member(arguments, "transformer_encoder_selfattn_layer_type", "\"rel_selfattn\"");
    assert_member(arguments, "rel_pos_type", "\"legacy\"");
}

static void several_encoders_get_a_value_each(void **state)
{
    (void)state;
    AUTO_JSON json_object *arguments =
        object("{\"num_encs\": 2, \"etype\": [\"lstm\", \"gru\", \"bgru\"], \"elayers\": 3, "
               "\"dropout_rate\": [0, 0.25], \"adim\": null}");
    assert_ok(espnet_arguments_complete(arguments, &error), &error);
    assert_member(arguments, "model_module", "\"espnet.nets.pytorch_backend.e2e_asr_mulenc:E2E\"");
    assert_member(arguments, "etype", "[\"lstm\", \"gru\"]");
    assert_member(arguments, "elayers", "[3, 3]");
    assert_member(arguments, "dropout_rate", "[0.0, 0.25]");
    assert_member(arguments, "adim", "[320, 320]");
    assert_member(arguments, "eprojs", "320");
}

static void an_old_description_of_two_speakers_names_the_default_module(void **state)
{
    (void)state;
    AUTO_JSON json_object *arguments =
        object("{\"num_spkrs\": 2, \"model_module\": \"espnet.nets.pytorch_backend.e2e_asr:E2E\"}");
    assert_ok(espnet_arguments_complete(arguments, &error), &error);
    assert_member(arguments, "model_module", "\"espnet.nets.pytorch_backend.e2e_asr_mix:E2E\"");
    assert_member(arguments, "spa", "false");
}

static void a_wrong_description_names_the_flag(void **state)
{
    (void)state;
    static const char *const CASES[][2] = {
        {"{\"elayers\": \"2\"}", "--elayers cannot be \"2\""},
        {"{\"elayers\": 2.5}", "--elayers takes a whole number"},
        {"{\"eunits\": 1000000000}", "--eunits must be at most"},
        {"{\"mtlalpha\": NaN}", "--mtlalpha takes a number"},
        {"{\"etype\": [\"lstm\"]}", "--etype cannot be"},
        {"{\"etype\": \"custom\"}", "--etype custom is refused"},
        {"{\"freeze_mods\": {}}", "--freeze-mods cannot be"},
        {"{\"model_module\": 1}", "model_module"},
        {"{\"use_frontend\": true, \"btype\": \"cnn\"}", "--btype takes"},
        {"{\"num_encs\": 3, \"etype\": [\"lstm\", \"gru\"]}", "--etype has 2 values"},
        {"{\"num_encs\": 2, \"elayers\": [1, 0]}", "--elayers must be at least"},
        {"{\"num_encs\": 2, \"weights_ctc_dec\": [1, 1, 1]}", "--weights-ctc-dec has 3 values"},
        {"{" CONFORMER ", \"num_spkrs\": 2}", "--num-spkrs 2 needs the --model-module"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO_JSON json_object *arguments = object(CASES[i][0]);
        assert_fails(espnet_arguments_complete(arguments, &error), &error, CASES[i][1]);
        assert_false(error.usage);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_flag_has_its_own_names_and_a_valid_default),
        cmocka_unit_test(our_own_options_abbreviate_no_flag),
        cmocka_unit_test(an_old_description_gets_the_defaults_that_it_lacks),
        cmocka_unit_test(a_wrong_value_of_an_idle_flag_is_passed_over),
        cmocka_unit_test(a_conformer_is_read_as_espnet_saves_it),
        cmocka_unit_test(several_encoders_get_a_value_each),
        cmocka_unit_test(an_old_description_of_two_speakers_names_the_default_module),
        cmocka_unit_test(a_wrong_description_names_the_flag),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
