#include "data/verdict.h"

static const struct {
    const char *name;
    const char *phrase;
    bool bad;
} VERDICTS[VERDICT_COUNT] = {
    [ROW_USABLE] = {"usable", "usable", false},
    [ROW_MALFORMED] = {"malformed", "malformed", true},
    [ROW_MISSING_AUDIO] = {"missing_audio", "missing audio", true},
    [ROW_UNREADABLE_AUDIO] = {"unreadable_audio", "unreadable audio", true},
    [ROW_UNKNOWN_LANGUAGE] = {"unknown_language", "unknown language", true},
    [ROW_TOO_SHORT] = {"too_short", "too short", false},
    [ROW_TOO_LONG] = {"too_long", "too long", false},
    [ROW_TOO_MANY_TOKENS] = {"too_many_tokens", "too many tokens", false},
    [ROW_UNKNOWN_TOKEN] = {"unknown_token", "unknown token", false},
    [ROW_NO_TOKENS] = {"no_tokens", "without tokens", false},
    [ROW_SKIPPED] = {"skipped", "marked _skipme", false},
};

bool verdict_is_bad(Verdict verdict)
{
    return VERDICTS[verdict].bad;
}

const char *verdict_name(Verdict verdict)
{
    return VERDICTS[verdict].name;
}

Verdict verdict_named(const char *name)
{
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        if (string_equal(VERDICTS[verdict].name, name)) {
            return verdict;
        }
    }
    return ROW_USABLE;
}

const char *verdict_phrase(Verdict verdict)
{
    return VERDICTS[verdict].phrase;
}

void tally_add(Tally *tally, Verdict verdict, double seconds)
{
    tally->of[verdict].rows++;
    tally->of[verdict].seconds += seconds;
}

Amount tally_total(const Tally *tally)
{
    Amount total = {0};
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        total.rows += tally->of[verdict].rows;
        total.seconds += tally->of[verdict].seconds;
    }
    return total;
}

size_t tally_bad_rows(const Tally *tally)
{
    size_t rows = 0;
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        rows += verdict_is_bad(verdict) ? tally->of[verdict].rows : 0;
    }
    return rows;
}
