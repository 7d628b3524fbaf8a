#include <string.h>

#include "base/counted.h"
#include "cli/check_output.h"
#include "cli/terminal.h"
#include "survey/spelling.h"
#include "text/unicode.h"

enum { LABEL_WIDTH = 13, LINE_WIDTH = 100, ROWS_TO_NAME = 5, LINES_IN_A_LIST = 6 };

static void print_entry(FILE *out, const char *label, const char *text)
{
    print_line(out, "  %-*s%s", LABEL_WIDTH - 2, label, text);
}

static int columns_of(const char *text)
{
    int columns = 0;
    while (*text) {
        columns += utf8proc_charwidth(unicode_next(&text));
    }
    return columns;
}

/* Prints the items on a few lines, if there are any, and empties the list. */
static void print_items(FILE *out, const char *label, Strings *items)
{
    size_t next = 0;
    for (int lines = 0; next < items->count && lines < LINES_IN_A_LIST; lines++) {
        AUTO(buffer_free) Buffer line = {0};
        buffer_append_string(&line, items->items[next++]);
        while (next < items->count &&
               LABEL_WIDTH + columns_of(line.data) + 3 + columns_of(items->items[next]) <=
                   LINE_WIDTH) {
            buffer_printf(&line, "   %s", items->items[next++]);
        }
        print_entry(out, lines == 0 ? label : "", line.data);
    }
    if (next < items->count) {
        print_line(out, "%*sand %zu more, which --json lists", LABEL_WIDTH, "",
                   items->count - next);
    }
    strings_free(items);
}

static void print_amount(FILE *out, const char *label, Amount amount, int digits, const char *note)
{
    AUTO_FREE char *text =
        string_format("%*zu row%-1s %10s   %s", digits, amount.rows, amount.rows == 1 ? "" : "s",
                      amount.seconds > 0 ? time_text(amount.seconds).text : "", note);
    for (size_t end = strlen(text); text[end - 1] == ' ';) {
        text[--end] = '\0';
    }
    print_entry(out, label, text);
}

static void print_tally(FILE *out, const Tally *tally)
{
    Amount read = tally_total(tally);
    int digits = snprintf(NULL, 0, "%zu", read.rows);
    print_amount(out, "read", read, digits, "");
    print_amount(out, "used", tally->of[ROW_USABLE], digits, "");
    const char *label = "dropped";
    for (Verdict verdict = ROW_USABLE + 1; verdict < VERDICT_COUNT; verdict++) {
        if (tally->of[verdict].rows > 0) {
            print_amount(out, label, tally->of[verdict], digits, verdict_phrase(verdict));
            label = "";
        }
    }
}

static void print_audio(FILE *out, const SetSurvey *survey)
{
    if (survey->formats.count == 0) {
        return;
    }
    const Durations *durations = &survey->durations;
    AUTO_FREE char *text =
        string_format("%.2f to %.2f s; half within %.2f s, 95%% within %.2f s", durations->shortest,
                      durations->longest, durations->median, durations->percentile_95);
    print_entry(out, "durations", text);
    Strings items = {0};
    for (size_t i = 0; i < survey->formats.count; i++) {
        const AudioFormat *format = &survey->formats.items[i];
        Buffer item = {0};
        buffer_printf(&item, "%d Hz, ", format->rate);
        if (format->channels <= 2) {
            buffer_append_string(&item, format->channels == 1 ? "mono" : "stereo");
        } else {
            buffer_printf(&item, "%d channels", format->channels);
        }
        if (survey->formats.count > 1) {
            buffer_printf(&item, ": %s", counted(format->rows, "row").text);
        }
        array_push(&items, buffer_take(&item));
    }
    print_items(out, "audio", &items);
}

static void print_layouts(FILE *out, const SetSurvey *survey)
{
    const RowLayout *layouts = survey->layouts.items;
    size_t count = survey->layouts.count;
    if (count == 0 || (count == 1 && layouts->inputs == 1 && layouts->outputs <= 1)) {
        return;
    }
    Strings items = {0};
    for (size_t i = 0; i < count; i++) {
        array_push(&items, string_format("%s and %s: %s", counted(layouts[i].inputs, "input").text,
                                         counted(layouts[i].outputs, "output").text,
                                         counted(layouts[i].rows, "row").text));
    }
    print_items(out, "layouts", &items);
}

static void print_variety(FILE *out, const SetSurvey *survey)
{
    size_t sentences = survey->groups[TRAIT_SENTENCE].all.count;
    size_t speakers = survey->groups[TRAIT_SPEAKER].all.count;
    AUTO(buffer_free) Buffer text = {0};
    buffer_append_string(&text, counted(sentences, "sentence").text);
    if (speakers > 0) {
        buffer_printf(&text, ", %s", counted(speakers, "speaker").text);
    }
    print_entry(out, "distinct", text.data);
    Strings items = {0};
    for (size_t i = 0; i < survey->languages.all.count; i++) {
        const RowGroup *group = &survey->languages.all.items[i];
        array_push(&items, string_format("%s: %s", group->key, counted(group->rows, "row").text));
    }
    print_items(out, "languages", &items);
}

