/* Reading and writing a model's folder. */
#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "formats/omegaconf.h"
#include "formats/yaml.h"
#include "models/funasr/family.h"
#include "models/funasr/funasr.h"
#include "models/weights.h"

enum { MOST_CONFIG_BYTES = 16 << 20, MOST_CARRIED_BYTES = 64 << 20 };

/* What FunASR's trainer adds about its own run when it saves a configuration. */
#define RUN_KEYS                                                                              \
    "init_param|config|model_path|output_dir|train_data_set_list|valid_data_set_list|device|" \
    "freeze_param|lora_only|lora_bias"

/* A key that a saved folder points at one of its own files. */
typedef struct KeptPath {
    char *key;
    char *name;    /* NULL leaves the key without a value */
    Buffer copied; /* the file, if the model does not write it */
} KeptPath;

typedef struct FunasrFolder {
    char *path;
    ARRAY(KeptPath) kept;
} FunasrFolder;

static bool is_yaml(const char *path)
{
    return (string_ends_with(path, ".yaml") || string_ends_with(path, ".yml")) &&
           !path_is_folder(path);
}

static bool is_mapping(json_object *value)
{
    return json_object_is_type(value, json_type_object);
}

static const char *text_of(json_object *value)
{
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
}

static char *folder_of(const char *path)
{
    return path_is_folder(path) ? string_copy(path) : path_parent(path);
}

/* The members of configuration.json's file_path_metas mirror config.yaml's, and name files. */
static json_object *read_path_map(const char *folder, Error *error)
{
    AUTO_FREE char *path = path_join(folder, FUNASR_PATHS);
    AUTO_JSON json_object *whole =
        path_exists(path) ? json_read_object(path, error) : json_object_new_object();
    json_object *map = json_member(whole, "file_path_metas");
    return !whole ? NULL : is_mapping(map) ? json_object_get(map) : json_object_new_object();
}

static char *mapped_file(const char *folder, json_object *map, const char *key, const char *usual)
{
    const char *name = text_of(json_member(map, key));
    return path_join(folder, name && folder_has(folder, name) ? name : usual);
}

static json_object *read_yaml(const char *path, Error *error)
{
    AUTO(buffer_free) Buffer text = {0};
    return file_read(path, MOST_CONFIG_BYTES, &text, error)
               ? yaml_parse_omegaconf(path, &text, error)
               : NULL;
}

/* The path is a folder, a file of weights in one, such as model.pt.best, or a YAML file. */
static char *find_config(const char *path)
{
    if (is_yaml(path)) {
        return string_copy(path);
    }
    Error ignored;
    AUTO_FREE char *folder = folder_of(path);
    AUTO_JSON json_object *map = read_path_map(folder, &ignored);
    return mapped_file(folder, map, "config", FUNASR_CONFIG);
}

/* NULL unless the path is FunASR's. ESPnet2's files have the same keys, but no class's name. */
static char *class_of(const char *path)
{
    AUTO_FREE char *config_path = find_config(path);
    bool possible = path_is_folder(path) || is_yaml(path) || strstr(path_name(path), ".pt");
    if (!possible || !path_is_regular_file(config_path)) {
        return NULL;
    }
    Error ignored;
    AUTO_JSON json_object *config = read_yaml(config_path, &ignored);
    const char *name = text_of(json_member(config, "model"));
    bool has_parts = json_member(config, "model_conf") || json_member(config, "frontend") ||
                     json_member(config, "encoder") || json_member(config, "audio_encoder");
    return name && isupper((unsigned char)name[0]) && has_parts ? string_copy(name) : NULL;
}

bool funasr_is(const char *path, const char *class_name)
{
    AUTO_FREE char *name = class_of(path);
    return string_equal(name, class_name);
}

/* Takes the value. The parts of the key are joined by dots. */
static void set_nested(json_object *mapping, const char *key, json_object *value)
{
    AUTO_FREE char *copy = string_copy(key);
    char *rest = copy;
    while (strchr(rest, '.')) {
        const char *part = strsep(&rest, ".");
        if (!is_mapping(json_member(mapping, part))) {
            json_object_object_add(mapping, part, json_object_new_object());
        }
        mapping = json_member(mapping, part);
    }
    json_object_object_add(mapping, rest, value);
}

