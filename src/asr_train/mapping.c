#include "asr_train/mapping.h"

#include <inttypes.h>
#include <string.h>

#include "asr_train/figures.h"
#include "base/path.h"
#include "settings/espnet_idle.h"

#define VALIDATION "validation/"

typedef struct Mapping {
    EspnetRequest *request;
    Settings *settings;
    Error *error;
} Mapping;

/* The parser has given every key a value of its type. */
static const char *text_of(const Mapping *m, const char *key)
{
    return json_object_get_string(json_member(m->request->arguments, key));
}

static int64_t integer_of(const Mapping *m, const char *key)
{
    return json_object_get_int64(json_member(m->request->arguments, key));
}

static double real_of(const Mapping *m, const char *key)
{
    return json_object_get_double(json_member(m->request->arguments, key));
}

static bool is_on(const Mapping *m, const char *key)
{
    return json_object_get_boolean(json_member(m->request->arguments, key));
}

static bool given(const Mapping *m, const char *flag)
{
    return strings_contain(&m->request->given, flag);
}

static void note(const Mapping *m, const char *line)
{
    strings_add(&m->request->notices, line);
}

/* As from a file: above the family's defaults, and below our own options. */
static bool set(const Mapping *m, const char *name, const char *text)
{
    const Option *option = option_find(COMMAND_TRAIN, name, m->error);
    return option && option_set(m->settings, option, text, SOURCE_FILE, m->error);
}

static bool copy(const Mapping *m, const char *name, const char *key)
{
    return set(m, name, text_of(m, key));
}

static bool map_files(const Mapping *m)
{
    static const char *const NEEDED[][3] = {{"train", "train_json", "--train-json DATA"},
                                            {"val", "valid_json", "--valid-json DATA"},
                                            {"exp", "outdir", "--outdir DIR"}};
    for (size_t i = 0; i < COUNT_OF(NEEDED); i++) {
        if (!text_of(m, NEEDED[i][1])) {
            return FAIL_USAGE(m->error, "%s is required", NEEDED[i][2]);
        }
        if (!copy(m, NEEDED[i][0], NEEDED[i][1])) {
            return false;
        }
    }
    AUTO_FREE char *base = path_join(m->settings->exp, "model.json");
    return set(m, "base", base);
}

static bool map_run(const Mapping *m)
{
    const char *interval =
        integer_of(m, "save_interval_iters") > 0 ? text_of(m, "save_interval_iters") : "epoch";
    return copy(m, "seed", "seed") && copy(m, "epochs", "epochs") &&
           (!given(m, "n-iter-processes") || copy(m, "workers", "n_iter_processes")) &&
           set(m, "augment", "on") && set(m, "speed-perturb", "off") &&
           set(m, "normalizer", "none") && set(m, "monitor", "loss") &&
           set(m, "log-interval", "1") && set(m, "val-interval", interval) &&
           set(m, "save-interval", interval);
}

static bool map_noam(const Mapping *m)
{
    if (m->request->module & RNN_MODULES) {
        return FAIL_USAGE(m->error, "--opt noam needs --transformer-lr and its warm-up, which the "
                                    "RNN model lacks; choose adadelta or adam");
    }
    bool transducer = m->request->module == MODULE_TRANSDUCER;
    if (transducer && integer_of(m, "noam_adim") == 0) {
        return FAIL_USAGE(m->error, "--opt noam needs a transducer's --noam-adim, as in ESPnet");
    }
    return set(m, "opt", "adam") && set(m, "sched", "noam") &&
           copy(m, "lr", transducer ? "noam_lr" : "transformer_lr") &&
           copy(m, "warmup", transducer ? "optimizer_warmup_steps" : "transformer_warmup_steps") &&
           set(m, "betas", "0.9,0.98") && set(m, "eps", "1e-9") && set(m, "weight-decay", "0");
}

