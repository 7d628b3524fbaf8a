/* CTC beside an attention decoder: ESPnet's RNN, Transformer and Conformer modules. */
#include "models/espnet/hybrid.h"

#include <math.h>

#include "models/espnet/losses.h"

static SpeechEncoder *declare_encoder(const Espnet *espnet, const Blueprint *blueprint)
{
    return espnet->design == DESIGN_RNN           ? espnet_rnn_encoder(blueprint)
           : espnet->design == DESIGN_TRANSFORMER ? espnet_transformer_encoder(blueprint)
                                                  : espnet_conformer_encoder(blueprint);
}

void hybrid_declare_ctc(Espnet *espnet, const Blueprint *blueprint)
{
    block_declare(blueprint->set);
    Module module = torch_module(blueprint->set, "ctc");
    int width = espnet->encoder->width;
    Linear output = declare_linear(&module, "ctc_lo", width, blueprint->classes, true);
    float rate = (float)section_real(blueprint->arguments, "dropout_rate", 0, 0, 0.99);
    espnet->ctc = ctc_head_new(output, BLANK, rate);
}

/* An RNN model has both heads, whichever it trains. */
static void declare_heads(Espnet *espnet, const Blueprint *blueprint)
{
    const Section *arguments = blueprint->arguments;
    double ctc_share = section_real(arguments, "mtlalpha", 0.5, 0, 1);
    bool recurrent = espnet->design == DESIGN_RNN;
    if (recurrent || ctc_share > 0) {
        hybrid_declare_ctc(espnet, blueprint);
    }
    if (recurrent) {
        espnet->decoder = espnet_rnn_decoder(blueprint, espnet->encoder->width);
    } else if (ctc_share < 1) {
        espnet->decoder = espnet_transformer_decoder(blueprint);
    }
    espnet_declare_losses(espnet, arguments);
}

static void declare(Espnet *espnet, const Blueprint *blueprint)
{
    espnet->encoder = declare_encoder(espnet, blueprint);
    declare_heads(espnet, blueprint);
    espnet_choose_fills(espnet, blueprint->arguments);
}

void hybrid_count(const Espnet *espnet, Example *example)
{
    const Terms *terms = &espnet->terms;
    const Tokens *labels = &example->labels;
    double count = (double)labels->count;
    bool recurrent = espnet->design == DESIGN_RNN;
    espnet_set_count(example, terms->ctc, 1);
    espnet_set_count(example, terms->intermediate, espnet->encoder->tap_count);
    espnet_set_count(example, terms->attention,
                     recurrent           ? count
                     : espnet->per_token ? count + 1
                                         : 1);
    espnet_set_count(example, terms->smoothing, 1);
    espnet_set_count(example, terms->accuracy, count + 1);
    espnet_set_count(example, terms->ctc_errors,
                     (double)espnet_letter_edits(espnet, labels, &(Tokens){0}).length);
}

/* An RNN's attention loss is its mean over the tokens, ends included, times the labels' mean
 * length. */
void hybrid_settle_counts(const Espnet *espnet, double *counts)
{
    const Terms *terms = &espnet->terms;
    if (espnet->design == DESIGN_RNN && terms->attention != ABSENT && counts[terms->accuracy] > 0) {
        double labels = counts[terms->attention];
        double tokens = counts[terms->accuracy];
        counts[terms->attention] = labels > 0 ? tokens * (tokens - labels) / labels : INFINITY;
    }
}

Streams hybrid_encode(const Espnet *espnet, Graph *g, const Streams *features, Pictures *pictures)
{
    const Encoded *input = &features->items[0];
    const SpeechEncoder *encoder = espnet->encoder;
    return (Streams){{encoder->run(encoder, g, input->frames, input->sequences, pictures)}, 1};
}

static void add_losses(const Espnet *espnet, Graph *g, const Streams *encoded,
                       const Example *examples, const Loss *losses)
{
    Scored scored = gather_scored(g, &encoded->items[0], examples);
    if (scored.count > 0 && espnet->terms.attention != ABSENT) {
        add_attention_losses(espnet, g, &scored, losses);
    }
    if (scored.count > 0 && espnet->terms.ctc != ABSENT) {
        add_ctc_losses(espnet, g, &scored, losses);
    }
}

static void draw(const Espnet *espnet, Graph *g, const Streams *encoded, const Example *example,
                 Pictures *attention, Pictures *ctc)
{
    const Tokens *labels = &example->labels;
    if (attention && espnet->terms.attention != ABSENT) {
        draw_attention(espnet, g, &(Scored){encoded->items[0], &labels, 1}, attention);
    }
    if (ctc && espnet->terms.ctc != ABSENT) {
        draw_ctc(g, &espnet->ctc, &encoded->items[0], ctc);
    }
}

const Method HYBRID_METHOD = {
    .declare = declare,
    .count = hybrid_count,
    .settle_counts = hybrid_settle_counts,
    .encode = hybrid_encode,
    .add_losses = add_losses,
    .draw = draw,
    .open_search = hybrid_open_search,
    .decode = hybrid_decode,
};
