#include "settings/espnet_flags_parse.h"

#include <string.h>

#include "base/environment.h"
#include "base/path.h"
#include "formats/yaml.h"

#define CONFIG_FLAGS "config|config2|config3"
#define DRY_RUN "dry-run"

/* One flag as it was written, or one key of a file. */
typedef struct Item {
    char *name;  /* without its dashes */
    char *value; /* or NULL */
    char *file;  /* or NULL */
    bool is_letter;
    bool is_container;      /* which no flag takes */
    bool is_listed;         /* one of a file's list */
    const EspnetFlag *flag; /* once it is found */
} Item;

typedef ARRAY(Item) Items;

static void items_free(Items *items)
{
    for (size_t i = 0; i < items->count; i++) {
        free(items->items[i].name);
        free(items->items[i].value);
        free(items->items[i].file);
    }
    free(items->items);
}

/* For `return blame(item, error)`, once the error is filled. */
static bool blame(const Item *item, Error *error)
{
    return item && item->file && FAIL_WITHIN(error, "%s", item->file);
}

static bool is_flag(const char *word)
{
    double number;
    return word[0] == '-' && word[1] && !parse_real(word, &number);
}

/* No flag takes two values and nothing stands without a flag, so this needs no table. */
static bool split_words(const Strings *words, Items *items, Error *error)
{
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if (!is_flag(word) || string_equal(word, "--")) {
            return FAIL_USAGE(error, "unexpected argument \"%s\"", word);
        }
        Item item = {.is_letter = word[1] != '-'};
        const char *name = word + (item.is_letter ? 1 : 2);
        size_t length = item.is_letter ? 1 : strcspn(name, "=");
        item.name = string_slice(name, length);
        if (name[length]) {
            item.value = string_copy(name + length + (name[length] == '='));
        } else if (i + 1 < words->count && !is_flag(words->items[i + 1])) {
            item.value = string_copy(words->items[++i]);
        }
        array_push(items, item);
    }
    return true;
}

static bool add_key(const char *path, const char *key, json_object *value, bool is_listed,
                    Items *items, Error *error)
{
    const char *name = key + (string_starts_with(key, "--") ? 2 : 0);
    if (value && word_is_among(name, CONFIG_FLAGS)) {
        return FAIL_USAGE(error, "%s: a file cannot name another; give --%s as a flag", path, name);
    }
    if (value) {
        array_push(items, (Item){string_copy(name), string_copy(json_object_get_string(value)),
                                 string_copy(path), .is_container = json_is_container(value),
                                 .is_listed = is_listed});
    }
    return true;
}

static bool read_file(const char *path, Items *items, Strings *notices, Error *error)
{
    AUTO(strings_free) Strings repeated = {0};
    AUTO_JSON json_object *document = yaml_read_repeating(path, &repeated, error);
    if (!document) {
        return false;
    }
    for (size_t i = 0; i < repeated.count; i++) {
        array_push(notices, string_format("%s repeats the key %s, and its last value counts", path,
                                          repeated.items[i]));
    }
    struct json_object_iter member;
    json_object_object_foreachC (document, member) {
        bool list = json_object_is_type(member.val, json_type_array) &&
                    (json_object_array_length(member.val) > 0 ||
                     word_is_among(member.key, ESPNET_OWN_OPTIONS));
        for (size_t i = 0; i < (list ? json_object_array_length(member.val) : 1); i++) {
            json_object *value = list ? json_object_array_get_idx(member.val, i) : member.val;
            if (!add_key(path, member.key, value, list, items, error)) {
                return false;
            }
        }
    }
    return true;
}

/* In the order in which later ones win: the three files, and then the command line. */
static bool gather(const Strings *words, Items *items, Strings *notices, Error *error)
{
    static const char *const LAYERS[] = {"config", "config2", "config3"};
    AUTO(items_free) Items flags = {0};
    if (!split_words(words, &flags, error)) {
        return false;
    }
    for (size_t layer = 0; layer < COUNT_OF(LAYERS); layer++) {
        AUTO_FREE char *path = NULL;
        for (size_t i = 0; i < flags.count; i++) {
            const Item *flag = &flags.items[i];
            if (!string_equal(flag->name, LAYERS[layer]) || !flag->value) {
                continue;
            }
            if (path) {
                array_push(notices, string_format("--%s is repeated, so %s is not read; --config2 "
                                                  "and --config3 add files",
                                                  flag->name, path));
            }
            free(path);
            path = expand_home(flag->value);
        }
        if (path && *path && !read_file(path, items, notices, error)) {
            return false;
        }
    }
    return split_words(words, items, error);
}

