#include "cli/eval_scores.h"

#include <inttypes.h>
#include <math.h>

#include "base/counted.h"
#include "base/log.h"
#include "cli/terminal.h"
#include "runtime/results.h"

static json_object *baseline_to_json(const Standing *standing)
{
    json_object *json = json_object_new_object();
    for (Unit unit = 0; unit < UNIT_COUNT; unit++) {
        json_object *change = json_object_new_object();
        json_set_real(change, "value", standing->after[unit] - standing->before[unit]);
        json_set_real(change, "low", standing->intervals[unit].low);
        json_set_real(change, "high", standing->intervals[unit].high);
        AUTO_FREE char *key = string_format("%s_change", UNIT_NAMES[unit].key);
        json_set_real(json, UNIT_NAMES[unit].key, standing->before[unit]);
        json_object_object_add(json, key, change);
    }
    return json;
}

static json_object *rates_to_json(const Score *score)
{
    json_object *json = json_object_new_object();
    for (Unit unit = 0; unit < UNIT_COUNT; unit++) {
        json_set_real(json, UNIT_NAMES[unit].key, error_rate(score_edits(score, unit)));
    }
    return json;
}

static json_object *voices_to_json(const Scoresheet *sheet)
{
    bool parts = sheet->parts_voices;
    json_object *json = json_object_new_object();
    json_set_int(json, "mixtures", (int64_t)sheet->mixtures);
    json_set_string(json, "scoring", parts ? "best_permutation" : "each_reference");
    if (!parts) {
        json_object_object_add(json, "closer", rates_to_json(&sheet->lone.closer));
        json_object_object_add(json, "other_deleted", rates_to_json(&sheet->lone.other_deleted));
    }
    return json;
}

void scoresheet_print_json(const Scoresheet *sheet)
{
    AUTO_JSON json_object *json = score_to_json(&sheet->score, sheet->normalizer);
    if (sheet->mixtures > 0 || sheet->parts_voices) {
        json_object_object_add(json, "voices", voices_to_json(sheet));
    }
    if (sheet->standing) {
        json_object_object_add(json, "baseline", baseline_to_json(sheet->standing));
    }
    terminal_print_json(json);
}

static void print_rate(const char *name, const Edits *edits, const char *length)
{
    printf("%s %.2f%%  (%" PRId64 " substituted, %" PRId64 " deleted, %" PRId64
           " inserted, of %s)\n",
           name, 100 * error_rate(edits), edits->substitutions, edits->deletions, edits->insertions,
           length);
}

static void print_change(const Standing *standing, Unit unit)
{
    Interval interval = standing->intervals[unit];
    printf("baseline %s %.2f%%, a change of %+.2f points", UNIT_NAMES[unit].sign,
           100 * standing->before[unit], 100 * (standing->after[unit] - standing->before[unit]));
    if (!isnan(interval.low)) {
        printf("  (95%% interval %+.2f to %+.2f)", 100 * interval.low, 100 * interval.high);
    }
    putchar('\n');
}

static void print_other_way(const char *way, const Score *score)
{
    printf("%s: WER %.2f%%, CER %.2f%%", way, 100 * error_rate(&score->words),
           100 * error_rate(&score->characters));
    if (score->han_or_kana > 0) {
        printf(", MER %.2f%%", 100 * error_rate(&score->mixed));
    }
    putchar('\n');
}

void scoresheet_print(const Scoresheet *sheet)
{
    const Score *score = &sheet->score;
    print_rate("WER", &score->words, counted(score->words.length, "word").text);
    print_rate("CER", &score->characters, counted(score->characters.length, "character").text);
    if (score->han_or_kana > 0) {
        AUTO_FREE char *length = string_format("%" PRId64 " character%s", score->mixed.length,
                                               score->mixed.length == 1 ? "" : "s and words");
        print_rate("MER", &score->mixed, length);
        notice("Chinese and Japanese have no words for WER to count: go by MER, which takes "
               "each of their characters for one");
    }
    if (sheet->lone.closer.utterances > 0) {
        print_other_way("against only the closer reference", &sheet->lone.closer);
        print_other_way("with the other voice deleted", &sheet->lone.other_deleted);
    }
    for (Unit unit = 0; sheet->standing && unit < UNIT_COUNT; unit++) {
        if (unit != UNIT_MIXED || score->han_or_kana > 0) {
            print_change(sheet->standing, unit);
        }
    }
    printf("%s, normalizer %s\n", counted(score->utterances, "utterance").text, sheet->normalizer);
}
