#include <inttypes.h>

#include "base/counted.h"
#include "base/path.h"
#include "report/differences.h"
#include "report/findings.h"
#include "report/html.h"
#include "report/scoreboard.h"

enum { MOST_ROWS = 12 };

/* A rate would put clips of one word first. These are the rows that add the most to the set's. */
static bool is_worse(const Findings *findings, size_t a, size_t b)
{
    const Score *scores = findings->comparison->after.scores;
    int64_t more = edits_count(score_edits(&scores[a], findings->measure)) -
                   edits_count(score_edits(&scores[b], findings->measure));
    return more != 0 ? more > 0
                     : edits_count(&scores[a].characters) > edits_count(&scores[b].characters);
}

static size_t find_worst(const Findings *findings, size_t worst[MOST_ROWS + 1])
{
    const Comparison *comparison = findings->comparison;
    size_t count = 0;
    for (size_t row = 0; row < comparison->count; row++) {
        if (edits_count(score_edits(&comparison->after.scores[row], findings->measure)) == 0) {
            continue;
        }
        size_t place = count;
        for (; place > 0 && is_worse(findings, row, worst[place - 1]); place--) {
            worst[place] = worst[place - 1];
        }
        worst[place] = row;
        count = MIN(count + 1, MOST_ROWS);
    }
    return count;
}

static void write_facts(Buffer *html, const Utterance *row)
{
    AUTO_FREE char *clip = audio_name(&row->audio);
    buffer_append_string(html, "<p class=facts><span class=file>");
    html_isolated(html, row->stored ? row->stored->id : path_name(clip));
    buffer_printf(html, "</span> <span>%.1f s", row->seconds);
    if (row->audio.offset > 0) {
        buffer_printf(html, " from %.1f s", row->audio.offset);
    }
    buffer_append_string(html, "</span>");
    if (row->speaker) {
        buffer_append_string(html, " <span class=speaker>speaker ");
        html_isolated(html, row->speaker);
        buffer_append_string(html, "</span>");
    }
    if (row->list && row->line > 0) {
        buffer_append_string(html, " <span>");
        html_isolated(html, path_name(row->list));
        buffer_printf(html, ", line %d</span>", row->line);
    }
    buffer_append_string(html, "</p>");
}

static void write_text(Buffer *html, const char *kind, const char *label, const char *text)
{
    buffer_printf(html, "<dt>%s</dt><dd class=%s><bdi dir=%s>", label, kind,
                  direction_name(direction_of(snippet_of(text))));
    html_text(html, text);
    buffer_append_string(html, "</bdi></dd>");
}

static void write_voice(Buffer *html, const Findings *findings, const Matching *after,
                        const Matching *before, int voice)
{
    const char *reference = after->said[voice];
    const char *heard = after->heard[matching_partner(after, findings->measure, voice)];
    if (after->count > 1) {
        buffer_printf(html, "<h4>Speaker %d</h4>", voice + 1);
    }
    AUTO(differences_free)
    Differences differences =
        differences_between(findings->comparison->normalizer, findings->unit, reference, heard);
    differences_write(html, &differences, findings->unit);

    buffer_printf(html, "\n<dl dir=%s>", direction_name(direction_of(snippet_of(reference))));
    write_text(html, "reference", "Reference", reference);
    write_text(html, "after", findings->after, heard);
    if (voice < before->count) {
        write_text(html, "before", findings->before,
                   before->heard[matching_partner(before, findings->measure, voice)]);
    }
    buffer_append_string(html, "</dl>");
}

static void write_row(Buffer *html, const Findings *findings, size_t index, Players *players)
{
    const Comparison *comparison = findings->comparison;
    const Utterance *row = &comparison->rows[index];
    const Edits *edits = score_edits(&comparison->after.scores[index], findings->measure);

    buffer_append_string(html, "<article class=card><header><div><h3>");
    buffer_append_string(html, counted(edits_count(edits), "error").text);
    buffer_append_string(html, " in ");
    buffer_append_string(html, counted(edits->length, UNIT_NAMES[findings->measure].noun).text);
    buffer_append_string(html, "</h3>");
    write_facts(html, row);
    buffer_append_string(html, "</div><div class=player>");
    players_write(html, players, row);
    buffer_append_string(html, "</div></header>\n");

    AUTO(matching_free) Matching after = comparison_match(comparison, &comparison->after, index);
    AUTO(matching_free) Matching before = {0};
    if (comparison->before.scores) {
        before = comparison_match(comparison, &comparison->before, index);
    }
    for (int voice = 0; voice < after.count; voice++) {
        write_voice(html, findings, &after, &before, voice);
    }
    buffer_append_string(html, "</article>\n");
}

void findings_write_worst(Buffer *html, const Findings *findings, Players *players)
{
    size_t worst[MOST_ROWS + 1];
    size_t count = find_worst(findings, worst);
    if (count > 0) {
        buffer_append_string(
            html, "<section id=worst><h2>Worst utterances</h2><p class=note>Those with the most "
                  "errors. Each has the <del>reference</del> above the <ins>transcript</ins> as "
                  "they were scored, and then the texts as they were written.</p>\n");
        for (size_t i = 0; i < count; i++) {
            write_row(html, findings, worst[i], players);
        }
        buffer_append_string(html, "</section>\n");
    }
    players_sweep(players);
}
