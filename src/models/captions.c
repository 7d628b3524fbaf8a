#include "models/captions.h"

#include <math.h>

#include "text/breaks.h"
#include "text/unicode.h"

#define PAUSE_SECONDS 0.8
#define LONGEST_SECONDS 7.0

/* In milliseconds. A token is emitted before its sound ends, so a cue outlasts its last one. */
enum { LINGER = 300, SHORTEST_TO_READ = 1000, SHORTEST_TO_SEE = 100 };

typedef struct Cutter {
    CueList captions;
    int64_t length; /* of the recording */
} Cutter;

/* Takes the text. A cue that would at once replace the one before joins it. */
static void add_cue(Cutter *cutter, int64_t start, int64_t end, char *text, bool spaced)
{
    CueList *captions = &cutter->captions;
    start = MAX(MIN(start, cutter->length - SHORTEST_TO_SEE), 0);
    end = MIN(MAX(end, start + SHORTEST_TO_SEE), cutter->length);
    Cue *last = captions->count > 0 ? &captions->items[captions->count - 1] : NULL;
    if (last && start < last->start + SHORTEST_TO_SEE) {
        char *joined = string_format("%s%s%s", last->text, spaced ? " " : "", text);
        free(last->text);
        free(text);
        *last = (Cue){last->start, MAX(last->end, end), joined};
        return;
    }
    if (last) {
        last->end = MIN(last->end, start);
    }
    array_push(captions, (Cue){start, end, text});
}

static char *text_of(const TimedWord *words, size_t count)
{
    Buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_printf(&text, "%s%s", i > 0 && words[i].spaced ? " " : "", words[i].text);
    }
    return buffer_take(&text);
}

static bool is_readable(const TimedWord *words, size_t count)
{
    if (words[count - 1].end - words[0].start > LONGEST_SECONDS) {
        return false;
    }
    AUTO_FREE char *text = text_of(words, count);
    return subtitle_fits(text);
}

/* The first word after the best cut: at a clause's end or a long gap, and near the middle. */
static size_t best_cut(const TimedWord *words, size_t count)
{
    static const double WORTH[BREAK_SENTENCE + 1] = {
        [BREAK_BEFORE_MARK] = -2, [BREAK_CLAUSE] = 0.5};
    size_t best = count / 2;
    double best_score = -INFINITY;
    for (size_t i = count / 5 + 1; i < count - count / 5; i++) {
        double score = words[i].start - words[i - 1].end - fabs((double)i / (double)count - 0.5) +
                       WORTH[break_between(words[i - 1].text, words[i].text)];
        if (score > best_score) {
            best = i;
            best_score = score;
        }
    }
    return best;
}

/* Halving, unlike filling each cue in turn, leaves no word on its own at the end. */
static void add_phrase(Cutter *cutter, const TimedWord *words, size_t count)
{
    if (count > 1 && !is_readable(words, count)) {
        size_t cut = best_cut(words, count);
        add_phrase(cutter, words, cut);
        add_phrase(cutter, words + cut, count - cut);
        return;
    }
    int64_t start = llround(words[0].start * 1000);
    int64_t end = MAX(llround(words[count - 1].end * 1000) + LINGER, start + SHORTEST_TO_READ);
    add_cue(cutter, start, MIN(end, start + llround(LONGEST_SECONDS * 1000)), text_of(words, count),
            words[0].spaced);
}

static bool ends_phrase(const TimedWord *word, const TimedWord *next)
{
    Break kind = break_between(word->text, next->text);
    bool paused = llround((next->start - word->end) * 1000) >= llround(PAUSE_SECONDS * 1000);
    return kind == BREAK_SENTENCE || (paused && kind != BREAK_BEFORE_MARK);
}

static void cut_words(Cutter *cutter, const TimedWord *words, size_t count)
{
    for (size_t first = 0, end = 1; end <= count; end++) {
        if (end == count || ends_phrase(&words[end - 1], &words[end])) {
            add_phrase(cutter, words + first, end - first);
            first = end;
        }
    }
}

static bool is_blank(const char *text)
{
    while (unicode_is_separator(unicode_peek(text))) {
        unicode_next(&text);
    }
    return !*text;
}

static CueList captions_of_voice(const Transcript *transcript, double seconds)
{
    Cutter cutter = {.length = MAX(llround(seconds * 1000), 1)};
    if (transcript->timing == TIMING_WORDS) {
        cut_words(&cutter, transcript->words.items, transcript->words.count);
        return cutter.captions;
    }
    for (size_t i = 0; i < transcript->segments.count; i++) {
        const Segment *segment = &transcript->segments.items[i];
        if (!is_blank(segment->text)) {
            add_cue(&cutter, llround(segment->start * 1000), llround(segment->end * 1000),
                    string_copy(segment->text), true);
        }
    }
    return cutter.captions;
}

CueList captions_of(const Transcript *transcript, double seconds)
{
    CueList first = captions_of_voice(transcript, seconds);
    if (!transcript->second) {
        return first;
    }
    CueList second = captions_of_voice(transcript->second, seconds);
    CueList both = {0};
    for (size_t i = 0, j = 0; i < first.count || j < second.count;) {
        bool earlier =
            j == second.count || (i < first.count && first.items[i].start <= second.items[j].start);
        Cue cue = earlier ? first.items[i++] : second.items[j++];
        cue.speaker = earlier ? 1 : 2;
        array_push(&both, cue);
    }
    free(first.items);
    free(second.items);
    return both;
}

void captions_free(CueList *captions)
{
    for (size_t i = 0; i < captions->count; i++) {
        free(captions->items[i].text);
    }
    free(captions->items);
    *captions = (CueList){0};
}
