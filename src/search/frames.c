#include "search/frames.h"

void walk_free(Walk *walk)
{
    tokens_free(&walk->tokens);
    free(walk->spans.items);
    *walk = (Walk){0};
}

FrameSpan walk_extent(const Walk *walk)
{
    const FrameSpan *spans = walk->spans.items;
    size_t count = walk->spans.count;
    return count > 0 ? (FrameSpan){spans[0].first, spans[count - 1].first + 1} : (FrameSpan){0};
}

static void emit(Walk *walk, int32_t token, int frames)
{
    walk->latest = token;
    array_push(&walk->tokens, token);
    array_push(&walk->spans, (FrameSpan){walk->frame, walk->frame + frames});
}

void ctc_walk(Walk *walk, const int32_t *best, int count, int32_t blank)
{
    for (int i = 0; i < count; i++, walk->frame++) {
        if (best[i] != blank && (walk->repeats == 0 || best[i] != walk->latest)) {
            emit(walk, best[i], 1);
        } else if (best[i] != blank && walk->spans.count > 0) {
            walk->spans.items[walk->spans.count - 1].end++;
        }
        walk->repeats = best[i] != blank;
    }
}

static void follow(const TransducerScorer *scorer, Walk *walk, Choice choice)
{
    bool blank = choice.token == scorer->blank;
    if (!blank) {
        emit(walk, choice.token, MAX(choice.duration, 1));
        walk->repeats++;
    }
    if (blank || choice.duration > 0 || walk->repeats >= scorer->most_tokens) {
        walk->frame += MAX(choice.duration, 1);
        walk->repeats = 0;
    }
}

void transducer_walk(const TransducerScorer *scorer, Walk *walks, const int64_t *ends, int count)
{
    AUTO_FREE int32_t *live = allocate(count, sizeof *live);
    AUTO_FREE Choice *choices = allocate(count, sizeof *choices);
    AUTO_FREE int32_t *who = allocate(count, sizeof *who);
    AUTO_FREE int32_t *tokens = allocate(count, sizeof *tokens);
    for (;;) {
        int live_count = 0;
        for (int i = 0; i < count; i++) {
            if (walks[i].frame < ends[i]) {
                live[live_count++] = i;
            }
        }
        if (live_count == 0 || !scorer->choose(scorer->context, walks, live, live_count, choices)) {
            return;
        }
        int emissions = 0;
        for (int i = 0; i < live_count; i++) {
            follow(scorer, &walks[live[i]], choices[i]);
            if (choices[i].token != scorer->blank) {
                who[emissions] = live[i];
                tokens[emissions++] = choices[i].token;
            }
        }
        if (emissions > 0) {
            scorer->emitted(scorer->context, who, tokens, emissions);
        }
    }
}