static bool map_optimizer(const Mapping *m)
{
    const char *opt = text_of(m, "opt");
    bool adadelta = string_equal(opt, "adadelta");
    m->settings->regimen.gradient_noise = is_on(m, "grad_noise");
    if (!copy(m, "accum", "accum_grad") || !copy(m, "clip", "grad_clip")) {
        return false;
    }
    if (string_equal(opt, "noam")) {
        return map_noam(m);
    }
    return set(m, "opt", opt) && set(m, "sched", "constant") && set(m, "warmup", "0") &&
           set(m, "lr", adadelta ? "1" : "1e-3") &&
           set(m, "betas", adadelta ? "0.95,0.95" : "0.9,0.999") &&
           set(m, "eps", adadelta ? text_of(m, "eps") : "1e-8") &&
           copy(m, "weight-decay", "weight_decay");
}

/* What the model is, if that has no accuracy; or else NULL. */
static const char *kind_without_accuracy(const Mapping *m)
{
    return m->request->module == MODULE_TRANSDUCER ? "a transducer"
           : real_of(m, "mtlalpha") == 1           ? "pure CTC"
                                                   : NULL;
}

void map_criterion(EspnetRequest *request, Regimen *regimen)
{
    const Mapping *m = &(Mapping){request};
    const char *criterion = text_of(m, "criterion");
    bool by_accuracy = string_equal(criterion, "acc");
    bool blind = by_accuracy && kind_without_accuracy(m);
    regimen->criterion = string_copy(by_accuracy && !blind ? "acc" : "loss");
    if (!string_equal(text_of(m, "opt"), "adadelta")) {
        return;
    }
    if (blind && m->request->module != MODULE_TRANSDUCER) {
        note(m, "pure CTC has no accuracy, so --criterion acc never decays --eps, as in ESPnet; "
                "--criterion loss would");
        return;
    }
    if (blind) { /* ESPnet fails at the end of the first epoch */
        note(m, "a transducer has no accuracy, so --criterion acc is taken as loss");
    }
    regimen->eps_decay = real_of(m, "eps_decay");
    regimen->return_to_best = !string_equal(criterion, "loss_eps_decay_only");
}

static bool refuse_unknown_score(const Mapping *m, const char *key)
{
    AUTO(buffer_free) Buffer logged = {0};
    for (const Figure *figure = FIGURES; figure < FIGURES + FIGURE_COUNT; figure++) {
        AUTO_FREE char *need = figure_need(figure, m->request->arguments, m->request->module);
        if (!need) {
            buffer_printf(&logged, "%s%s", logged.length ? "|" : "", figure->espnets);
        }
    }
    AUTO(buffer_free) Buffer names = {0};
    append_words(&names, logged.data, "", "or");
    return FAIL_USAGE(m->error,
                      "--early-stop-criterion %s is no score of the log; give main/ or " VALIDATION
                      "main/, and then %s",
                      key, names.data);
}

static bool map_early_stop(const Mapping *m)
{
    const char *key = text_of(m, "early_stop_criterion");
    if (integer_of(m, "patience") == 0) {
        return true;
    }
    if (string_equal(key, VALIDATION "main/acc") && kind_without_accuracy(m)) {
        array_push(&m->request->notices,
                   string_format("%s has no accuracy, so the run never stops early, as in ESPnet; "
                                 "--early-stop-criterion " VALIDATION "main/loss would let it",
                                 kind_without_accuracy(m)));
        return true;
    }
    bool of_steps = !string_starts_with(key, VALIDATION);
    for (const Figure *figure = FIGURES; figure < FIGURES + FIGURE_COUNT; figure++) {
        AUTO_FREE char *name =
            string_format("%smain/%s", of_steps ? "" : VALIDATION, figure->espnets);
        if (!string_equal(key, name)) {
            continue;
        }
        AUTO_FREE char *need = of_steps && word_is_among(figure->espnets, "cer|wer")
                                   ? string_copy(VALIDATION " in front")
                                   : figure_need(figure, m->request->arguments, m->request->module);
        if (need) {
            return FAIL_USAGE(m->error, "--early-stop-criterion %s is never logged; it needs %s",
                              key, need);
        }
        const char *ours = figure_source(figure, m->request->arguments)->ours;
        m->settings->regimen.stop_on = string_format("%s%s", of_steps ? "train_" : "", ours);
        return copy(m, "patience", "patience");
    }
    return refuse_unknown_score(m, key);
}

