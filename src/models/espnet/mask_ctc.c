/* Mask-CTC's networks and training. */
#include "models/espnet/mask_ctc.h"

#include "base/random.h"
#include "models/espnet/hybrid.h"
#include "models/espnet/losses.h"
#include "models/espnet/transformer_variants.h"
#include "ops/movement.h"

/* ESPnet's module passes three of the Conformer's flags over. */
static SpeechEncoder *declare_conformer(const Blueprint *blueprint)
{
    AUTO_JSON json_object *heeded = NULL;
    json_object_deep_copy(blueprint->arguments->json, &heeded, NULL);
    json_set_string(heeded, "rel_pos_type", "latest");
    json_object_object_del(heeded, "zero_triu");
    json_object_object_del(heeded, "self_conditioning");
    Blueprint altered = *blueprint;
    altered.arguments = &(Section){blueprint->arguments->reader, heeded};
    return espnet_conformer_encoder(&altered);
}

static void declare(Espnet *espnet, const Blueprint *without_mask)
{
    Blueprint blueprint = *without_mask;
    blueprint.classes++;
    const Section *arguments = blueprint.arguments;
    double ctc_share = section_real(arguments, "mtlalpha", 0.5, 0, 1);
    if (ctc_share == 0 || ctc_share == 1) {
        section_fail(arguments, "mtlalpha",
                     "must be above 0 and below 1, as Mask-CTC needs both CTC and its decoder");
    }
    if (section_flag(arguments, "maskctc_use_conformer_encoder", false)) {
        espnet->design = DESIGN_CONFORMER;
        espnet->encoder = declare_conformer(&blueprint);
    } else {
        espnet->encoder = espnet_transformer_encoder(&blueprint);
    }
    hybrid_declare_ctc(espnet, &blueprint);
    espnet->decoder = espnet_bidirectional_decoder(&blueprint);
    espnet_declare_losses(espnet, arguments);
    espnet_choose_fills(espnet, arguments);
}

/* From 1 to all positions are drawn, with replacement. The labels enter the key because all rows of
 * a validation have the same one. */
void mask_ctc_draw(uint64_t key, const Tokens *labels, bool *masked)
{
    Random random = {key};
    for (size_t i = 0; i < labels->count; i++) {
        random.key = random_key(random.key, RANDOM_MASKS, labels->items[i]);
    }
    for (uint64_t draws = 1 + random_below(&random, labels->count); draws > 0; draws--) {
        masked[random_below(&random, labels->count)] = true;
    }
}

/* Texts with some tokens masked, end to end. */
typedef struct Cloze {
    Tokens inputs;
    Tokens lengths; /* of each text */
    Tokens rows;    /* of the masks among the inputs */
    Tokens answers; /* for each mask */
} Cloze;

static void cloze_free(Cloze *cloze)
{
    tokens_free(&cloze->inputs);
    tokens_free(&cloze->lengths);
    tokens_free(&cloze->rows);
    tokens_free(&cloze->answers);
}

/* An empty text stands as the end token, which spells nothing: every row must reach the decoder,
 * since all ranks run the same blocks. */
static void cloze_add(Cloze *cloze, const Espnet *espnet, const Example *example)
{
    int32_t end_token = espnet->classes - 1;
    Tokens nothing = {.items = &end_token, .count = 1};
    const Tokens *labels = example->labels.count > 0 ? &example->labels : &nothing;
    AUTO_FREE bool *masked = allocate(labels->count, sizeof *masked);
    mask_ctc_draw(example->key, labels, masked);
    for (size_t i = 0; i < labels->count; i++) {
        if (masked[i]) {
            array_push(&cloze->rows, (int32_t)cloze->inputs.count);
            array_push(&cloze->answers, labels->items[i]);
        }
        array_push(&cloze->inputs, masked[i] ? mask_token(espnet) : labels->items[i]);
    }
    array_push(&cloze->lengths, (int32_t)labels->count);
}

static void count(const Espnet *espnet, Example *example)
{
    AUTO(cloze_free) Cloze cloze = {0};
    cloze_add(&cloze, espnet, example);
    double masks = (double)cloze.rows.count;
    hybrid_count(espnet, example);
    example->counts[espnet->terms.attention] = espnet->per_token ? masks : 1;
    example->counts[espnet->terms.accuracy] = masks;
}

static Tensor *teach(const Espnet *espnet, Graph *g, const Encoded *heard, const Cloze *cloze,
                     Pictures *pictures)
{
    const Tokens *inputs = &cloze->inputs;
    const Encoded *encoded = arena_copy(&g->arena, heard, sizeof *encoded);
    const int32_t *tokens = arena_copy(&g->arena, inputs->items, inputs->count * sizeof *tokens);
    const Sequences *sequences =
        sequences_new(g, (int)cloze->lengths.count, cloze->lengths.items, heard->sequences->keys);
    return espnet->decoder->teach(espnet->decoder, g, encoded, tokens, sequences, pictures);
}

static void add_losses(const Espnet *espnet, Graph *g, const Streams *encoded,
                       const Example *examples, const Loss *losses)
{
    Scored scored = gather_scored(g, &encoded->items[0], examples);
    if (scored.count == 0) {
        return;
    }
    AUTO(cloze_free) Cloze cloze = {0};
    for (int i = 0; i < encoded->items[0].sequences->count; i++) {
        if (example_is_labelled(&examples[i])) {
            cloze_add(&cloze, espnet, &examples[i]);
        }
    }
    Tensor *states = teach(espnet, g, &scored.encoded, &cloze, NULL);
    states = gather_rows(g, states, cloze.rows.items, (int)cloze.rows.count);
    add_token_losses(espnet, g, states, cloze.answers.items, losses);
    add_ctc_losses(espnet, g, &scored, losses);
}

static void draw(const Espnet *espnet, Graph *g, const Streams *encoded, const Example *example,
                 Pictures *attention, Pictures *ctc)
{
    if (attention) {
        AUTO(cloze_free) Cloze cloze = {0};
        cloze_add(&cloze, espnet, example);
        teach(espnet, g, &encoded->items[0], &cloze, attention);
    }
    if (ctc) {
        draw_ctc(g, &espnet->ctc, &encoded->items[0], ctc);
    }
}

const Method MASK_CTC_METHOD = {
    .declare = declare,
    .count = count,
    .encode = hybrid_encode,
    .add_losses = add_losses,
    .draw = draw,
    .open_search = mask_ctc_open_search,
    .decode = mask_ctc_decode,
};
