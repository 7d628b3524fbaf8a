#include "formats/hub_settings.h"

#include <string.h>
#include <strings.h>

#include "base/environment.h"
#include "base/files.h"
#include "base/path.h"

enum { DEFAULT_SECONDS = 10, MAX_TOKEN_BYTES = 1 << 16 };

static bool is_on(const char *value)
{
    return strcasecmp(value, "1") == 0 || strcasecmp(value, "on") == 0 ||
           strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0;
}

static double seconds(const char *name)
{
    double value;
    return parse_real(environment_value(name, ""), &value) && value > 0 ? value : DEFAULT_SECONDS;
}

static char *read_token(const char *home)
{
    if (is_on(environment_value("HF_HUB_DISABLE_IMPLICIT_TOKEN", ""))) {
        return NULL;
    }
    AUTO(buffer_free) Buffer text = {0};
    buffer_append_string(
        &text, environment_value("HF_TOKEN", environment_value("HUGGING_FACE_HUB_TOKEN", "")));
    AUTO_FREE char *usual = path_join(home, "token");
    AUTO_FREE char *path = expand_home(environment_value("HF_TOKEN_PATH", usual));
    Error ignored;
    if (!text.length && !file_read(path, MAX_TOKEN_BYTES, &text, &ignored)) {
        return NULL;
    }
    /* A line break would end the header that carries the token. */
    const char *token = string_trim(text.data);
    return token[0] ? string_slice(token, strcspn(token, "\r\n")) : NULL;
}

HubSettings hub_settings_read(void)
{
    AUTO_FREE char *usual_home =
        path_join(environment_value("XDG_CACHE_HOME", "~/.cache"), "huggingface");
    const char *home = environment_value("HF_HOME", usual_home);
    AUTO_FREE char *usual_cache = path_join(home, "hub");
    const char *endpoint = environment_value("HF_ENDPOINT", "https://huggingface.co");
    size_t length = strlen(endpoint);
    while (length > 0 && endpoint[length - 1] == '/') {
        length--;
    }
    const char *cache =
        environment_value("HF_HUB_CACHE", environment_value("HUGGINGFACE_HUB_CACHE", usual_cache));
    return (HubSettings){
        .endpoint = string_slice(endpoint, length),
        .cache = expand_home(cache),
        .token = read_token(home),
        .offline = is_on(
            environment_value("HF_HUB_OFFLINE", environment_value("TRANSFORMERS_OFFLINE", ""))),
        .answer_seconds = seconds("HF_HUB_ETAG_TIMEOUT"),
        .stall_seconds = seconds("HF_HUB_DOWNLOAD_TIMEOUT"),
    };
}

void hub_settings_free(HubSettings *settings)
{
    free(settings->endpoint);
    free(settings->cache);
    free(settings->token);
}