static json_object *get_nested(json_object *value, const char *key)
{
    AUTO_FREE char *copy = string_copy(key);
    for (char *rest = copy; rest;) {
        value = json_member(value, strsep(&rest, "."));
    }
    return value;
}

static KeptPath *keep(FunasrFolder *folder, const char *key, const char *name)
{
    size_t i = 0;
    while (i < folder->kept.count && !string_equal(folder->kept.items[i].key, key)) {
        i++;
    }
    if (i == folder->kept.count) {
        array_push(&folder->kept, (KeptPath){string_copy(key)});
    }
    KeptPath *kept = &folder->kept.items[i];
    char *copy = name ? string_copy(name) : NULL;
    free(kept->name);
    kept->name = copy;
    buffer_free(&kept->copied);
    return kept;
}

void funasr_keep_path(Funasr *funasr, const char *key, const char *name)
{
    keep(funasr->folder, key, name);
}

/* Points a key at a file of the folder. A small one is read now, to be saved with the model even if
 * nothing here has a use for it: FunASR may, and the folder may be gone by then. */
static bool place_file(Funasr *funasr, const char *key, const char *name, Error *error)
{
    set_nested(funasr->config, key, json_object_new_string(name));
    AUTO_FREE char *path = path_join(funasr->folder->path, name);
    struct stat file;
    if (strchr(name, '/') || stat(path, &file) != 0 || !S_ISREG(file.st_mode) ||
        file.st_size == 0 || file.st_size > MOST_CARRIED_BYTES) {
        return true;
    }
    return file_read(path, MOST_CARRIED_BYTES, &keep(funasr->folder, key, name)->copied, error);
}

/* FunASR passes over a file that the map names and the folder lacks. SenseVoice without its am.mvn
 * would then hear nonsense, so the key is set, and its reader fails. Nano has no statistics. */
static bool is_missed(const Funasr *funasr, const char *key)
{
    return string_equal(key, FUNASR_MVN_KEY) && !get_nested(funasr->config, key) &&
           funasr->model.weights &&
           string_equal(text_of(json_member(funasr->config, "model")), "SenseVoiceSmall");
}

static bool apply_map(Funasr *funasr, json_object *map, const char *prefix, Error *error)
{
    bool ok = true;
    json_object_iter member;
    json_object_object_foreachC (map, member) {
        AUTO_FREE char *key = string_format("%s%s", prefix, member.key);
        AUTO_FREE char *within = string_format("%s.", key);
        const char *name = text_of(member.val);
        if (is_mapping(member.val)) {
            ok = ok && apply_map(funasr, member.val, within, error);
        } else if (name && !string_equal(key, "init_param") && !string_equal(key, "config") &&
                   (folder_has(funasr->folder->path, name) || is_missed(funasr, key))) {
            ok = ok && place_file(funasr, key, name, error);
        }
    }
    return ok;
}

/* What FunASR looks for in a folder without a map. */
static bool apply_usual_names(Funasr *funasr, Error *error)
{
    static const char *const usual[][2] = {
        {"tokenizer_conf.token_list", "tokens.txt"},
        {"tokenizer_conf.token_list", "tokens.json"},
        {"tokenizer_conf.seg_dict", "seg_dict"},
        {"tokenizer_conf.bpemodel", "bpe.model"},
        {FUNASR_MVN_KEY, FUNASR_MVN},
    };
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(usual); i++) {
        ok = !folder_has(funasr->folder->path, usual[i][1]) ||
             place_file(funasr, usual[i][0], usual[i][1], error);
    }
    return ok;
}

/* A model that was saved from within DistributedDataParallel has this before every name. */
static char *unwrap(const char *name)
{
    return string_copy(string_starts_with(name, "module.") ? name + strlen("module.") : name);
}

static bool open_file(Funasr *funasr, const char *file, Error *error)
{
    funasr->model.weights = tensor_file_open(file, error);
    return funasr->model.weights && tensor_file_rename(funasr->model.weights, unwrap, error);
}

