/* Where published models are, and which of their files are needed. */
#include <string.h>
#include <strings.h>

#include "base/path.h"
#include "models/funasr/funasr.h"

/* A language model's folder gives its sizes and its tokenizer. Its weights are in model.pt. */
static bool describes_language_model(const char *name, const Strings *available)
{
    AUTO_FREE char *folder = path_parent(name);
    AUTO_FREE char *config = path_join(folder, "config.json");
    return strings_contain(available, config) && !string_ends_with(name, ".index.json") &&
           (string_ends_with(name, ".json") || string_ends_with(name, "/merges.txt"));
}

static bool is_needed(const char *name, const Strings *available)
{
    static const char *const endings[] = {".mvn", ".model", ".tiktoken", "tokens.json",
                                          "tokens.txt"};
    if (strchr(name, '/')) {
        return describes_language_model(name, available);
    }
    bool needed = string_equal(name, FUNASR_WEIGHTS);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        needed |= string_ends_with(name, endings[i]);
    }
    return needed;
}

void funasr_choose_files(const char *repository, const Strings *available, Strings *wanted)
{
    /* Any toolkit's repository may have a config.yaml and a model.pt. */
    bool marked =
        strings_contain(available, FUNASR_PATHS) || strings_contain(available, FUNASR_MVN);
    if (!marked || !strings_contain(available, FUNASR_CONFIG) ||
        !strings_contain(available, FUNASR_WEIGHTS)) {
        return;
    }
    /* Its configuration is enough to refuse it by. */
    bool refused = strcasestr(repository, "paraformer");
    for (size_t i = 0; i < available->count; i++) {
        const char *name = available->items[i];
        if (string_equal(name, FUNASR_CONFIG) || string_equal(name, FUNASR_PATHS) ||
            (!refused && is_needed(name, available))) {
            strings_add(wanted, name);
        }
    }
}

bool funasr_knows_name(const char *name, ShortName *meaning)
{
    static const char *const published[] = {"SenseVoiceSmall", "Fun-ASR-Nano-2512",
                                            "Fun-ASR-MLT-Nano-2512"};
    bool of_modelscope = string_starts_with(name, "iic/") || string_starts_with(name, "damo/");
    const char *bare = of_modelscope ? path_name(name) : name;
    for (size_t i = 0; i < COUNT_OF(published); i++) {
        if (strcasecmp(bare, published[i]) == 0) {
            meaning->place = string_format("FunAudioLLM/%s", published[i]);
            meaning->advice = string_copy("if FunASR has downloaded it, give its folder, which is "
                                          "under ~/.cache/modelscope");
            return true;
        }
    }
    if (of_modelscope || (string_starts_with(name, "paraformer") && !strpbrk(name, "/."))) {
        meaning->advice = string_copy(
            "it is a name of FunASR's or ModelScope's, of whose models Stapes reads "
            "FunAudioLLM/SenseVoiceSmall, FunAudioLLM/Fun-ASR-Nano-2512, "
            "FunAudioLLM/Fun-ASR-MLT-Nano-2512, and the folder of any that was tuned from those");
        return true;
    }
    return false;
}