static bool is_named(const EspnetFlag *flag, const Item *item)
{
    return item->is_letter
               ? flag->letter == item->name[0]
               : string_equal(flag->name, item->name) || string_equal(flag->alias, item->name);
}

static bool is_abbreviated(const EspnetFlag *flag, const Item *item)
{
    return !item->is_letter && (string_starts_with(flag->name, item->name) ||
                                (flag->alias && string_starts_with(flag->alias, item->name)));
}

static void explain_unknown(const Item *item, EspnetModule module, Error *error)
{
    AUTO(strings_free) Strings names = {0};
    EACH_ESPNET_FLAG (flag) {
        if (is_named(flag, item)) {
            AUTO_FREE char *owners = espnet_module_list(flag->modules);
            error_set_usage(error, "--%s is a flag of another --model-module: %s", item->name,
                            owners);
            return;
        }
        if (espnet_flag_applies(flag, module)) {
            strings_add(&names, flag->name);
        }
    }
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (word_is_among(option->name, ESPNET_OWN_OPTIONS)) {
            strings_add(&names, option->name);
        }
    }
    const char *dashes = item->is_letter ? "-" : "--";
    const char *nearest = nearest_word(item->name, (const char *const *)names.items, names.count);
    if (nearest) {
        error_set_usage(error, "unknown flag %s%s; did you mean --%s?", dashes, item->name,
                        nearest);
    } else {
        error_set_usage(error, "unknown flag %s%s; --help lists them", dashes, item->name);
    }
}

static const EspnetFlag *find_flag(const Item *item, EspnetModule module, Error *error)
{
    const EspnetFlag *found = NULL;
    size_t count = 0;
    AUTO(buffer_free) Buffer names = {0};
    EACH_ESPNET_FLAG (flag) {
        if (espnet_flag_applies(flag, module) && is_named(flag, item)) {
            return flag;
        }
        if (espnet_flag_applies(flag, module) && is_abbreviated(flag, item)) {
            found = flag;
            buffer_printf(&names, "%s--%s", count++ ? ", " : "", flag->name);
        }
    }
    if (count == 0) {
        explain_unknown(item, module, error);
    } else if (count > 1) {
        error_set_usage(error, "--%s is ambiguous: it may be %s", item->name, names.data);
    }
    return count == 1 ? found : NULL;
}

static bool is_own(const Item *item)
{
    return word_is_among(item->name, ESPNET_OWN_OPTIONS "|" DRY_RUN);
}

/* Finds each item's flag. A wrong item fails, but the others are still found. */
static bool find_flags(Items *items, EspnetModule module, Error *error)
{
    bool ok = true;
    for (size_t i = 0; i < items->count; i++) {
        Item *item = &items->items[i];
        Error later;
        item->flag = is_own(item) ? NULL : find_flag(item, module, ok ? error : &later);
        if (!item->flag && !is_own(item)) {
            ok = ok && blame(item, error);
        } else if (item->is_container ||
                   (item->is_listed && item->flag && !espnet_flag_repeats(item->flag, module))) {
            ok = ok && FAIL_USAGE(error, "%s: %s takes a plain value", item->file, item->name);
        }
    }
    return ok;
}

/* The item that wins a flag, or NULL. */
static const Item *latest_of(const Items *items, const EspnetFlag *flag)
{
    for (size_t i = items->count; i-- > 0;) {
        const Item *item = &items->items[i];
        if (item->flag == flag && !(item->file && flag->optional && !item->value[0])) {
            return item;
        }
    }
    return NULL;
}

