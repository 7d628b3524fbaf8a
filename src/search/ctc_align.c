#include "search/ctc_align.h"

#include <math.h>

/* The states are the tokens, with a blank before each and after the last. */
static int32_t label_of(const CtcScorer *scorer, const Tokens *tokens, size_t state)
{
    return state % 2 ? tokens->items[state / 2] : scorer->blank;
}

/* Takes each state's best score one frame on, and notes how many states back it came from. */
static void advance(const CtcScorer *scorer, const Tokens *tokens, int frame, double *scores,
                    uint8_t *moves)
{
    const float *emissions = scorer->log_probabilities + (size_t)frame * scorer->vocabulary;
    for (size_t state = 2 * tokens->count + 1; state-- > 0;) {
        int32_t label = label_of(scorer, tokens, state);
        bool skips = state >= 2 && label != label_of(scorer, tokens, state - 2);
        uint8_t move = state >= 1 && scores[state - 1] > scores[state];
        move = skips && scores[state - 2] > scores[state - move] ? 2 : move;
        scores[state] = scores[state - move] + emissions[label];
        moves[state] = move;
    }
}

bool ctc_align(const CtcScorer *scorer, const Tokens *tokens, Walk *walk)
{
    size_t states = 2 * tokens->count + 1;
    AUTO_FREE double *scores = allocate(states, sizeof *scores);
    AUTO_FREE uint8_t *moves = allocate(scorer->frames, states);
    for (size_t state = 1; state < states; state++) {
        scores[state] = -INFINITY;
    }
    for (int frame = 0; frame < scorer->frames; frame++) {
        advance(scorer, tokens, frame, scores, moves + frame * states);
    }
    size_t state = states - 1;
    state -= state > 0 && scores[state - 1] > scores[state];
    if (!isfinite(scores[state])) {
        return false;
    }
    AUTO_FREE int32_t *path = allocate(scorer->frames, sizeof *path);
    for (int frame = scorer->frames - 1; frame >= 0; frame--) {
        path[frame] = label_of(scorer, tokens, state);
        state -= moves[frame * states + state];
    }
    ctc_walk(walk, path, scorer->frames, scorer->blank);
    return true;
}