static bool map_own_options(const Mapping *m)
{
    struct json_object_iter member;
    json_object_object_foreachC (m->request->own, member) {
        const Option *option = option_find(COMMAND_TRAIN, member.key, m->error);
        for (size_t i = 0; i < json_object_array_length(member.val); i++) {
            const char *text = json_object_get_string(json_object_array_get_idx(member.val, i));
            if (!option_set(m->settings, option, text, SOURCE_FLAG, m->error)) {
                return false;
            }
        }
    }
    return true;
}

/* After our own options, which win. */
static bool map_machine(const Mapping *m, int (*count_gpus)(void))
{
    Settings *settings = m->settings;
    bool has_device = settings_given(settings, &settings->device);
    bool has_ranks = settings_given(settings, &settings->devices);
    if (!given(m, "ngpu") && !has_ranks) {
        json_set_int(m->request->arguments, "ngpu",
                     string_equal(settings->device, "cpu") ? 0 : count_gpus());
    }
    int64_t gpus = integer_of(m, "ngpu");
    if (given(m, "ngpu") && !has_device) {
        if (gpus > 0 && !m->request->dry_run && count_gpus() == 0) {
            return FAIL(m->error,
                        "--ngpu %" PRId64 ", but no GPU is visible; --ngpu 0 trains on the CPU",
                        gpus);
        }
        settings_default(settings, &settings->device, gpus > 0 ? "cuda" : "cpu");
    }
    bool wide = word_is_among(text_of(m, "train_dtype"), "float32|float64|O0");
    settings_default(settings, &settings->precision, wide ? "fp32" : "bf16");
    return gpus <= 1 || has_ranks || copy(m, "devices", "ngpu");
}

static bool map_batches(const Mapping *m)
{
    static const char *const COUNTS[] = {
        [COUNT_AUTO] = "auto", [COUNT_SEQ] = "seq", [COUNT_BIN] = "bin", [COUNT_FRAME] = "frame"};
    Regimen *regimen = &m->settings->regimen;
    regimen->has_batches = true;
    regimen->sortagrad = integer_of(m, "sortagrad");
    regimen->batch_for_each_rank = is_on(m, "use_ddp");
    int64_t sharers = regimen->batch_for_each_rank ? 1 : MAX(integer_of(m, "ngpu"), 1);
    BatchRules *rules = &regimen->batches;
    *rules = (BatchRules){.size = integer_of(m, "batch_size") * sharers,
                          .max_length_in = integer_of(m, "maxlen_in"),
                          .max_length_out = integer_of(m, "maxlen_out"),
                          .bins = integer_of(m, "batch_bins"),
                          .frames_in = integer_of(m, "batch_frames_in"),
                          .frames_out = integer_of(m, "batch_frames_out"),
                          .frames_in_out = integer_of(m, "batch_frames_inout"),
                          .min_size = sharers,
                          .most_batches = MAX(integer_of(m, "minibatches"), 0)};
    while (!string_equal(COUNTS[rules->count], text_of(m, "batch_count"))) {
        rules->count++;
    }
    if (sharers > 1 && rules->size > 0) {
        array_push(&m->request->notices,
                   string_format("--ngpu %" PRId64 " makes --batch-size %" PRId64 ", as in ESPnet",
                                 sharers, rules->size));
    }
    /* So that wrong rules are found before the data is read. */
    BatchSet none = {0};
    bool ok = batchset_make(rules, NULL, 0, &none, m->error);
    batchset_free(&none);
    return ok;
}

bool map_request(EspnetRequest *request, int (*count_gpus)(void), Settings *settings, Error *error)
{
    Mapping m = {request, settings, error};
    settings->regimen.arguments = json_object_get(request->arguments);
    map_criterion(request, &settings->regimen);
    idle_flags_note(request->arguments, request->module, &request->notices);
    if (!map_files(&m) || !map_run(&m) || !map_optimizer(&m) || !map_early_stop(&m) ||
        !map_own_options(&m) || !map_machine(&m, count_gpus) || !map_batches(&m)) {
        return false;
    }
    settings->regimen.config = espnet_request_document(request);
    return true;
}