/* As ESPnet does, from a first reading with the flags of the script alone. */
static bool find_module(Items *items, EspnetRequest *request, Error *error)
{
    Error unknown;
    find_flags(items, 0, &unknown);
    const Item *choice = NULL;
    AUTO_JSON json_object *counts = json_object_new_object();
    EACH_ESPNET_FLAG (flag) {
        const Item *item = latest_of(items, flag);
        if (string_equal(flag->name, "model-module")) {
            choice = item;
        } else if (item && word_is_among(flag->name, "num-spkrs|num-encs") &&
                   !espnet_flag_set(counts, flag, item->value, error)) {
            return blame(item, error);
        }
    }
    const char *text = choice ? choice->value : NULL;
    if (!espnet_module_find(text, counts, &request->module, error)) {
        return blame(choice, error);
    }
    const char *name = espnet_module_name(request->module);
    if (text && !string_equal(text, name)) {
        array_push(&request->notices,
                   string_format("--model-module %s is taken as %s", text, name));
    }
    return true;
}

/* A refusal comes before any other fault, since what is refused brings values that no flag takes.
 */
static bool check_items(Items *items, EspnetModule module, Error *error)
{
    bool ok = find_flags(items, module, error);
    AUTO_JSON json_object *scratch = json_object_new_object();
    EACH_ESPNET_FLAG (flag) {
        const Item *item = latest_of(items, flag);
        if (item && flag->standing == STANDING_REFUSED && !espnet_flag_repeats(flag, module) &&
            !espnet_flag_set(scratch, flag, item->value, error)) {
            return blame(item, error);
        }
    }
    return ok;
}

/* Its values come from one place, that of `latest`. */
static bool take_repeated(EspnetRequest *request, const Items *items, const Item *latest,
                          Error *error)
{
    const EspnetFlag *flag = latest->flag;
    AUTO(buffer_free) Buffer values = {0};
    for (const Item *item = items->items; item <= latest; item++) {
        if (item->flag != flag || !string_equal(item->file, latest->file)) {
            continue;
        }
        if (!item->value) {
            return FAIL_USAGE(error, "--%s needs a value", flag->name);
        }
        buffer_printf(&values, "%s,", item->value);
    }
    strings_add(&request->given, flag->name);
    return espnet_flag_set_each(request->arguments, flag, values.data, error) ||
           blame(latest, error);
}

/* Some of ESPnet's recipes part these lengths with dashes, which its models cannot read. */
static void mend_lengths(EspnetRequest *request, const EspnetFlag *flag, const char *text)
{
    if (!string_ends_with(flag->name, "-kernel-length") || !strchr(text, '-')) {
        return;
    }
    AUTO_FREE char *key = espnet_flag_key(flag);
    AUTO_FREE char *mended = with_replaced(text, '-', '_');
    json_set_string(request->arguments, key, mended);
    array_push(&request->notices,
               string_format("--%s %s is taken as %s", flag->name, text, mended));
}

static bool take_flag(EspnetRequest *request, const Items *items, const EspnetFlag *flag,
                      Error *error)
{
    const Item *item = latest_of(items, flag);
    if (espnet_flag_repeats(flag, request->module)) {
        return item ? take_repeated(request, items, item, error)
                    : espnet_flag_set_each(request->arguments, flag, NULL, error);
    }
    if (!item) {
        return espnet_flag_set(request->arguments, flag, NULL, error);
    }
    const char *text = item->value;
    if (flag->type == FLAG_BARE && !item->file) {
        if (text) {
            return FAIL_USAGE(error, "--%s takes no value, and is given \"%s\"", flag->name, text);
        }
        text = "true";
    }
    if (!text && !flag->optional) {
        return FAIL_USAGE(error, "--%s needs a value", flag->name);
    }
    if (!espnet_flag_set(request->arguments, flag, text, error)) {
        return blame(item, error);
    }
    strings_add(&request->given, flag->name);
    mend_lengths(request, flag, text);
    if (!text && flag->initial && flag->initial[0]) {
        array_push(&request->notices,
                   string_format("--%s has no value, so it is %s", flag->name, flag->initial));
    }
    if (flag->standing == STANDING_NOTED && espnet_flag_stands_out(request->arguments, flag)) {
        array_push(&request->notices, string_format("--%s %s %s", flag->name, text, flag->why));
    }
    return true;
}

/* As in `stapes train`, a list grows within one file or the command line, and starts anew in the
 * next. */
