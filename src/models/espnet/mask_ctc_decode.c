/* Mask-CTC's decoding: CTC's best path gives the tokens, and the decoder writes the unlikely ones
 * anew, the surest first. The host reads one candidate for each frame, and then one for each mask
 * that is left in each pass. */
#include <math.h>

#include "models/espnet/mask_ctc.h"
#include "models/espnet/search.h"
#include "ops/decoding.h"
#include "ops/movement.h"
#include "settings/options.h"

enum { LOGITS_PER_SLICE = 1 << 19 };

typedef struct Refinement {
    double threshold; /* 0 leaves CTC's tokens as they are */
    int passes;       /* at most; 0 for one for each mask */
} Refinement;

/* The first that is given of the options of a beam search, or NULL. */
static const char *first_beam_option(const Settings *settings)
{
    const char *names = "beam-size|nbest|decode-ctc-weight|lm|lm-conf|lm-weight|penalty|"
                        "max-length-ratio|min-length-ratio";
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (word_is_among(option->name, names) &&
            settings_given(settings, (const char *)settings + option->offset)) {
            return option->name;
        }
    }
    return NULL;
}

static bool check_options(const Settings *settings, Error *error)
{
    const char *decoder = settings->decoder;
    const char *option = first_beam_option(settings);
    bool counts = settings_given(settings, &settings->maskctc_n_iterations);
    bool limits = settings_given(settings, &settings->maskctc_probability_threshold);
    if (decoder && !string_equal(decoder, "ctc") && !string_equal(decoder, "maskctc")) {
        return FAIL_USAGE(error, "--decoder %s: the model has only maskctc and ctc", decoder);
    }
    if (option) {
        return FAIL_USAGE(error, "--%s has no effect on Mask-CTC, which has no beam search",
                          option);
    }
    if (string_equal(decoder, "ctc") && (counts || limits)) {
        return FAIL_USAGE(error, "--maskctc-%s has no effect with --decoder ctc",
                          counts ? "n-iterations" : "probability-threshold");
    }
    return !counts || settings->maskctc_probability_threshold > 0 ||
           FAIL_USAGE(error, "--maskctc-n-iterations has no effect at a threshold of 0, which "
                             "masks nothing");
}

/* As with the other modules, asr_train validates by greedy CTC unless it reports an error rate. */
static bool wants_only_ctc(const Espnet *espnet, const Settings *settings)
{
    return settings->regimen.arguments ? !reports_error_rates(espnet)
                                       : string_equal(settings->decoder, "ctc");
}

bool mask_ctc_open_search(Espnet *espnet, const Settings *settings, Error *error)
{
    Refinement *refinement = espnet->own = allocate(1, sizeof *refinement);
    bool only_ctc = wants_only_ctc(espnet, settings);
    if (!only_ctc) {
        refinement->threshold = settings->maskctc_probability_threshold;
        refinement->passes = (int)settings->maskctc_n_iterations;
    }
    espnet->search->walks = true;
    espnet->model.heads[0] = only_ctc ? "ctc" : "maskctc";
    return check_options(settings, error);
}

/* One utterance's tokens, with masks among them. */
typedef struct Draft {
    Walk walk;
    Tokens open; /* the places that the next pass guesses */
    int passes;  /* that it has yet to take */
    int quota;   /* of masks that each fills, but for the last, which fills all */
} Draft;

/* For each row. The caller frees them. */
static Candidate *best_of(Graph *g, const Linear *layer, Tensor *x)
{
    Candidate *best = allocate(x->rows, sizeof *best);
    best_candidates(g, layer, x, CEIL_DIV(LOGITS_PER_SLICE, layer->weight->rows), best);
    return best;
}

/* A token is as likely as it is at the best frame of its run. */
static double probability_over(const Candidate *frames, FrameSpan span)
{
    float most = -INFINITY;
    for (int64_t t = span.first; t < span.end; t++) {
        most = fmaxf(most, frames[t].logit - frames[t].log_sum);
    }
    return expf(most);
}

/* A rehearsal's is the heaviest: a mask at every frame. */
static Draft first_draft(const Batch *batch, const Candidate *frames, int count)
{
    const Refinement *refinement = batch->espnet->own;
    bool rehearsing = batch->g->device->rehearsing;
    AUTO_FREE int32_t *best = allocate(count, sizeof *best);
    for (int t = 0; t < count; t++) {
        best[t] = rehearsing ? BLANK + 1 + t % 2 : frames[t].token;
    }
    Draft draft = {0};
    ctc_walk(&draft.walk, best, count, BLANK);
    for (size_t i = 0; i < draft.walk.tokens.count; i++) {
        double probability = rehearsing ? 0 : probability_over(frames, draft.walk.spans.items[i]);
        if (probability < refinement->threshold) {
            draft.walk.tokens.items[i] = mask_token(batch->espnet);
            array_push(&draft.open, (int32_t)i);
        }
    }
    int masks = (int)draft.open.count;
    draft.passes = refinement->passes > 0 ? MIN(refinement->passes, masks) : masks;
    draft.quota = masks / MAX(draft.passes, 1);
    return draft;
}

