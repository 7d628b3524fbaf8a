/* Opening and saving a .nemo file, and the family's defaults. */
#include "models/nemo/family.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "models/export.h"
#include "models/nemo/nemo.h"
#include "models/weights.h"

#define ARCHIVE "model.nemo"

/* The most that is heard in one piece, and the most that --maxdur can raise it to. */
#define WINDOW_SECONDS 60.0
#define LONGEST_WINDOW_SECONDS 3600.0

typedef struct ModelClass {
    const char *module;
    const char *name;
    bool subword;
    bool ctc;
    bool rnnt;
} ModelClass;

static const ModelClass CLASSES[] = {
    {"ctc_models", "EncDecCTCModel", .ctc = true},
    {"ctc_bpe_models", "EncDecCTCModelBPE", true, .ctc = true},
    {"rnnt_models", "EncDecRNNTModel", .rnnt = true},
    {"rnnt_bpe_models", "EncDecRNNTBPEModel", true, .rnnt = true},
    {"hybrid_rnnt_ctc_models", "EncDecHybridRNNTCTCModel", .ctc = true, .rnnt = true},
    {"hybrid_rnnt_ctc_bpe_models", "EncDecHybridRNNTCTCBPEModel", true, .ctc = true, .rnnt = true},
};

static const char *class_name(const char *target)
{
    const char *dot = strrchr(target, '.');
    return dot ? dot + 1 : target;
}

int nemo_class(const Section *section, const char *classes)
{
    const char *target = section_text(section, "_target_", NULL);
    AUTO_FREE char *copy = string_copy(classes);
    char *rest = copy;
    for (int place = 0; target && rest; place++) {
        if (string_equal(strsep(&rest, "|"), class_name(target))) {
            return place;
        }
    }
    section_fail(section, "_target_", "is %s, and Stapes supports only %s",
                 target ? target : "missing", classes);
    return 0;
}

Initialiser nemo_initialiser(const Section *section, bool fresh)
{
    const char *modes = "xavier_uniform|xavier_normal|kaiming_uniform|kaiming_normal";
    if (section_is_null(section, "init_mode") || !fresh) {
        return INITIALISE_TORCH;
    }
    return INITIALISE_XAVIER_UNIFORM + section_choice(section, "init_mode", 0, modes);
}

/* A training YAML file names no class, so its sections tell. */
static bool read_class(Nemo *nemo, Error *error)
{
    json_object *config = nemo->archive.config;
    const char *target = NULL;
    if (!json_get_string(config, "target", &target, error)) {
        return false;
    }
    if (!target) {
        nemo->subword = json_member(config, "tokenizer") || !json_member(config, "labels");
        nemo->rnnt.present = json_member(config, "joint");
        nemo->ctc.present = !nemo->rnnt.present || json_member(config, "aux_ctc");
        return json_member(config, "encoder") ||
               FAIL(error, "it has no encoder section, so it is not a NeMo recogniser");
    }
    for (const ModelClass *kind = CLASSES; kind < CLASSES + COUNT_OF(CLASSES); kind++) {
        if (string_equal(class_name(target), kind->name)) {
            nemo->subword = kind->subword;
            nemo->ctc.present = kind->ctc;
            nemo->rnnt.present = kind->rnnt;
            return true;
        }
    }
    return FAIL(error, "target is %s, and Stapes supports only CTC, transducer and hybrid models",
                target);
}