static bool take_own(EspnetRequest *request, const Items *items, Error *error)
{
    const Item *latest[MAX_OPTIONS] = {0};
    for (size_t i = 0; i < items->count; i++) {
        const Item *item = &items->items[i];
        if (!is_own(item)) {
            continue;
        }
        if (string_equal(item->name, DRY_RUN)) {
            request->dry_run = true;
            if (item->value) {
                error_set_usage(error, "--" DRY_RUN " takes no value");
                return blame(item, error);
            }
            continue;
        }
        const Option *option = option_find(COMMAND_TRAIN, item->name, error);
        if (!item->value && option->type != OPTION_FLAG) {
            return FAIL_USAGE(error, "--%s needs a value: %s", option->name, option->value);
        }
        const Item *earlier = latest[option - OPTIONS];
        bool is_list = option->type == OPTION_PATHS || option->type == OPTION_WORDS;
        if (!is_list || !earlier || !string_equal(earlier->file, item->file)) {
            json_object_object_add(request->own, option->name, json_object_new_array());
        }
        latest[option - OPTIONS] = item;
        json_object_array_add(json_member(request->own, option->name),
                              json_object_new_string(item->value ? item->value : "on"));
    }
    return true;
}

bool espnet_request_parse(EspnetRequest *request, const Strings *words, Error *error)
{
    request->arguments = json_object_new_object();
    request->own = json_object_new_object();
    AUTO(items_free) Items items = {0};
    if (!gather(words, &items, &request->notices, error) || !find_module(&items, request, error) ||
        !check_items(&items, request->module, error)) {
        return false;
    }
    EACH_ESPNET_FLAG (flag) {
        if (espnet_flag_applies(flag, request->module) &&
            !take_flag(request, &items, flag, error)) {
            return false;
        }
    }
    json_set_string(request->arguments, "model_module", espnet_module_name(request->module));
    json_set_string(request->arguments, "backend", "pytorch");
    json_set_string(request->arguments, "version", ESPNET_RELEASE);
    return espnet_arguments_arrange(request->arguments, request->module, &request->notices,
                                    error) &&
           take_own(request, &items, error);
}

void espnet_request_free(EspnetRequest *request)
{
    json_object_put(request->arguments);
    json_object_put(request->own);
    strings_free(&request->given);
    strings_free(&request->notices);
    *request = (EspnetRequest){0};
}

static json_object *written(const char *text, bool is_path)
{
    AUTO_FREE char *expanded = expand_home(text);
    AUTO_FREE char *absolute = path_absolute(expanded);
    return json_object_new_string(is_path ? absolute : text);
}

static void write_own(const EspnetRequest *request, json_object *document)
{
    struct json_object_iter member;
    json_object_object_foreachC (request->own, member) {
        Error unused;
        OptionType type = option_find(COMMAND_TRAIN, member.key, &unused)->type;
        AUTO_JSON json_object *list = json_object_new_array();
        for (size_t i = 0; i < json_object_array_length(member.val); i++) {
            const char *text = json_object_get_string(json_object_array_get_idx(member.val, i));
            json_object_array_add(list, written(text, type == OPTION_PATH || type == OPTION_PATHS));
        }
        bool alone = json_object_array_length(list) == 1;
        json_object_object_add(document, member.key,
                               json_object_get(alone ? json_object_array_get_idx(list, 0) : list));
    }
}

json_object *espnet_request_document(const EspnetRequest *request)
{
    json_object *document = json_object_new_object();
    EACH_ESPNET_FLAG (flag) {
        AUTO_FREE char *key = espnet_flag_key(flag);
        AUTO_FREE char *text = espnet_flag_text(request->arguments, flag);
        bool idle = string_equal(key, "n_iter_processes");
        if (!text || word_is_among(flag->name, CONFIG_FLAGS) ||
            (flag->type == FLAG_PATH && !text[0]) ||
            (idle && !strings_contain(&request->given, flag->name))) {
            continue;
        }
        json_object_object_add(document, flag->name,
                               flag->type == FLAG_PATH || flag->type == FLAG_LIST ||
                                       flag->type == FLAG_INTEGERS
                                   ? written(text, flag->type == FLAG_PATH)
                                   : json_object_get(json_member(request->arguments, key)));
    }
    write_own(request, document);
    return document;
}
