/* Two people who speak at once: ESPnet's e2e_asr_mix and e2e_asr_mix_transformer. The encoder makes
 * a stream for each voice, and CTC chooses which text goes with which (Seki et al., 2018). */
#include "models/espnet/hybrid.h"
#include "models/espnet/losses.h"
#include "models/espnet/mixture_encoder.h"
#include "models/espnet/rnn_decoder.h"
#include "models/espnet/voices.h"

enum { USUAL_BATCH = 16 }; /* for a model whose batches went by their frames or bins */

typedef struct Mixture {
    bool parallel; /* --spa: each voice has an attention of its own */
    /* ESPnet's CTC loss shrinks with the batch that a GPU sees, and ours with the whole update's.
     * These are how many GPUs share a batch, and how many batches make an update. */
    int sharers;
    int accumulated;
    /* Outside asr_train it shrinks with this size instead, which the model was trained with. So the
     * heads keep their balance, and a validation's loss is on the scale of an update's. */
    int fixed_batch;
} Mixture;

/* ESPnet builds a Transformer's encoder and CTC head anew once it has applied --transformer-init,
 * so that reaches only the parameters from `first` on, which are the decoder's. */
static void choose_decoder_fills(Espnet *espnet, const Section *arguments, size_t first)
{
    const Parameters *set = &espnet->model.parameters;
    AUTO_FREE ParameterSpec *specs = allocate(first, sizeof *specs);
    for (size_t i = 0; i < first; i++) {
        specs[i] = set->list.items[i]->spec;
    }
    espnet_choose_fills(espnet, arguments);
    for (size_t i = 0; i < first; i++) {
        set->list.items[i]->spec = specs[i];
    }
}

static void declare(Espnet *espnet, const Blueprint *blueprint)
{
    const Section *arguments = blueprint->arguments;
    Mixture *mixture = espnet->own = allocate(1, sizeof *mixture);
    *mixture = (Mixture){.sharers = 1, .accumulated = 1};
    espnet->model.parts_voices = true;
    espnet->encoder = mixture_encoder(espnet, blueprint);
    hybrid_declare_ctc(espnet, blueprint);

    Shares shares = espnet_read_shares(espnet, arguments);
    if (shares.ctc == 0) {
        section_fail(arguments, "mtlalpha",
                     "is 0, but with two speakers CTC must choose which text is whose");
    }
    size_t before_decoder = blueprint->set->list.count;
    if (espnet->design == DESIGN_RNN) {
        int width = espnet->encoder->width;
        mixture->parallel = section_flag(arguments, "spa", false);
        espnet->decoder = mixture->parallel ? rnn_decoder_for_voices(blueprint, width, MAX_VOICES)
                                            : espnet_rnn_decoder(blueprint, width);
        espnet_choose_fills(espnet, arguments);
    } else {
        double ctc = section_real(arguments, "mtlalpha", 0.5, 0, 1);
        shares = (Shares){ctc, 1 - ctc}; /* with nothing for intermediate CTC */
        espnet->decoder = ctc < 1 ? espnet_transformer_decoder(blueprint) : NULL;
        choose_decoder_fills(espnet, arguments, before_decoder);
    }
    espnet_declare_terms(espnet, shares);
}

static void count(const Espnet *espnet, Example *example)
{
    Example second = {.labels = example->second_labels};
    hybrid_count(espnet, example);
    hybrid_count(espnet, &second);
    for (int i = 0; i < espnet->model.loss_count; i++) {
        example->counts[i] += second.counts[i];
    }
}

/* ESPnet divides each text's CTC loss by the size of the batch, and then takes their mean. */
static void settle_counts(const Espnet *espnet, double *counts)
{
    int fixed = ((const Mixture *)espnet->own)->fixed_batch;
    hybrid_settle_counts(espnet, counts);
    counts[espnet->terms.ctc] *= fixed > 0 ? fixed : counts[espnet->terms.ctc] / MAX_VOICES;
}

/* The examples that have labels: their first voices with their first texts, then the second. */
static Scored gather_voices(Graph *g, const Streams *encoded, const Example *examples)
{
    int all = encoded->items[0].sequences->count;
    Streams voices = {.count = MAX_VOICES};
    Scored both = {.labels = arena_allocate(&g->arena, all, MAX_VOICES * sizeof(const Tokens *))};
    for (int voice = 0; voice < MAX_VOICES; voice++) {
        voices.items[voice] = gather_scored(g, &encoded->items[voice], examples).encoded;
        for (const Example *example = examples; example < examples + all; example++) {
            if (example_is_labelled(example)) {
                both.labels[both.count++] = voice ? &example->second_labels : &example->labels;
            }
        }
    }
    both.encoded = both.count > 0 ? voices_join(g, &voices) : both.encoded;
    return both;
}

/* Swaps an example's texts where that lowers the sum of their CTC losses. */
static void assign_texts(Graph *g, const Tensor *logits, Scored *both)
{
    int each = both->count / MAX_VOICES;
    AUTO_FREE const Tokens **others = allocate(both->count, sizeof(const Tokens *));
    for (int i = 0; i < both->count; i++) {
        others[i] = both->labels[(i + each) % both->count];
    }
    Labels ways[] = {scored_ctc_labels(g, both, 1),
                     scored_ctc_labels(g, &(Scored){both->encoded, others, both->count}, 1)};
    AUTO_FREE float *losses = allocate(COUNT_OF(ways) * both->count, sizeof *losses);
    ctc_compare(g, logits, both->encoded.sequences, ways, COUNT_OF(ways), losses);
    const float *swapped = losses + both->count;
    for (int i = 0; i < each; i++) {
        if (swapped[i] + swapped[each + i] < losses[i] + losses[each + i]) {
            both->labels[i] = others[i];
            both->labels[each + i] = others[each + i];
        }
    }
}

