/* A search scores many tokens and keeps few. So the forward recursion runs, in logarithms, only for
 * a prefix that is kept, and scoring a token is one dot product of plain probabilities. */
#include "search/ctc_prefix.h"

#include <math.h>

#include "base/memory.h"

/* That the frames so far spell the prefix: by any path, and by one that stands on a blank. */
typedef struct Forward {
    double any;
    double blank;
} Forward;

struct CtcPrefix {
    int32_t last; /* -1 if it is empty */
    double log_scale;
    Forward *scaled; /* [frames]: exp(logs - log_scale) */
    Forward logs[];  /* [frames + 1], after that many frames */
};

void ctc_scorer_free(CtcScorer *scorer)
{
    for (int token = 0; scorer->columns && token < scorer->vocabulary; token++) {
        free(scorer->columns[token]);
    }
    free(TAKE(scorer->columns));
}

static double log_add(double a, double b)
{
    double larger = fmax(a, b);
    return larger == -INFINITY ? larger : larger + log1p(exp(-fabs(a - b)));
}

static double emission(const CtcScorer *scorer, int frame, int32_t token)
{
    return scorer->log_probabilities[(size_t)frame * scorer->vocabulary + token];
}

static CtcPrefix *prefix_new(const CtcScorer *scorer, int32_t last, double at_start)
{
    size_t frames = scorer->frames;
    CtcPrefix *prefix = allocate(1, sizeof *prefix + (2 * frames + 1) * sizeof(Forward));
    prefix->last = last;
    prefix->scaled = prefix->logs + frames + 1;
    prefix->logs[0] = (Forward){at_start, at_start};
    return prefix;
}

/* What underflows here is e^-700 of a term that stays. */
static void scale(const CtcScorer *scorer, CtcPrefix *prefix)
{
    prefix->log_scale = -INFINITY;
    for (int t = 0; t < scorer->frames; t++) {
        prefix->log_scale = fmax(prefix->log_scale, prefix->logs[t].any);
    }
    for (int t = 0; t < scorer->frames && prefix->log_scale > -INFINITY; t++) {
        prefix->scaled[t] = (Forward){exp(prefix->logs[t].any - prefix->log_scale),
                                      exp(prefix->logs[t].blank - prefix->log_scale)};
    }
}

CtcPrefix *ctc_prefix_empty(const CtcScorer *scorer)
{
    CtcPrefix *prefix = prefix_new(scorer, -1, 0);
    for (int t = 0; t < scorer->frames; t++) {
        double blanks = prefix->logs[t].blank + emission(scorer, t, scorer->blank);
        prefix->logs[t + 1] = (Forward){blanks, blanks};
    }
    scale(scorer, prefix);
    return prefix;
}

/* A token that repeats the last one needs a blank before it. */
static double leading_to(const CtcPrefix *prefix, Forward forward, int32_t token)
{
    return token == prefix->last ? forward.blank : forward.any;
}

CtcPrefix *ctc_prefix_extend(const CtcScorer *scorer, const CtcPrefix *prefix, int32_t token)
{
    CtcPrefix *longer = prefix_new(scorer, token, -INFINITY);
    double on_token = -INFINITY;
    for (int t = 0; t < scorer->frames; t++) {
        double entering = leading_to(prefix, prefix->logs[t], token);
        on_token = log_add(on_token, entering) + emission(scorer, t, token);
        double on_blank = longer->logs[t].any + emission(scorer, t, scorer->blank);
        longer->logs[t + 1] = (Forward){log_add(on_token, on_blank), on_blank};
    }
    scale(scorer, longer);
    return longer;
}

static const double *column_of(CtcScorer *scorer, int32_t token)
{
    if (!scorer->columns) {
        scorer->columns = allocate(scorer->vocabulary, sizeof *scorer->columns);
    }
    if (!scorer->columns[token]) {
        scorer->columns[token] = allocate(scorer->frames, sizeof(double));
        for (int t = 0; t < scorer->frames; t++) {
            scorer->columns[token][t] = exp(emission(scorer, t, token));
        }
    }
    return scorer->columns[token];
}

double ctc_prefix_score(CtcScorer *scorer, const CtcPrefix *prefix, int32_t token)
{
    if (token == scorer->blank) {
        return -INFINITY;
    }
    const double *column = column_of(scorer, token);
    double sum = 0;
    for (int t = 0; t < scorer->frames; t++) {
        sum += leading_to(prefix, prefix->scaled[t], token) * column[t];
    }
    return prefix->log_scale + log(sum);
}

double ctc_prefix_whole(const CtcScorer *scorer, const CtcPrefix *prefix)
{
    return prefix->logs[scorer->frames].any;
}

double ctc_text_score(const CtcScorer *scorer, const Tokens *tokens)
{
    AUTO_FREE CtcPrefix *prefix = ctc_prefix_empty(scorer);
    for (size_t i = 0; i < tokens->count; i++) {
        CtcPrefix *longer = ctc_prefix_extend(scorer, prefix, tokens->items[i]);
        free(prefix);
        prefix = longer;
    }
    return ctc_prefix_whole(scorer, prefix);
}
