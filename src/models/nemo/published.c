/* Where published models are: on the hub, in NeMo's own cache, or on NVIDIA's NGC. */
#include <glob.h>
#include <string.h>

#include "base/environment.h"
#include "base/path.h"
#include "models/nemo/nemo.h"

/* A repository may hold one model in two toolkits' forms. A Whisper's folder is no such case. */
bool nemo_recognises(const char *path)
{
    Error ignored;
    AUTO_FREE char *other = path_join(path, "config.json");
    AUTO_JSON json_object *config = json_read_object(other, &ignored);
    const char *type = json_object_get_string(json_member(config, "model_type"));
    return !string_equal(type, "whisper") && nemo_archive_recognises(path);
}

void nemo_choose_files(const char *repository, const Strings *available, Strings *wanted)
{
    AUTO_FREE char *namesake = string_format("%s.nemo", path_name(repository));
    bool has_namesake = strings_contain(available, namesake);
    bool unpacked = !has_namesake && strings_contain(available, "model_config.yaml");
    for (size_t i = 0; i < available->count; i++) {
        const char *name = available->items[i];
        bool packed = has_namesake ? string_equal(name, namesake) : string_ends_with(name, ".nemo");
        if (!strchr(name, '/') && (unpacked ? !packed : packed)) {
            strings_add(wanted, name);
        }
    }
}

/* The caller frees the path; NULL if NeMo has not downloaded the model. */
static char *find_in_cache(const char *name)
{
    const char *chosen = environment_value("NEMO_CACHE_DIR", NULL);
    const char *home = environment_value("HOME", "");
    AUTO_FREE char *pattern =
        chosen ? string_format("%s/%s/*/%s.nemo", chosen, name, name)
               : string_format("%s/.cache/torch/NeMo/*/%s/*/%s.nemo", home, name, name);
    glob_t found;
    char *path = glob(pattern, 0, NULL, &found) == 0 ? string_copy(found.gl_pathv[0]) : NULL;
    globfree(&found);
    return path;
}

bool nemo_knows_name(const char *name, ShortName *meaning)
{
    /* These have no namesake on the hub. */
    static const char *const only_on_ngc[] = {"stt_en_citrinet_256", "stt_en_citrinet_512",
                                              "stt_en_citrinet_1024"};
    bool plain = !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-.")];
    if (!plain || string_ends_with(name, ".nemo") ||
        !(string_starts_with(name, "stt_") || string_starts_with(name, "parakeet-"))) {
        return false;
    }
    meaning->place = find_in_cache(name);
    for (size_t i = 0; i < COUNT_OF(only_on_ngc); i++) {
        if (string_equal(name, only_on_ngc[i])) {
            meaning->advice = string_format(
                "download https://api.ngc.nvidia.com/v2/models/nvidia/nemo/%s/versions/1.0.0rc1/"
                "files/%s.nemo and give that file, or use nvidia/%s_ls, which was trained on "
                "LibriSpeech alone",
                name, name, name);
            return true;
        }
    }
    if (!meaning->place) {
        meaning->place = string_format("nvidia/%s", name);
    }
    meaning->advice = string_format(
        "if NVIDIA has published it, download the .nemo file from "
        "https://catalog.ngc.nvidia.com/orgs/nvidia/teams/nemo/models/%s and give that",
        name);
    return true;
}