/* NeMo's restore_from picks the class by this, and fails on values that are still to be given. */
static void complete_config(Nemo *nemo)
{
    json_object *config = nemo->archive.config;
    const ModelClass *kind = CLASSES;
    while (kind->subword != nemo->subword || kind->ctc != nemo->ctc.present ||
           kind->rnnt != nemo->rnnt.present) {
        kind++;
    }
    const char *old = json_object_get_string(json_member(config, "target"));
    if (!old || !string_equal(class_name(old), kind->name)) {
        AUTO_FREE char *target =
            string_format("nemo.collections.asr.models.%s.%s", kind->module, kind->name);
        json_set_string(config, "target", target);
    }
    static const char *const sets[] = {"train_ds", "validation_ds", "test_ds"};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        json_object *set = json_member(config, sets[i]);
        if (string_equal(json_object_get_string(json_member(set, "manifest_filepath")), "???")) {
            json_set_string(set, "manifest_filepath", NULL);
        }
    }
    if (!json_member(config, "validation_ds")) { /* its transcribe() reads this */
        json_object *set = json_object_new_object();
        json_set_string(set, "manifest_filepath", NULL);
        json_set_int(set, "sample_rate", nemo->model.sample_rate);
        json_object_object_add(config, "validation_ds", set);
    }
}

/* Top-level keys that are not read here are kept: they belong to NeMo's data sets and trainer. */
static void refuse_training_tricks(const Section *top)
{
    Section intermediate = section_within(top, "interctc");
    section_only_in_training(&intermediate, "loss_weights", "[]");
    Section noise = section_within(top, "variational_noise");
    section_only_in_training(&noise, "std", "0");
    section_only_in_training(top, "normalize_joint_txu", "false");
    section_only_in_training(top, "normalize_encoder_norm", "false");
    section_only_in_training(top, "normalize_decoder_norm", "false");
    section_only_in_training(top, "normalize_joint_norm", "false");
    section_only(top, "adapters", "{}");
}

static bool declare_network(Nemo *nemo, Settings *settings, Error *error)
{
    ConfigReader reader = {.training = settings->command == COMMAND_TRAIN};
    Section top = {&reader, nemo->archive.config};
    refuse_training_tricks(&top);
    nemo_read_features(nemo, &top, settings);
    Section encoder = section_within(&top, "encoder");
    bool convolutional = nemo_class(&encoder, "ConformerEncoder|ConvASREncoder") == 1;
    if (section_int(&encoder, "feat_in", REQUIRED, 1, MAX_WIDTH) != nemo->features.bins) {
        section_fail(&encoder, "feat_in", "differs from preprocessor.features");
    }
    if (convolutional) {
        nemo_declare_jasper(nemo, &encoder, settings);
    } else {
        nemo_declare_conformer(nemo, &encoder, settings);
    }
    section_close(&encoder);
    nemo_declare_heads(nemo, &top, settings);
    return config_reader_finish(&reader, error);
}

static void set_defaults(const Nemo *nemo, Settings *settings)
{
    if (settings->command != COMMAND_TRAIN) {
        return;
    }
    bool untrained = model_began_untrained(&nemo->model, settings) ||
                     (settings->tokenizer && !settings->extend_vocab);
    settings_default(settings, &settings->bd, "100");
    settings_default(settings, &settings->maxdur, "45");
    settings_default(settings, &settings->lr, untrained ? "1e-3" : "1e-4");
    settings_default(settings, &settings->betas,
                     string_equal(settings->opt, "novograd") ? "0.95,0.98" : "0.9,0.98");
    settings_default(settings, &settings->weight_decay, "1e-3");
    settings_default(settings, &settings->epochs, untrained ? "50" : "10");
}

/* A short --maxdur leaves the window as it is, so that validation scores as `eval` does. */
static size_t window_samples(const Model *model, const Settings *settings)
{
    /* At the slowest speed, a clip is a ninth longer. */
    double longest_clip = settings->command == COMMAND_TRAIN ? settings->maxdur * 9 / 8 : 0;
    double seconds = fmin(fmax(longest_clip, WINDOW_SECONDS), LONGEST_WINDOW_SECONDS);
    return (size_t)(seconds * model->sample_rate);
}