/* The decoder's guess at each mask of the drafts that have a pass to take, in order; NULL if none
 * has. The caller frees them. */
static Candidate *guess_masks(const Batch *batch, const Draft *drafts)
{
    Graph *g = batch->g;
    const TextDecoder *decoder = batch->espnet->decoder;
    AUTO(tokens_free) Tokens tokens = {0};
    AUTO(tokens_free) Tokens lengths = {0};
    AUTO(tokens_free) Tokens masks = {0};
    AUTO_FREE bool *unfinished = allocate(batch->count, sizeof *unfinished);
    for (int i = 0; i < batch->count; i++) {
        const Tokens *own = &drafts[i].walk.tokens;
        unfinished[i] = drafts[i].passes > 0;
        if (!unfinished[i]) {
            continue;
        }
        for (size_t m = 0; m < drafts[i].open.count; m++) {
            array_push(&masks, (int32_t)tokens.count + drafts[i].open.items[m]);
        }
        tokens_append(&tokens, own->items, own->count);
        array_push(&lengths, (int32_t)own->count);
    }
    if (masks.count == 0) {
        return NULL;
    }
    Scope scope = scope_open(g);
    Frames frames = frames_select(g, encoded_frames(&batch->encoded.items[0]), unfinished);
    Encoded heard = {frames.x, frames.sequences};
    const Sequences *texts = sequences_new(g, (int)lengths.count, lengths.items, NULL);
    Tensor *states = decoder->teach(decoder, g, &heard, tokens.items, texts, NULL);
    Candidate *guesses =
        best_of(g, &decoder->output, gather_rows(g, states, masks.items, (int)masks.count));
    scope_close(g, scope, NULL);
    return guesses;
}

typedef struct Filling {
    int32_t position;
    Candidate guess;
} Filling;

/* ESPnet ranks by the logit, and not by the probability. */
static int surest_first(const void *left, const void *right)
{
    const Filling *a = left;
    const Filling *b = right;
    if (a->guess.logit != b->guess.logit) {
        return a->guess.logit > b->guess.logit ? -1 : 1;
    }
    return (a->position > b->position) - (a->position < b->position);
}

/* Returns how many guesses were the draft's. One that is the mask itself leaves its place open. */
static size_t take_pass(Draft *draft, int32_t mask, const Candidate *guesses)
{
    Tokens *tokens = &draft->walk.tokens;
    size_t count = draft->open.count;
    AUTO_FREE Filling *fillings = allocate(count, sizeof *fillings);
    for (size_t i = 0; i < count; i++) {
        fillings[i] = (Filling){draft->open.items[i], guesses[i]};
    }
    qsort(fillings, count, sizeof *fillings, surest_first);
    draft->passes--;
    for (size_t i = 0; i < (draft->passes > 0 ? (size_t)draft->quota : count); i++) {
        tokens->items[fillings[i].position] = fillings[i].guess.token;
    }
    draft->open.count = 0;
    for (size_t t = 0; t < tokens->count; t++) {
        if (tokens->items[t] == mask) {
            array_push(&draft->open, (int32_t)t);
        }
    }
    return count;
}

bool mask_ctc_decode(const Batch *batch, Error *error)
{
    const Espnet *espnet = batch->espnet;
    const Encoded *encoded = &batch->encoded.items[0];
    const Sequences *sequences = encoded->sequences;
    AUTO_FREE Candidate *frames = best_of(batch->g, &espnet->ctc.output, encoded->frames);
    AUTO_FREE Draft *drafts = allocate(batch->count, sizeof *drafts);
    for (int i = 0; i < batch->count; i++) {
        drafts[i] = first_draft(batch, frames + sequences->starts[i], sequences->lengths[i]);
    }
    for (Candidate *guesses; (guesses = guess_masks(batch, drafts)); free(guesses)) {
        size_t used = 0;
        for (int i = 0; i < batch->count; i++) {
            if (drafts[i].passes > 0) {
                used += take_pass(&drafts[i], mask_token(espnet), guesses + used);
            }
        }
    }
    for (int i = 0; i < batch->count; i++) {
        espnet_write_walk(batch, i, &drafts[i].walk);
        walk_free(&drafts[i].walk);
        tokens_free(&drafts[i].open);
    }
    return graph_check(batch->g, error);
}