/* Those that are visible and of one of the classes, such as "LM"; or with NULL, all. */
static void print_letters(FILE *out, const char *label, const Alphabet *alphabet,
                          const char *classes)
{
    Strings items = {0};
    for (size_t i = 0; i < alphabet->letters.count; i++) {
        const Letter *letter = &alphabet->letters.items[i];
        if (!classes || (strchr(classes, unicode_class(letter->point)) &&
                         !character_is_invisible(letter->point))) {
            array_push(&items,
                       string_format("%s %zu", character_glyph(letter->point).text, letter->count));
        }
    }
    print_items(out, label, &items);
}

static void print_characters(FILE *out, const SetSurvey *survey)
{
    const Alphabet *alphabet = &survey->characters;
    print_letters(out, "letters", alphabet, "LM");
    print_letters(out, "digits", alphabet, "N");
    print_letters(out, "signs", alphabet, "PSC");
    Strings items = {0};
    for (size_t i = 0; i < alphabet->letters.count; i++) {
        const Letter *letter = &alphabet->letters.items[i];
        const SurveyRow *row = &survey->rows.items[letter->first];
        if (character_is_invisible(letter->point)) {
            array_push(&items,
                       string_format("%s %zu, first at %s:%d", character_label(letter->point).text,
                                     letter->count, row->list, row->line));
        }
    }
    print_items(out, "invisible", &items);
    print_letters(out, "unknown", &survey->unknown, NULL);
}

static void print_warnings(FILE *out, const SetSurvey *survey)
{
    const char *gap = "\n";
    for (Warning warning = 0; warning < WARNING_COUNT; warning++) {
        size_t count = survey->findings[warning].count;
        if (count == 0) {
            continue;
        }
        fputs(gap, out);
        gap = "";
        print_line(out, "  warning: %s with %s", counted(count, "row").text,
                   WARNINGS[warning].phrase);
        for (size_t i = 0; i < MIN(count, (size_t)ROWS_TO_NAME); i++) {
            const Finding *finding = &survey->findings[warning].items[i];
            const SurveyRow *row = &survey->rows.items[finding->row];
            print_line(out, "    %s:%d: %s", row->list, row->line, finding->cause);
        }
        if (count > ROWS_TO_NAME) {
            print_line(out, "    and %zu more, which --json lists", count - ROWS_TO_NAME);
        }
    }
}

static void print_overlap(FILE *out, const Overlap *overlap)
{
    static const char *const NOUNS[TRAIT_COUNT] = {"shared clip", "shared speaker",
                                                   "shared sentence"};
    const char *names[] = {overlap->sets[0]->name, overlap->sets[1]->name};
    size_t matches = 0;
    for (Trait trait = 0; trait < TRAIT_COUNT; trait++) {
        matches += overlap->shared[trait].matches.count;
    }
    bool speakers_known = overlap->sets[0]->groups[TRAIT_SPEAKER].all.count > 0 &&
                          overlap->sets[1]->groups[TRAIT_SPEAKER].all.count > 0;
    if (matches == 0) {
        print_line(out, "%s and %s share no clip%s or sentence.", names[0], names[1],
                   speakers_known ? ", speaker" : "");
        return;
    }
    print_line(out, "%s and %s overlap:", names[0], names[1]);
    for (Trait trait = 0; trait < TRAIT_COUNT; trait++) {
        const Shared *shared = &overlap->shared[trait];
        size_t count = shared->matches.count;
        if (count > 0) {
            const SurveyRow *const *first = shared->matches.items[0].first;
            print_line(out, "  %s, in %zu and %zu rows, such as %s:%d and %s:%d",
                       counted(count, NOUNS[trait]).text, shared->rows[0], shared->rows[1],
                       first[0]->list, first[0]->line, first[1]->list, first[1]->line);
        }
    }
}

void check_print_report(FILE *out, const CheckResult *result)
{
    size_t warnings = 0;
    bool passes = true;
    for (size_t i = 0; i < result->sets.count; i++) {
        const SetSurvey *survey = &result->sets.items[i];
        print_line(out, "%s", survey->name);
        print_tally(out, &survey->dataset.tally);
        print_audio(out, survey);
        print_layouts(out, survey);
        print_variety(out, survey);
        print_characters(out, survey);
        print_warnings(out, survey);
        fputc('\n', out);
        warnings += survey_count_warnings(survey);
        passes &= survey_passes(survey);
    }
    for (size_t i = 0; i < result->overlaps.count; i++) {
        print_overlap(out, &result->overlaps.items[i]);
    }
    if (passes && warnings > 0) {
        print_line(out, "Every row is usable, with %s.", counted(warnings, "warning").text);
    } else if (passes) {
        print_line(out, "Every row is usable.");
    }
}