static bool open_model(Model *model, const char *path, Settings *settings, Error *error)
{
    Nemo *nemo = (Nemo *)model;
    if (!nemo_archive_read(path, &nemo->archive, error)) {
        return false;
    }
    model->weights = TAKE(nemo->archive.weights);
    if (!read_class(nemo, error) || !nemo_open_vocabulary(nemo, settings, error) ||
        !declare_network(nemo, settings, error) || !nemo_open_front_end(nemo, error) ||
        !weights_add_counters(model, error)) {
        return FAIL_WITHIN(error, "%s", model->path);
    }
    complete_config(nemo);
    set_defaults(nemo, settings);
    model->window_samples = window_samples(model, settings);
    if (settings->command == COMMAND_TRAIN && !model->weights &&
        json_member(nemo->archive.config, "optim")) {
        notice("%s gives the architecture only: the options decide the data and the optimiser, "
               "whatever its train_ds and optim say",
               model->path);
    }
    return true;
}

static void close_model(Model *model)
{
    Nemo *nemo = (Nemo *)model;
    nemo_archive_free(&nemo->archive);
    front_end_free(nemo->front_end);
    vocabulary_free(nemo->vocabulary);
    buffer_free(&nemo->punctuation);
    encoder_free(&nemo->encoder);
    coverage_free(&nemo->coverage);
}

static bool save(const Model *model, const char *folder, Error *error)
{
    const NemoArchive *archive = &((const Nemo *)model)->archive;
    AUTO_FREE char *path = path_join(folder, ARCHIVE);
    ModelTensors tensors = weights_list(model);
    AUTO_FREE StoredTensor *list = tensors.list;
    NemoContents contents = {archive->config, &archive->artifacts, list,
                             tensors.count,   weights_write,       &tensors};
    return nemo_archive_write(path, &contents, error);
}

static void describe(const Model *model, json_object *facts)
{
    const Nemo *nemo = (const Nemo *)model;
    const Encoder *encoder = &nemo->encoder;
    json_object *config = nemo->archive.config;
    const char *type = nemo->vocabulary ? vocabulary_type(nemo->vocabulary) : NULL;
    json_set_string(facts, "class",
                    class_name(json_object_get_string(json_member(config, "target"))));
    json_set_string(facts, "encoder", encoder->jasper.block_count ? "jasper" : "conformer");
    json_set_int(facts, "width", model->width);
    json_set_int(facts, "encoder_layers",
                 encoder->jasper.block_count + encoder->conformer.layer_count);
    json_set_string(facts, "tokenizer", nemo->subword ? type : "labels");
    json_set_int(facts, "vocab_size", nemo->blank);
    json_set_int(facts, "mel_bins", nemo->features.bins);
    json_set_real(facts, "frame_seconds",
                  (double)encoder->factor * nemo->features.hop / model->sample_rate);
    json_set_real(facts, "window_seconds", (double)model->window_samples / model->sample_rate);
    json_set_string(facts, "frontend", nemo->features.mirrored ? "legacy" : "current");

    json_object *heads = json_object_new_array();
    for (int i = 0; i < model->head_count; i++) {
        json_object_array_add(heads, json_object_new_string(model->heads[i]));
    }
    json_object_object_add(facts, "decoders", heads);
    json_object *contexts = json_member(json_member(config, "encoder"), "att_context_size");
    json_object_object_add(facts, "att_context", json_object_get(contexts));
    Error why_not;
    json_set_bool(facts, "streams", nemo_streams(nemo, &why_not));
}

static const ExportFormat EXPORTS[] = {{"nemo", ARCHIVE, ".nemo"}, {0}};

const Family NEMO_FAMILY = {
    .name = "nemo",
    .options = "dropout|tokenizer|extend-vocab|att-context|ctc-weight|frontend",
    .size = sizeof(Nemo),
    .traits = {.warms_from_one = true},
    .choose_files = nemo_choose_files,
    .knows_name = nemo_knows_name,
    .recognises = nemo_recognises,
    .open = open_model,
    .close = close_model,
    .save = save,
    .exports = EXPORTS,
    .describe = describe,
    .admit = nemo_admit,
    .admit_set = nemo_admit_set,
    .adapt = nemo_adapt,
    .label = nemo_label,
    .feature_shape = nemo_feature_shape,
    .featurize = nemo_featurize,
    .add_losses = nemo_add_losses,
    .transcribe = nemo_transcribe,
    .listen = nemo_listen,
};
