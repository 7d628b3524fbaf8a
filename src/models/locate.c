#include "models/locate.h"

#include "base/log.h"
#include "base/path.h"
#include "formats/hub.h"
#include "models/model.h"

static char *download(const char *name, Error *error)
{
    HubModel *hub = hub_open(name, error);
    if (!hub) {
        return NULL;
    }
    AUTO(strings_free) Strings wanted = {0};
    for (size_t i = 0; i < FAMILY_COUNT && wanted.count == 0; i++) {
        if (FAMILIES[i]->choose_files) {
            FAMILIES[i]->choose_files(name, hub_files(hub), &wanted);
        }
    }
    bool ok =
        wanted.count > 0 || FAIL(error, "%s holds no model of a kind that Stapes reads", name);
    for (size_t i = 0; ok && i < wanted.count; i++) {
        ok = hub_fetch(hub, wanted.items[i], error);
    }
    char *folder = ok ? string_copy(hub_folder(hub)) : NULL;
    hub_close(hub);
    return folder;
}

static char *follow(const char *name, ShortName meaning, Error *error)
{
    AUTO_FREE char *place = meaning.place;
    AUTO_FREE char *advice = meaning.advice;
    if (!place) {
        error_set(error, "%s is not on the hub; %s", name, advice);
        return NULL;
    }
    char *path = model_locate(place, error);
    if (path) {
        notice("%s is %s", name, place);
    } else {
        Error cause = *error;
        error_set(error, "%s: %s; %s", name, cause.message, advice);
    }
    return path;
}

char *model_locate(const char *name, Error *error)
{
    if (path_exists(name)) {
        AUTO_FREE char *best = path_join(name, "best");
        return folder_has(best, MODEL_RECORD) ? TAKE(best) : string_copy(name);
    }
    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        ShortName meaning = {0};
        if (FAMILIES[i]->knows_name && FAMILIES[i]->knows_name(name, &meaning)) {
            return follow(name, meaning, error);
        }
    }
    if (!hub_is_name(name)) {
        error_set(error,
                  "%s: no such file or folder, and not a hub name such as openai/whisper-tiny",
                  name);
        return NULL;
    }
    char *folder = download(name, error);
    AUTO_FREE char *parent = path_parent(name);
    if (!folder && path_is_folder(parent)) {
        error_prefix(error, "%s is no file or folder, and as a hub name", name);
    }
    return folder;
}
