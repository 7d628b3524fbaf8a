#include "search/transducer_beam.h"

#include <math.h>
#include <string.h>

#include "search/beam.h"

enum { BLANK = 0, NONE = -1, LEAST_EXPANSIONS = 256, EXPANSIONS_PER_BEAM = 16 };

/* A node of the tree of all texts that were expanded. The networks read each once, unless it has
 * lost its slot meanwhile. */
typedef struct Prefix {
    int32_t token;
    int32_t first_child;
    int32_t sibling;
    int32_t slot;
    int frame; /* at which it was last expanded */
} Prefix;

typedef struct Emission {
    int32_t previous;
    int32_t token;
    int frame;
} Emission;

typedef struct Hypothesis {
    double score;
    int32_t prefix;
    int32_t latest; /* among the emissions */
    int32_t token;  /* follows those two, unless it is the blank; most never get further */
} Hypothesis;

typedef ARRAY(Hypothesis) Hypotheses;

typedef struct Search {
    const TransducerBeamRules *rules;
    const TransducerBeamScorer *scorer;
    int size;
    int frame;
    bool limited;

    ARRAY(Prefix) prefixes;
    ARRAY(Emission) emissions;
    Hypotheses open;
    Hypotheses kept; /* best first */

    int slot_count;
    int32_t *owners; /* the prefix in each slot */
    int32_t next_slot;

    float *joint;
    float *language;
    Offer *offers;
} Search;

static int most_expansions(int size)
{
    return LEAST_EXPANSIONS + EXPANSIONS_PER_BEAM * size;
}

/* Only what was expanded at this frame or the one before can have hypotheses that need it. */
int transducer_beam_slots(const TransducerBeamRules *rules, int vocabulary)
{
    return 2 * most_expansions(MIN(rules->size, vocabulary)) + 1;
}

static int32_t take_slot(Search *s, int32_t prefix)
{
    for (;;) {
        int32_t slot = s->next_slot;
        s->next_slot = (slot + 1) % s->slot_count;
        Prefix *owner = s->owners[slot] == NONE ? NULL : &s->prefixes.items[s->owners[slot]];
        if (owner && owner->frame >= s->frame - 1) {
            continue;
        }
        if (owner) {
            owner->slot = NONE;
        }
        s->owners[slot] = prefix;
        return slot;
    }
}

static int32_t child_of(Search *s, int32_t parent, int32_t token)
{
    int32_t eldest = s->prefixes.items[parent].first_child;
    for (int32_t child = eldest; child != NONE; child = s->prefixes.items[child].sibling) {
        if (s->prefixes.items[child].token == token) {
            return child;
        }
    }
    array_push(&s->prefixes, (Prefix){token, NONE, eldest, NONE});
    return s->prefixes.items[parent].first_child = (int32_t)s->prefixes.count - 1;
}

/* Has the networks read the hypothesis's last token. */
static Hypothesis settle(Search *s, Hypothesis h)
{
    if (h.token == BLANK) {
        return h;
    }
    int32_t child = child_of(s, h.prefix, h.token);
    Prefix *prefixes = s->prefixes.items;
    if (prefixes[child].slot == NONE) {
        prefixes[child].slot = take_slot(s, child);
        s->scorer->advance(s->scorer->context, prefixes[h.prefix].slot, prefixes[child].slot,
                           h.token);
    }
    array_push(&s->emissions, (Emission){h.latest, h.token, s->frame});
    return (Hypothesis){h.score, child, (int32_t)s->emissions.count - 1, BLANK};
}

static size_t best_open(const Search *s)
{
    size_t best = 0;
    for (size_t i = 1; i < s->open.count; i++) {
        best = s->open.items[i].score > s->open.items[best].score ? i : best;
    }
    return best;
}

static void keep(Hypotheses *kept, Hypothesis h)
{
    array_push(kept, h);
    size_t place = kept->count - 1;
    for (; place > 0 && h.score > kept->items[place - 1].score; place--) {
        kept->items[place] = kept->items[place - 1];
    }
    kept->items[place] = h;
}

