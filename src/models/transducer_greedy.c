#include "models/transducer_greedy.h"

#include "ops/decoding.h"

typedef struct Feeding {
    Graph *g;
    const GreedyTransducer *greedy;
    Tensor *frames; /* at the joint's width */
    const Sequences *sequences;
    const int64_t *ends;
} Feeding;

/* Sets best[row * parts + part] to each row's best column among the tokens and, if there are two
 * parts, among the durations after them. */
static void find_best(Graph *g, const Tensor *logits, int classes, int parts, int32_t *best)
{
    int count = logits->rows * parts;
    AUTO_FREE TokenRange *ranges = allocate(count, sizeof *ranges);
    AUTO_FREE Candidate *candidates = allocate(count, sizeof *candidates);
    for (int i = 0; i < count; i++) {
        bool tokens = i % parts == 0;
        ranges[i] =
            (TokenRange){i / parts, tokens ? 0 : classes, tokens ? classes : logits->cols, -1};
    }
    top_k(g, logits, NULL, ranges, count, 1, candidates);
    for (int i = 0; i < count; i++) {
        best[i] = MAX(candidates[i].token - ranges[i].begin, 0);
    }
}

static bool choose(void *context, const Walk *walks, const int32_t *live, int count,
                   Choice *choices)
{
    const Feeding *feeding = context;
    const GreedyTransducer *greedy = feeding->greedy;
    const TransducerRules *rules = greedy->rules;
    const Sequences *sequences = feeding->sequences;
    AUTO_FREE int32_t *rows = allocate(count, sizeof *rows);
    for (int i = 0; i < count; i++) {
        int w = live[i];
        int left = (int)(feeding->ends[w] - walks[w].frame);
        rows[i] = sequences->starts[w] + sequences->lengths[w] - left;
    }
    int parts = rules->duration_count ? 2 : 1;
    AUTO_FREE int32_t *best = allocate((size_t)count * parts, sizeof *best);
    Graph *g = feeding->g;
    Scope scope = scope_open(g);
    Tensor *logits = transducer_logits(g, greedy->networks, feeding->frames, rows,
                                       greedy->predictions->predicted, live, count);
    find_best(g, logits, logits->cols - rules->duration_count, parts, best);
    scope_close(g, scope, NULL);
    for (ptrdiff_t i = 0; i < count; i++) {
        choices[i] = (Choice){best[i * parts], parts == 2 ? rules->durations[best[2 * i + 1]] : 0};
    }
    return !g->failed;
}

static void emitted(void *context, const int32_t *who, const int32_t *tokens, int count)
{
    const Feeding *feeding = context;
    const GreedyTransducer *greedy = feeding->greedy;
    predictions_advance(feeding->g, &greedy->networks->predictor, greedy->predictions, who, who,
                        tokens, count);
}

void transducer_feed(Graph *g, const GreedyTransducer *greedy, Tensor *frames,
                     const Sequences *sequences, Walk *walks, const int64_t *ends)
{
    Scope scope = scope_open(g);
    Feeding feeding = {g, greedy, linear(g, &greedy->networks->from_encoder, frames), sequences,
                       ends};
    TransducerScorer scorer = {&feeding, choose, emitted, greedy->blank, greedy->most_tokens};
    transducer_walk(&scorer, walks, ends, sequences->count);
    scope_close(g, scope, NULL);
}
