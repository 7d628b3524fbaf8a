#include <math.h>

#include "cli/check_output.h"
#include "survey/spelling.h"
#include "text/unicode.h"

static const char *const TRAIT_NAMES[TRAIT_COUNT] = {"audio", "speakers", "sentences"};

static json_object *add_list(json_object *parent, const char *key)
{
    json_object *list = json_object_new_array();
    json_object_object_add(parent, key, list);
    return list;
}

static json_object *add_object(json_object *parent, const char *key)
{
    json_object *object = json_object_new_object();
    json_object_object_add(parent, key, object);
    return object;
}

static json_object *append_object(json_object *list)
{
    json_object *object = json_object_new_object();
    json_object_array_add(list, object);
    return object;
}

static void set_count(json_object *json, const char *key, size_t count)
{
    json_set_int(json, key, (int64_t)count);
}

static void set_seconds(json_object *json, const char *key, double seconds)
{
    json_set_real(json, key, round(seconds * 1e3) / 1e3);
}

static void set_place(json_object *json, const SurveyRow *row)
{
    json_set_string(json, "file", row->list);
    json_set_int(json, "line", row->line);
}

static void add_amount(json_object *parent, const char *key, Amount amount)
{
    json_object *json = add_object(parent, key);
    set_count(json, "rows", amount.rows);
    set_seconds(json, "seconds", amount.seconds);
}

static void add_rows(json_object *json, const Dataset *dataset)
{
    Amount read = tally_total(&dataset->tally);
    Amount used = dataset->tally.of[ROW_USABLE];
    add_amount(json, "read", read);
    add_amount(json, "used", used);
    add_amount(json, "dropped", (Amount){read.rows - used.rows, read.seconds - used.seconds});
    json_object *reasons = add_object(json, "reasons");
    for (Verdict verdict = ROW_USABLE + 1; verdict < VERDICT_COUNT; verdict++) {
        add_amount(reasons, verdict_name(verdict), dataset->tally.of[verdict]);
    }
    json_object *rows = add_list(json, "dropped_rows");
    for (size_t i = 0; i < dataset->dropped.count; i++) {
        json_object_array_add(rows, dropped_row_to_json(&dataset->dropped.items[i]));
    }
}

static void add_audio(json_object *json, const SetSurvey *survey)
{
    json_object *durations = add_object(json, "durations");
    set_seconds(durations, "min", survey->durations.shortest);
    set_seconds(durations, "median", survey->durations.median);
    set_seconds(durations, "p95", survey->durations.percentile_95);
    set_seconds(durations, "max", survey->durations.longest);
    json_object *formats = add_list(json, "formats");
    for (size_t i = 0; i < survey->formats.count; i++) {
        json_object *format = append_object(formats);
        json_set_int(format, "sample_rate", survey->formats.items[i].rate);
        json_set_int(format, "channels", survey->formats.items[i].channels);
        set_count(format, "rows", survey->formats.items[i].rows);
    }
    json_object *layouts = add_list(json, "layouts");
    for (size_t i = 0; i < survey->layouts.count; i++) {
        json_object *layout = append_object(layouts);
        json_set_int(layout, "inputs", survey->layouts.items[i].inputs);
        json_set_int(layout, "outputs", survey->layouts.items[i].outputs);
        set_count(layout, "rows", survey->layouts.items[i].rows);
    }
}

static void add_alphabet(json_object *json, const char *key, const SetSurvey *survey,
                         const Alphabet *alphabet)
{
    json_object *list = add_list(json, key);
    for (size_t i = 0; i < alphabet->letters.count; i++) {
        const Letter *letter = &alphabet->letters.items[i];
        json_object *item = append_object(list);
        AUTO_FREE char *point = string_format("U+%04X", letter->point);
        json_set_string(item, "character", unicode_character(letter->point).text);
        json_set_string(item, "code_point", point);
        json_set_bool(item, "invisible", character_is_invisible(letter->point));
        set_count(item, "count", letter->count);
        set_place(item, &survey->rows.items[letter->first]);
    }
}

static void add_warnings(json_object *json, const SetSurvey *survey)
{
    json_object *warnings = add_object(json, "warnings");
    for (Warning warning = 0; warning < WARNING_COUNT; warning++) {
        json_object *list = add_list(warnings, WARNINGS[warning].name);
        for (size_t i = 0; i < survey->findings[warning].count; i++) {
            const Finding *finding = &survey->findings[warning].items[i];
            json_object *item = append_object(list);
            set_place(item, &survey->rows.items[finding->row]);
            json_set_string(item, "cause", finding->cause);
        }
    }
}

static void describe_set(json_object *json, const SetSurvey *survey)
{
    json_set_string(json, "data", survey->name);
    json_set_bool(json, "usable", survey_passes(survey));
    json_set_string(json, "refusal", survey->refusal);
    add_rows(json, &survey->dataset);
    add_audio(json, survey);
    set_count(json, "speakers", survey->groups[TRAIT_SPEAKER].all.count);
    set_count(json, "sentences", survey->groups[TRAIT_SENTENCE].all.count);
    json_object *languages = add_object(json, "languages");
    for (size_t i = 0; i < survey->languages.all.count; i++) {
        set_count(languages, survey->languages.all.items[i].key,
                  survey->languages.all.items[i].rows);
    }
    add_alphabet(json, "characters", survey, &survey->characters);
    add_alphabet(json, "unknown_characters", survey, &survey->unknown);
    add_warnings(json, survey);
}

static void describe_overlap(json_object *json, const Overlap *overlap)
{
    json_set_string(json, "first", overlap->sets[0]->name);
    json_set_string(json, "second", overlap->sets[1]->name);
    for (Trait trait = 0; trait < TRAIT_COUNT; trait++) {
        const Shared *shared = &overlap->shared[trait];
        json_object *part = add_object(json, TRAIT_NAMES[trait]);
        set_count(part, "shared", shared->matches.count);
        set_count(part, "first_rows", shared->rows[0]);
        set_count(part, "second_rows", shared->rows[1]);
        json_object *places = add_list(part, "places");
        for (size_t i = 0; i < shared->matches.count; i++) {
            json_object *pair = append_object(places);
            set_place(add_object(pair, "first"), shared->matches.items[i].first[0]);
            set_place(add_object(pair, "second"), shared->matches.items[i].first[1]);
        }
    }
}

json_object *check_to_json(const CheckResult *result)
{
    json_object *json = json_object_new_object();
    bool usable = true;
    for (size_t i = 0; i < result->sets.count; i++) {
        usable &= survey_passes(&result->sets.items[i]);
    }
    json_set_bool(json, "usable", usable);
    json_object *sets = add_list(json, "sets");
    for (size_t i = 0; i < result->sets.count; i++) {
        describe_set(append_object(sets), &result->sets.items[i]);
    }
    json_object *overlaps = add_list(json, "overlap");
    for (size_t i = 0; i < result->overlaps.count; i++) {
        describe_overlap(append_object(overlaps), &result->overlaps.items[i]);
    }
    return json;
}
