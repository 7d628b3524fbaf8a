/* Which of the three parts learn. One that does not is run as in evaluation. */
#include "base/log.h"
#include "models/funasr/nano.h"

enum { ENCODER, ADAPTOR, LLM, PARTS };

static const char *const NAMES[PARTS] = {"audio_encoder", "audio_adaptor", "llm"};

static void read_flags(const Section *top, bool frozen[PARTS])
{
    for (int part = 0; part < PARTS; part++) {
        AUTO_FREE char *key = string_format("%s_conf", NAMES[part]);
        Section conf = section_within(top, key);
        frozen[part] = section_flag(&conf, "freeze", part != ADAPTOR);
    }
}

static void default_to_flags(bool frozen[PARTS], Settings *settings)
{
    if (frozen[ENCODER] && frozen[ADAPTOR] && frozen[LLM]) { /* as the published model has it */
        frozen[LLM] = false;
        if (!settings_given(settings, &settings->freeze)) {
            notice("config.yaml freezes every part, so the language model is trained, as in "
                   "FunASR's recipe; --freeze chooses otherwise");
        }
    }
    for (int part = 0; part < PARTS; part++) {
        if (frozen[part]) {
            settings_default(settings, &settings->freeze, "%s", NAMES[part]);
        }
    }
}

static bool part_trains(const Parameters *set, int part)
{
    bool any = false;
    for (size_t i = 0; i < set->list.count; i++) {
        const Parameter *parameter = set->list.items[i];
        any |= parameter->tensor.trains && string_starts_with(parameter->name, NAMES[part]);
    }
    return any;
}

/* A backward pass may run these layers again, so their rates are what must change. */
static void end_dropout(Nano *nano, const bool learns[PARTS])
{
    for (int i = 0; !learns[ADAPTOR] && i < nano->adaptor.stack.layer_count; i++) {
        TransformerLayer *layer = &nano->adaptor.stack.layers[i];
        layer->dropout = layer->self.dropout = layer->feed_forward.dropout = 0;
    }
    for (int i = 0; !learns[LLM] && i < nano->llm.network.stack.layer_count; i++) {
        nano->llm.network.stack.layers[i].self.dropout = 0;
    }
}

/* FunASR would round the saved weights to `llm_dtype`, and most of them back to the base's. */
static void keep_llm_in_fp32(Nano *nano)
{
    json_set_string(json_member(nano->funasr.config, "llm_conf"), "llm_dtype", "fp32");
    nano->llm.network.stack.rotary.bits = 0;
}

void nano_freeze(Nano *nano, const Section *top, Settings *settings)
{
    Model *model = &nano->funasr.model;
    bool frozen[PARTS];
    read_flags(top, frozen);
    if (!top->reader->training || top->reader->failed) {
        return;
    }
    default_to_flags(frozen, settings);
    for (size_t i = 0; i < settings->freeze.count; i++) {
        parameters_freeze(&model->parameters, settings->freeze.items[i]);
    }
    bool learns[PARTS];
    for (int part = 0; part < PARTS; part++) {
        learns[part] = part_trains(&model->parameters, part);
        if (learns[part] && frozen[part]) {
            notice("%s is trained, because --freeze replaces what config.yaml freezes",
                   NAMES[part]);
        } else if (!learns[part] && !model->weights) {
            notice("warning: %s is frozen at random weights; --freeze none trains it", NAMES[part]);
        }
    }
    nano->encoder_frozen = !learns[ENCODER];
    end_dropout(nano, learns);
    if (settings->dropout > 0 && !learns[ENCODER] && !learns[ADAPTOR]) {
        notice("warning: --dropout does nothing, since it is for the encoder and the adaptor, and "
               "both are frozen");
    }
    if (learns[LLM]) {
        keep_llm_in_fp32(nano);
    }
}
