#include "asr_train/mapping.h"

#include <string.h>

#include "support/support.h"

#define TRANSFORMER " --model-module espnet.nets.pytorch_backend.e2e_asr_transformer:E2E"
#define TRANSDUCER " --model-module espnet.nets.pytorch_backend.e2e_asr_transducer:E2E"

static Error error;
static int gpus;

static int count_gpus(void)
{
    return gpus;
}

static Settings mapped(const char *line)
{
    AUTO_FREE char *text = string_format("--train-json a --valid-json b --outdir c -b 8 %s", line);
    AUTO(strings_free) Strings words = {0};
    add_words(&words, text);
    AUTO(espnet_request_free) EspnetRequest request = {0};
    Settings settings;
    settings_init(&settings, COMMAND_TRAIN);
    assert_ok(espnet_request_parse(&request, &words, &error), &error);
    assert_ok(map_request(&request, count_gpus, &settings, &error), &error);
    return settings;
}

static void each_optimiser_has_espnets_constants(void **state)
{
    (void)state;
    static const struct {
        const char *line, *opt, *sched;
        double lr, beta, eps, weight_decay;
        int64_t warmup;
    } CASES[] = {
        {"--opt adadelta", "adadelta", "constant", 1, 0.95, 1e-6, 0.5, 0},
        {"--opt adam", "adam", "constant", 1e-3, 0.999, 1e-8, 0.5, 0},
        {"--opt noam" TRANSFORMER, "adam", "noam", 10, 0.98, 1e-9, 0, 25000},
        {"--opt noam --adim 4 --noam-lr 2 --optimizer-warmup 7" TRANSDUCER, "adam", "noam", 2, 0.98,
         1e-9, 0, 7},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO_FREE char *line = string_format("--eps 1e-6 --weight-decay 0.5 %s", CASES[i].line);
        AUTO(settings_free) Settings settings = mapped(line);
        assert_string_equal(settings.opt, CASES[i].opt);
        assert_string_equal(settings.sched, CASES[i].sched);
        assert_near(settings.lr, CASES[i].lr, 0);
        assert_near(settings.betas[0], i == 0 ? 0.95 : 0.9, 0);
        assert_near(settings.betas[1], CASES[i].beta, 0);
        assert_near(settings.eps, CASES[i].eps, 0);
        assert_near(settings.weight_decay, CASES[i].weight_decay, 0);
        assert_near(settings.clip, 5, 0);
        assert_int_equal(settings.warmup, CASES[i].warmup);
    }
}

static void epochs_are_judged_as_in_espnet(void **state)
{
    (void)state;
    static const struct {
        const char *line, *criterion, *stop_on;
        double eps_decay;
        bool return_to_best;
    } CASES[] = {
        {"", "acc", "acc", 0.01, true},
        {"--opt adam --patience 0", "acc", NULL, 0, false},
        {"--mtlalpha 1", "loss", NULL, 0, false},
        {"--mtlalpha 1 --criterion loss --early-stop main/loss_ctc", "loss", "train_ctc_loss", 0.01,
         true},
        {"--criterion loss_eps_decay_only --eps-decay 0.5", "loss", "acc", 0.5, false},
        {"--report-cer --early-stop validation/main/cer", "acc", "ler", 0.01, true},
        {"--early-stop validation/main/loss_att", "acc", "attention_loss", 0.01, true},
        {"--num-encs 2 --early-stop validation/main/cer_ctc2", "acc", "ctc2_cer", 0.01, true},
        {TRANSDUCER, "loss", NULL, 0.01, true},
        {"--early-stop main/loss_trans" TRANSDUCER, "loss", "train_loss", 0.01, true},
        {"--early-stop main/loss_trans --use-lm-loss 1" TRANSDUCER, "loss", "train_rnnt_loss", 0.01,
         true},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        AUTO(settings_free) Settings settings = mapped(CASES[i].line);
        const Regimen *regimen = &settings.regimen;
        assert_string_equal(regimen->criterion, CASES[i].criterion);
        assert_true(string_equal(regimen->stop_on, CASES[i].stop_on));
        assert_int_equal(settings.patience, CASES[i].stop_on ? 3 : 0);
        assert_near(regimen->eps_decay, CASES[i].eps_decay, 0);
        assert_int_equal(regimen->return_to_best, CASES[i].return_to_best);
    }
}

static void gpus_become_ranks_and_batches(void **state)
{
    (void)state;
    static const struct {
        int gpus;
        const char *line, *device, *precision;
        int64_t ranks, size, min_size;
    } CASES[] = {
        {0, "", "auto", "fp32", 0, 8, 1},
        {4, "", "auto", "fp32", 4, 32, 4},
        {4, "--device cpu", "cpu", "fp32", 0, 8, 1},
        {4, "--devices 2", "auto", "fp32", 2, 8, 1},
        {4, "--ngpu 0 --train-dtype float64", "cpu", "fp32", 0, 8, 1},
        {4, "--ngpu 1 --train-dtype O1", "cuda", "bf16", 0, 8, 1},
        {4, "--ngpu 2 --precision bf16", "cuda", "bf16", 2, 16, 2},
        {4, "--ngpu 2 --use-ddp", "cuda", "fp32", 2, 8, 1},
        {1, "--ngpu 4 --devices 1", "cuda", "fp32", 1, 32, 4},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        gpus = CASES[i].gpus;
        AUTO(settings_free) Settings settings = mapped(CASES[i].line);
        assert_string_equal(settings.device, CASES[i].device);
        assert_string_equal(settings.precision, CASES[i].precision);
        assert_int_equal(settings.devices, CASES[i].ranks);
        assert_int_equal(settings.regimen.batches.size, CASES[i].size);
        assert_int_equal(settings.regimen.batches.min_size, CASES[i].min_size);
        assert_int_equal(settings.regimen.batch_for_each_rank, !!strstr(CASES[i].line, "ddp"));
    }
    gpus = 0;
}

static void each_limit_on_batches_finds_its_place(void **state)
{
    (void)state;
    AUTO(settings_free)
    Settings settings = mapped("--batch-count frame --maxlen-in 1 --maxlen-out 2 --batch-bins 3 "
                               "--batch-frames-in 4 --batch-frames-out 5 --batch-frames-inout 6 "
                               "-N 7 --sortagrad -1");
    const BatchRules *rules = &settings.regimen.batches;
    const int64_t limits[] = {rules->max_length_in, rules->max_length_out, rules->bins,
                              rules->frames_in,     rules->frames_out,     rules->frames_in_out,
                              rules->most_batches};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        assert_int_equal(limits[i], i + 1);
    }
    assert_int_equal(rules->count, COUNT_FRAME);
    assert_int_equal(settings.regimen.sortagrad, -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_optimiser_has_espnets_constants),
        cmocka_unit_test(epochs_are_judged_as_in_espnet),
        cmocka_unit_test(gpus_become_ranks_and_batches),
        cmocka_unit_test(each_limit_on_batches_finds_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
