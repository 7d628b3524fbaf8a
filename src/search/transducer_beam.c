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

static int32_t take_slot(Search *search, int32_t prefix)
{
    for (;;) {
        int32_t slot = search->next_slot;
        search->next_slot = (slot + 1) % search->slot_count;
        Prefix *owner =
            search->owners[slot] == NONE ? NULL : &search->prefixes.items[search->owners[slot]];
        if (owner && owner->frame >= search->frame - 1) {
            continue;
        }
        if (owner) {
            owner->slot = NONE;
        }
        search->owners[slot] = prefix;
        return slot;
    }
}

static int32_t child_of(Search *search, int32_t parent, int32_t token)
{
    int32_t eldest = search->prefixes.items[parent].first_child;
    for (int32_t child = eldest; child != NONE; child = search->prefixes.items[child].sibling) {
        if (search->prefixes.items[child].token == token) {
            return child;
        }
    }
    array_push(&search->prefixes, (Prefix){token, NONE, eldest, NONE});
    return search->prefixes.items[parent].first_child = (int32_t)search->prefixes.count - 1;
}

/* Has the networks read the hypothesis's last token. */
static Hypothesis settle(Search *search, Hypothesis hypothesis)
{
    if (hypothesis.token == BLANK) {
        return hypothesis;
    }
    int32_t child = child_of(search, hypothesis.prefix, hypothesis.token);
    Prefix *prefixes = search->prefixes.items;
    if (prefixes[child].slot == NONE) {
        prefixes[child].slot = take_slot(search, child);
        search->scorer->advance(search->scorer->context, prefixes[hypothesis.prefix].slot,
                                prefixes[child].slot, hypothesis.token);
    }
    array_push(&search->emissions, (Emission){hypothesis.latest, hypothesis.token, search->frame});
    return (Hypothesis){hypothesis.score, child, (int32_t)search->emissions.count - 1, BLANK};
}

static size_t best_open(const Search *search)
{
    size_t best = 0;
    for (size_t i = 1; i < search->open.count; i++) {
        best = search->open.items[i].score > search->open.items[best].score ? i : best;
    }
    return best;
}

static void keep(Hypotheses *kept, Hypothesis hypothesis)
{
    array_push(kept, hypothesis);
    size_t place = kept->count - 1;
    for (; place > 0 && hypothesis.score > kept->items[place - 1].score; place--) {
        kept->items[place] = kept->items[place - 1];
    }
    kept->items[place] = hypothesis;
}

static bool expand(Search *search, size_t which, Error *error)
{
    const TransducerBeamScorer *scorer = search->scorer;
    Hypothesis hypothesis = settle(search, search->open.items[which]);
    memmove(search->open.items + which, search->open.items + which + 1,
            (--search->open.count - which) * sizeof hypothesis);
    Prefix *prefix = &search->prefixes.items[hypothesis.prefix];
    prefix->frame = search->frame;
    if (!scorer->score(scorer->context, search->frame, prefix->slot, search->joint,
                       search->language, error)) {
        return false;
    }
    if (isnan(search->joint[BLANK] + search->language[BLANK])) {
        return FAIL(error, "the model's outputs are not finite, so its weights have diverged");
    }
    keep(&search->kept, (Hypothesis){hypothesis.score + search->joint[BLANK], hypothesis.prefix,
                                     hypothesis.latest, BLANK});

    /* The joint alone chooses among the tokens after the blank. */
    BeamScorer others = {.vocabulary = scorer->vocabulary - 1, .end_token = NONE};
    BeamStep step = {.needs_decoder = true,
                     .needs_language = true,
                     .width = MIN(search->size, others.vocabulary),
                     .offers = search->offers};
    beam_offer(&others, &step, 0, search->joint + 1, search->language + 1);
    for (int i = 0; i < step.width; i++) {
        Offer offer = search->offers[i];
        double score =
            hypothesis.score + offer.decoder + search->rules->language_weight * offer.language;
        array_push(&search->open,
                   (Hypothesis){score, hypothesis.prefix, hypothesis.latest, offer.token + 1});
    }
    return true;
}