static bool open_weights(Funasr *funasr, const char *path, const Settings *settings,
                         json_object *map, Error *error)
{
    if (settings->weights) {
        return open_file(funasr, settings->weights, error);
    }
    if (is_yaml(path)) {
        return true;
    }
    AUTO_FREE char *file = path_is_folder(path)
                               ? mapped_file(path, map, "init_param", FUNASR_WEIGHTS)
                               : string_copy(path);
    if (!path_exists(file)) {
        return FAIL(error, "%s has no %s; give its %s to train that architecture from scratch",
                    path, FUNASR_WEIGHTS, FUNASR_CONFIG);
    }
    return open_file(funasr, file, error);
}

bool funasr_open(Funasr *funasr, const char *path, const Settings *settings, Error *error)
{
    FunasrFolder *folder = funasr->folder = allocate(1, sizeof *folder);
    folder->path = folder_of(path);
    funasr->model.text_folder = string_copy(folder->path);

    /* A YAML file of another name is not the one that its folder's files belong to. */
    bool alone = is_yaml(path) && !string_equal(path_name(path), FUNASR_CONFIG);
    AUTO_JSON json_object *map =
        alone ? json_object_new_object() : read_path_map(folder->path, error);
    AUTO_FREE char *config_path = find_config(path);
    funasr->config = map ? read_yaml(config_path, error) : NULL;
    if (!funasr->config || !open_weights(funasr, path, settings, map, error) ||
        !apply_map(funasr, map, "", error) ||
        (!alone && json_object_object_length(map) == 0 && !apply_usual_names(funasr, error))) {
        return false;
    }
    AUTO_JSON json_object *unresolved = funasr->config;
    funasr->config = omegaconf_resolve(unresolved, NULL, error);
    return funasr->config || FAIL_WITHIN(error, "%s", config_path);
}

void funasr_close(Funasr *funasr)
{
    funasr_free_features(funasr);
    funasr_free_encoder(funasr);
    json_object_put(TAKE(funasr->config));
    FunasrFolder *folder = TAKE(funasr->folder);
    if (!folder) {
        return;
    }
    for (size_t i = 0; i < folder->kept.count; i++) {
        free(folder->kept.items[i].key);
        free(folder->kept.items[i].name);
        buffer_free(&folder->kept.items[i].copied);
    }
    free(folder->kept.items);
    free(folder->path);
    free(folder);
}

char *funasr_path(const Funasr *funasr, const Section *section, const char *key)
{
    const char *value = section_text(section, key, NULL);
    if (!value) {
        return NULL;
    }
    const char *folder = funasr->folder->path;
    if (!folder_has(folder, value) && path_exists(value)) {
        return string_copy(value);
    }
    /* FunASR's trainer records the paths of the machine that it ran on. */
    const char *name = path_name(value);
    bool moved = !folder_has(folder, value) && name[0] && folder_has(folder, name);
    return path_join(folder, moved ? name : value);
}

void funasr_pass_trainer_keys(const Section *top, const Settings *settings)
{
    if (top->reader->training && section_get(top, "freeze_param") &&
        !settings_given(settings, &settings->freeze)) {
        section_fail(top, "freeze_param",
                     "is not applied; give --freeze with those prefixes, or none");
    }
    section_pass(top, RUN_KEYS);
    section_pass(top, "model|dataset|dataset_conf|train_conf|optim|optim_conf|scheduler|"
                      "scheduler_conf|seed|debug|enable_tf32|cudnn_enabled|cudnn_benchmark|"
                      "cudnn_deterministic|backend|use_fsdp|use_deepspeed|deepspeed_config|ngpu|"
                      "ncpu|hub|model_revision|is_training|check_latest|disable_update|disable_log|"
                      "disable_pbar|log_level|trust_remote_code|remote_code|ignore_init_mismatch");
    section_only(top, "scope_map", "[]");
    section_only(top, "excludes", "[]");
}

/* Gives the new value to every member of that name that has the old one, as references made them.
 */
static void replace_copies(json_object *mapping, json_object *map, const char *prefix,
                           const KeptPath *kept, const char *old)
{
    const char *dot = strrchr(kept->key, '.');
    json_object_iter member;
    json_object_object_foreachC (mapping, member) {
        AUTO_FREE char *key = string_format("%s%s", prefix, member.key);
        AUTO_FREE char *within = string_format("%s.", key);
        if (is_mapping(member.val)) {
            replace_copies(member.val, map, within, kept, old);
        } else if (dot && string_equal(member.key, dot + 1) &&
                   string_equal(text_of(member.val), old)) {
            json_object_set_string(member.val, kept->name);
            set_nested(map, key, json_object_new_string(kept->name));
        }
    }
}