static Scored one_voice(const Scored *both, const Streams *parted, int voice)
{
    int each = both->count / MAX_VOICES;
    Scored scored = {parted->items[voice], both->labels + (ptrdiff_t)voice * each, each};
    scored.encoded.voice = voice;
    return scored;
}

/* Under --spa the decoder's memory depends on the assignment, which a rehearsal cannot know. So
 * there both voices get the longer text. */
static void assign_longer_texts(Scored *both)
{
    for (int i = 0, each = both->count / MAX_VOICES; i < each; i++) {
        bool second = both->labels[each + i]->count > both->labels[i]->count;
        both->labels[i] = both->labels[each + i] = both->labels[second ? each + i : i];
    }
}

static void add_decoder_losses(const Espnet *espnet, Graph *g, Scored *both, const Loss *losses)
{
    if (!((const Mixture *)espnet->own)->parallel) {
        add_attention_losses(espnet, g, both, losses);
        return;
    }
    if (g->device->rehearsing) {
        assign_longer_texts(both);
    }
    Streams parted = voices_part(g, &both->encoded, MAX_VOICES);
    for (int voice = 0; voice < MAX_VOICES; voice++) {
        Scored scored = one_voice(both, &parted, voice);
        add_attention_losses(espnet, g, &scored, losses);
    }
}

static void add_losses(const Espnet *espnet, Graph *g, const Streams *encoded,
                       const Example *examples, const Loss *losses)
{
    const Mixture *mixture = espnet->own;
    Scored both = gather_voices(g, encoded, examples);
    if (both.count == 0) {
        return;
    }
    const Sequences *sequences = both.encoded.sequences;
    float batches = (float)mixture->sharers * (float)(g->training ? mixture->accumulated : 1);
    Scope scope = scope_open(g);
    Tensor *logits = ctc_head_logits(g, &espnet->ctc, encoded_frames(&both.encoded));
    assign_texts(g, logits, &both);
    count_ctc_errors(espnet, g, &both, logits, losses[espnet->terms.ctc_errors]);
    ctc_loss(g, logits, sequences, scored_ctc_labels(g, &both, batches), losses[espnet->terms.ctc]);
    scope_close(g, scope, NULL);
    if (espnet->terms.attention != ABSENT) {
        add_decoder_losses(espnet, g, &both, losses);
    }
}

/* Those from `first` on. One without a layer's name is called after its `kind`. */
static void mark_pictures(Pictures *pictures, size_t first, const char *kind, const Scored *scored,
                          const Example *example)
{
    int number = scored->encoded.voice + 1;
    for (size_t i = first; i < pictures->count; i++) {
        Picture *picture = &pictures->items[i];
        AUTO_FREE char *layer = picture->name;
        picture->name = layer[0] ? string_format("%s.speaker%d", layer, number)
                                 : string_format("%s%d", kind, number);
        picture->of_second_text = scored->labels[0] == &example->second_labels;
    }
}

static void draw(const Espnet *espnet, Graph *g, const Streams *encoded, const Example *example,
                 Pictures *attention, Pictures *ctc)
{
    const Tokens *labels[] = {&example->labels, &example->second_labels};
    Scored both = {voices_join(g, encoded), labels, MAX_VOICES};
    assign_texts(g, ctc_head_logits(g, &espnet->ctc, encoded_frames(&both.encoded)), &both);
    for (int voice = 0; voice < MAX_VOICES; voice++) {
        Scored scored = one_voice(&both, encoded, voice);
        if (attention && espnet->terms.attention != ABSENT) {
            size_t first = attention->count;
            draw_attention(espnet, g, &scored, attention);
            mark_pictures(attention, first, "att", &scored, example);
        }
        if (ctc) {
            draw_ctc(g, &espnet->ctc, &scored.encoded, ctc);
            mark_pictures(ctc, ctc->count - 1, "ctc", &scored, example);
        }
    }
}

static bool open_search(Espnet *espnet, const Settings *settings, Error *error)
{
    Mixture *mixture = espnet->own;
    if (settings->regimen.arguments) {
        mixture->sharers = MAX(json_object_get_int(json_member(espnet->arguments, "ngpu")), 1);
        mixture->accumulated = (int)MAX(settings->accum, 1);
    } else {
        int trained = json_object_get_int(json_member(espnet->arguments, "batch_size"));
        mixture->fixed_batch = trained > 0 ? trained : USUAL_BATCH;
    }
    return hybrid_open_search(espnet, settings, error);
}

static bool decode(const Batch *batch, Error *error)
{
    AUTO_FREE Transcript **transcripts = allocate(batch->count, sizeof(Transcript *));
    bool ok = true;
    for (int voice = 0; ok && voice < MAX_VOICES; voice++) {
        for (int i = 0; i < batch->count; i++) {
            transcripts[i] = transcript_voice(batch->transcripts[i], voice);
        }
        Batch alone = *batch;
        alone.transcripts = transcripts;
        alone.encoded = (Streams){{batch->encoded.items[voice]}, 1};
        alone.encoded.items[0].voice = voice;
        Scope scope = scope_open(batch->g);
        ok = hybrid_decode(&alone, error);
        scope_close(batch->g, scope, NULL);
    }
    return ok;
}

const Method MIXTURE_METHOD = {
    .declare = declare,
    .plain_name = mixture_plain_name,
    .count = count,
    .settle_counts = settle_counts,
    .encode = mixture_encode,
    .add_losses = add_losses,
    .draw = draw,
    .open_search = open_search,
    .decode = decode,
};