static bool pass_frame(Search *search, Error *error)
{
    Hypotheses spent = search->open;
    search->open = search->kept;
    search->kept = (Hypotheses){spent.items, 0, spent.capacity};
    size_t best = 0;
    for (int i = 0; i < most_expansions(search->size); i++) {
        if (!expand(search, best, error)) {
            return false;
        }
        best = best_open(search);
        size_t ahead = 0;
        while (ahead < search->kept.count &&
               search->kept.items[ahead].score > search->open.items[best].score) {
            ahead++;
        }
        if (ahead >= (size_t)search->size) {
            search->kept.count = ahead;
            return true;
        }
    }
    search->kept.count = search->size;
    search->limited = true;
    return true;
}

static Walk walk_of(const Search *search, Hypothesis hypothesis)
{
    const Emission *emissions = search->emissions.items;
    Walk walk = {.frame = search->frame};
    for (int32_t i = hypothesis.latest; i != NONE; i = emissions[i].previous) {
        array_push(&walk.tokens, BLANK);
        array_push(&walk.spans, (FrameSpan){0});
    }
    size_t place = walk.tokens.count;
    for (int32_t i = hypothesis.latest; place > 0; i = emissions[i].previous) {
        walk.tokens.items[--place] = emissions[i].token;
        walk.spans.items[place] = (FrameSpan){emissions[i].frame, emissions[i].frame + 1};
    }
    return walk;
}

static void write_results(const Search *search, NBest *list, Walk *best)
{
    double best_rank = 0;
    size_t winner = 0;
    for (size_t i = 0; i < search->kept.count; i++) {
        double score = search->kept.items[i].score;
        AUTO(walk_free) Walk walk = walk_of(search, search->kept.items[i]);
        double rank = search->rules->normalise ? score / (double)(walk.tokens.count + 1) : score;
        BeamHypothesis result = {.ended = !search->limited, .score = rank, .decoder = score};
        tokens_append(&result.tokens, walk.tokens.items, walk.tokens.count);
        array_push(list, result);
        if (i == 0 || rank > best_rank) {
            best_rank = rank;
            winner = i;
        }
    }
    *best = walk_of(search, search->kept.items[winner]);
    nbest_keep(list, search->rules->nbest);
    for (size_t i = 0; i < list->count; i++) { /* which report the whole score, whatever ranks */
        list->items[i].score = list->items[i].decoder;
        list->items[i].decoder = 0;
    }
}

static void search_free(Search *search)
{
    free(search->prefixes.items);
    free(search->emissions.items);
    free(search->open.items);
    free(search->kept.items);
    free(search->owners);
    free(search->joint);
    free(search->language);
    free(search->offers);
}

bool transducer_beam_search(const TransducerBeamRules *rules, const TransducerBeamScorer *scorer,
                            int frames, NBest *list, Walk *best, Error *error)
{
    AUTO(search_free) Search search = {rules, scorer, MIN(rules->size, scorer->vocabulary)};
    search.slot_count = transducer_beam_slots(rules, scorer->vocabulary);
    search.owners = allocate(search.slot_count, sizeof *search.owners);
    for (int i = 1; i < search.slot_count; i++) {
        search.owners[i] = NONE;
    }
    search.joint = allocate(scorer->vocabulary, sizeof *search.joint);
    search.language = allocate(scorer->vocabulary, sizeof *search.language);
    search.offers = allocate(search.size, sizeof *search.offers);

    array_push(&search.prefixes, (Prefix){BLANK, NONE, NONE, .slot = 0});
    array_push(&search.kept, (Hypothesis){.prefix = 0, .latest = NONE});
    scorer->advance(scorer->context, NONE, 0, BLANK);
    for (; search.frame < frames; search.frame++) {
        if (!pass_frame(&search, error)) {
            return false;
        }
    }
    write_results(&search, list, best);
    return true;
}
