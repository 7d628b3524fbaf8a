#include <math.h>

#include "base/path.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "models/model.h"

static const char *stored_type(const TensorFile *weights)
{
    const char *name = NULL;
    for (size_t i = 0; weights && i < tensor_file_count(weights); i++) {
        DType dtype = tensor_file_at(weights, i)->dtype;
        if (dtype != DTYPE_I64) { /* those are counters */
            name = !name || string_equal(name, dtype_name(dtype)) ? dtype_name(dtype) : "mixed";
        }
    }
    return name;
}

/* A model that Stapes saved states its step and its scores. */
static bool add_record(const Model *model, json_object *facts, Error *error)
{
    AUTO_FREE char *path = path_join(model->path, MODEL_RECORD);
    if (!path_exists(path)) {
        return true;
    }
    AUTO_JSON json_object *record = json_read_object(path, error);
    if (!record) {
        return false;
    }
    struct json_object_iter member;
    json_object_object_foreachC (record, member) {
        json_object_object_add(facts, member.key, json_object_get(member.val));
    }
    return true;
}

static void print_fact(const char *key, const char *value)
{
    print_line(stdout, "%-16s%s", key, value);
}

static double score_in(json_object *scores, const char *key)
{
    return json_member(scores, key) ? json_object_get_double(json_member(scores, key)) : NAN;
}

static void print_facts(json_object *facts)
{
    struct json_object_iter fact;
    json_object_object_foreachC (facts, fact) {
        if (!json_object_is_type(fact.val, json_type_object)) {
            print_fact(fact.key, fact.val ? json_object_get_string(fact.val) : "not set");
            continue;
        }
        struct json_object_iter set;
        json_object_object_foreachC (fact.val, set) {
            double wer = score_in(set.val, "wer");
            double mer = score_in(set.val, "mer");
            AUTO_FREE char *mixed = string_format(", MER %.2f%%", 100 * mer);
            AUTO_FREE char *scores = string_format(
                "%s: loss %.4f, WER %.2f%%, CER %.2f%%%s", set.key, score_in(set.val, "loss"),
                100 * wer, 100 * score_in(set.val, "cer"), isnan(mer) || mer == wer ? "" : mixed);
            print_fact(fact.key, scores);
        }
    }
}

ExitStatus command_info(Settings *settings, const Strings *operands, Error *error)
{
    Model *model = model_open(operands->items[0], settings, error);
    if (!model) {
        return EXIT_FAILED;
    }
    AUTO_JSON json_object *facts = json_object_new_object();
    json_set_string(facts, "family", model->family->name);
    json_set_string(facts, "path", model->path);
    json_set_int(facts, "parameters", (int64_t)parameters_count(&model->parameters, false));
    json_set_string(facts, "dtype", stored_type(model->weights));
    json_set_int(facts, "sample_rate", model->sample_rate);
    model->family->describe(model, facts);
    bool ok = add_record(model, facts, error);
    model_close(model);
    if (ok && settings->json) {
        terminal_print_json(facts);
    } else if (ok) {
        print_facts(facts);
    }
    return ok ? EXIT_DONE : EXIT_FAILED;
}