static void point_at_own_files(const Funasr *funasr, json_object *config, json_object *map)
{
    AUTO_FREE char *run_keys = string_copy(RUN_KEYS);
    for (char *rest = run_keys; rest;) {
        json_object_object_del(config, strsep(&rest, "|"));
    }
    json_set_string(map, "init_param", FUNASR_WEIGHTS);
    json_set_string(map, "config", FUNASR_CONFIG);
    const FunasrFolder *folder = funasr->folder;
    for (size_t i = 0; i < folder->kept.count; i++) {
        const KeptPath *kept = &folder->kept.items[i];
        const char *old = text_of(get_nested(funasr->config, kept->key));
        if (old && kept->name) {
            replace_copies(config, map, "", kept, old);
        }
    }
    for (size_t i = 0; i < folder->kept.count; i++) {
        const KeptPath *kept = &folder->kept.items[i];
        set_nested(config, kept->key, kept->name ? json_object_new_string(kept->name) : NULL);
        if (kept->name) {
            set_nested(map, kept->key, json_object_new_string(kept->name));
        }
    }
}

static bool save_configuration(const Funasr *funasr, const char *folder, Error *error)
{
    AUTO_JSON json_object *config = NULL;
    json_object_deep_copy(funasr->config, &config, NULL);
    json_object *map = json_object_new_object();
    point_at_own_files(funasr, config, map);

    AUTO_JSON json_object *paths = json_object_new_object();
    json_set_string(paths, "framework", "pytorch");
    json_set_string(paths, "task", "auto-speech-recognition");
    set_nested(paths, "model.type", json_object_new_string("funasr"));
    set_nested(paths, "pipeline.type", json_object_new_string("funasr-pipeline"));
    json_object_object_add(paths, "file_path_metas", map);

    AUTO_FREE char *config_path = path_join(folder, FUNASR_CONFIG);
    AUTO_FREE char *paths_path = path_join(folder, FUNASR_PATHS);
    return yaml_write(config_path, config, error) && json_write(paths_path, paths, error);
}

bool funasr_save(const Funasr *funasr, const char *folder, Error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < funasr->folder->kept.count; i++) {
        const KeptPath *kept = &funasr->folder->kept.items[i];
        if (kept->copied.length > 0) {
            AUTO_FREE char *path = path_join(folder, kept->name);
            ok = path_exists(path) ||
                 file_write(path, kept->copied.data, kept->copied.length, error);
        }
    }
    AUTO_FREE char *weights = path_join(folder, FUNASR_WEIGHTS);
    return ok && save_configuration(funasr, folder, error) &&
           funasr_save_statistics(funasr, folder, error) &&
           weights_save_for_torch(&funasr->model, weights, error);
}

const ExportFormat FUNASR_EXPORTS[] = {{"funasr"}, {0}};

/* A folder with both of FunASR's files is its own even if config.yaml is damaged. */
static bool recognises_other(const char *path)
{
    AUTO_FREE char *name = class_of(path);
    return name || (folder_has(path, FUNASR_PATHS) && folder_has(path, FUNASR_WEIGHTS) &&
                    !folder_has(path, "model.json"));
}

static bool refuse_other(Model *model, const char *path, Settings *settings, Error *error)
{
    (void)model;
    (void)settings;
    AUTO_FREE char *config_path = find_config(path);
    AUTO_JSON json_object *config = read_yaml(config_path, error);
    const char *name = text_of(json_member(config, "model"));
    if (config) {
        error_set(
            error,
            "%s: model is %s, and of FunASR's models Stapes supports only SenseVoiceSmall and "
            "FunASRNano",
            config_path, name ? name : "missing");
    }
    return false;
}

const Family OTHER_FUNASR_FAMILY = {
    .name = "funasr",
    .options = FUNASR_OPTIONS,
    .size = sizeof(Model),
    .choose_files = funasr_choose_files,
    .knows_name = funasr_knows_name,
    .recognises = recognises_other,
    .open = refuse_other,
};