static bool expand(Search *s, size_t which, Error *error)
{
    const TransducerBeamScorer *scorer = s->scorer;
    Hypothesis h = settle(s, s->open.items[which]);
    memmove(s->open.items + which, s->open.items + which + 1, (--s->open.count - which) * sizeof h);
    Prefix *prefix = &s->prefixes.items[h.prefix];
    prefix->frame = s->frame;
    if (!scorer->score(scorer->context, s->frame, prefix->slot, s->joint, s->language, error)) {
        return false;
    }
    if (isnan(s->joint[BLANK] + s->language[BLANK])) {
        return FAIL(error, "the model's outputs are not finite, so its weights have diverged");
    }
    keep(&s->kept, (Hypothesis){h.score + s->joint[BLANK], h.prefix, h.latest, BLANK});

    /* The joint alone chooses among the tokens after the blank. */
    BeamScorer others = {.vocabulary = scorer->vocabulary - 1, .end_token = NONE};
    BeamStep step = {.needs_decoder = true,
                     .needs_language = true,
                     .width = MIN(s->size, others.vocabulary),
                     .offers = s->offers};
    beam_offer(&others, &step, 0, s->joint + 1, s->language + 1);
    for (int i = 0; i < step.width; i++) {
        Offer offer = s->offers[i];
        double score = h.score + offer.decoder + s->rules->language_weight * offer.language;
        array_push(&s->open, (Hypothesis){score, h.prefix, h.latest, offer.token + 1});
    }
    return true;
}

static bool pass_frame(Search *s, Error *error)
{
    Hypotheses spent = s->open;
    s->open = s->kept;
    s->kept = (Hypotheses){spent.items, 0, spent.capacity};
    size_t best = 0;
    for (int i = 0; i < most_expansions(s->size); i++) {
        if (!expand(s, best, error)) {
            return false;
        }
        best = best_open(s);
        size_t ahead = 0;
        while (ahead < s->kept.count && s->kept.items[ahead].score > s->open.items[best].score) {
            ahead++;
        }
        if (ahead >= (size_t)s->size) {
            s->kept.count = ahead;
            return true;
        }
    }
    s->kept.count = s->size;
    s->limited = true;
    return true;
}

static Walk walk_of(const Search *s, Hypothesis h)
{
    const Emission *emissions = s->emissions.items;
    Walk walk = {.frame = s->frame};
    for (int32_t i = h.latest; i != NONE; i = emissions[i].previous) {
        array_push(&walk.tokens, BLANK);
        array_push(&walk.spans, (FrameSpan){0});
    }
    size_t place = walk.tokens.count;
    for (int32_t i = h.latest; place > 0; i = emissions[i].previous) {
        walk.tokens.items[--place] = emissions[i].token;
        walk.spans.items[place] = (FrameSpan){emissions[i].frame, emissions[i].frame + 1};
    }
    return walk;
}

static void write_results(const Search *s, NBest *list, Walk *best)
{
    double best_rank = 0;
    size_t winner = 0;
    for (size_t i = 0; i < s->kept.count; i++) {
        double score = s->kept.items[i].score;
        AUTO(walk_free) Walk walk = walk_of(s, s->kept.items[i]);
        double rank = s->rules->normalise ? score / (double)(walk.tokens.count + 1) : score;
        BeamHypothesis result = {.ended = !s->limited, .score = rank, .decoder = score};
        tokens_append(&result.tokens, walk.tokens.items, walk.tokens.count);
        array_push(list, result);
        if (i == 0 || rank > best_rank) {
            best_rank = rank;
            winner = i;
        }
    }
    *best = walk_of(s, s->kept.items[winner]);
    nbest_keep(list, s->rules->nbest);
    for (size_t i = 0; i < list->count; i++) { /* which report the whole score, whatever ranks */
        list->items[i].score = list->items[i].decoder;
        list->items[i].decoder = 0;
    }
}

static void search_free(Search *s)
{
    free(s->prefixes.items);
    free(s->emissions.items);
    free(s->open.items);
    free(s->kept.items);
    free(s->owners);
    free(s->joint);
    free(s->language);
    free(s->offers);
}

bool transducer_beam_search(const TransducerBeamRules *rules, const TransducerBeamScorer *scorer,
                            int frames, NBest *list, Walk *best, Error *error)
{
    AUTO(search_free) Search s = {rules, scorer, MIN(rules->size, scorer->vocabulary)};
    s.slot_count = transducer_beam_slots(rules, scorer->vocabulary);
    s.owners = allocate(s.slot_count, sizeof *s.owners);
    for (int i = 1; i < s.slot_count; i++) {
        s.owners[i] = NONE;
    }
    s.joint = allocate(scorer->vocabulary, sizeof *s.joint);
    s.language = allocate(scorer->vocabulary, sizeof *s.language);
    s.offers = allocate(s.size, sizeof *s.offers);

    array_push(&s.prefixes, (Prefix){BLANK, NONE, NONE, .slot = 0});
    array_push(&s.kept, (Hypothesis){.prefix = 0, .latest = NONE});
    scorer->advance(scorer->context, NONE, 0, BLANK);
    for (; s.frame < frames; s.frame++) {
        if (!pass_frame(&s, error)) {
            return false;
        }
    }
    write_results(&s, list, best);
    return true;
}
