/* Choosing the search, from the options of `stapes asr_train` or from those of the other commands.
 */
#include "models/espnet/search.h"

#include "models/espnet/hybrid.h"
#include "models/search_options.h"

/* What the model's loss has trained. An RNN model holds weights for the other head all the same. */
typedef struct Heads {
    bool ctc;
    bool attention;
} Heads;

/* The one that asr_recog.py runs. For a Transformer's CTC head alone, that is its --api v2. */
static BeamStyle style_for(const Espnet *espnet, double ctc_weight)
{
    if (espnet->design == DESIGN_RNN) {
        return BEAM_V1_RNN_BATCH;
    }
    return ctc_weight < 1 ? BEAM_V1_TRANSFORMER : BEAM_V2_BATCH;
}

static double weight_within(Heads heads, double ctc_weight)
{
    return !heads.ctc ? 0 : !heads.attention ? 1 : ctc_weight;
}

static const char *head_for(double ctc_weight)
{
    return ctc_weight == 1 ? "ctc" : ctc_weight == 0 ? "attention" : "joint";
}

static bool open_language_model(Espnet *espnet, const char *path, const char *description,
                                const char *flag, double weight, Error *error)
{
    Search *search = espnet->search;
    if (!path) {
        return true;
    }
    search->rules.language_weight = weight;
    search->language = language_model_open(path, description, flag, &espnet->tokens, error);
    return search->language != NULL;
}

bool open_named_language_model(Espnet *espnet, const Settings *settings, Error *error)
{
    return open_language_model(espnet, settings->lm, settings->lm_conf, "--lm-conf",
                               settings->lm_weight, error);
}

bool check_language_options(const Settings *settings, Error *error)
{
    return settings->lm || !(settings->lm_conf || settings_given(settings, &settings->lm_weight)) ||
           FAIL_USAGE(error, "--%s needs --lm", settings->lm_conf ? "lm-conf" : "lm-weight");
}

bool reports_error_rates(const Espnet *espnet)
{
    return json_object_get_boolean(json_member(espnet->arguments, "report_cer")) ||
           json_object_get_boolean(json_member(espnet->arguments, "report_wer"));
}

static bool follow_arguments(Espnet *espnet, Heads heads, Error *error)
{
    enum { MANY = 1000000, WIDEST_BEAM = 1024 };
    Search *search = espnet->search;
    ConfigReader reader = {0};
    Section arguments = {&reader, espnet->arguments};
    if (!reports_error_rates(espnet)) {
        search->walks = heads.ctc;
        search->rules = (BeamRules){BEAM_V2, .size = 1, .nbest = 1, .ctc_weight = heads.ctc};
        espnet->model.heads[0] = head_for(heads.ctc);
        return config_reader_finish(&reader, error);
    }
    double ctc_weight = weight_within(heads, section_real(&arguments, "ctc_weight", 0.3, 0, 1));
    search->rules = (BeamRules){
        .style = style_for(espnet, ctc_weight),
        .size = section_int(&arguments, "beam_size", 4, 1, WIDEST_BEAM),
        .nbest = 1, /* only the best is scored */
        .ctc_weight = ctc_weight,
        .penalty = section_real(&arguments, "penalty", 0, -MANY, MANY),
        .max_length_ratio = section_real(&arguments, "maxlenratio", 0, -MANY, 100),
        .min_length_ratio = section_real(&arguments, "minlenratio", 0, -MANY, 100),
        .normalise = espnet->design == DESIGN_RNN,
    };
    espnet->model.heads[0] = head_for(ctc_weight);
    const char *path = section_text(&arguments, "rnnlm", NULL);
    const char *description = section_text(&arguments, "rnnlm_conf", NULL);
    double weight = section_real(&arguments, "lm_weight", 0.1, -MANY, MANY);
    return config_reader_finish(&reader, error) &&
           open_language_model(espnet, path, description, "--rnnlm-conf", weight, error);
}

static bool choose_ctc_weight(const Settings *settings, Heads heads, double *weight, Error *error)
{
    const char *decoder = settings->decoder;
    const char *only = heads.ctc ? "ctc" : "attention";
    bool both = heads.ctc && heads.attention;
    bool given = settings_given(settings, &settings->decode_ctc_weight);
    if (decoder && !both && !string_equal(decoder, only)) {
        return FAIL_USAGE(error, "--decoder %s: with mtlalpha %d, the model has trained only %s",
                          decoder, heads.ctc, only);
    }
    if (string_equal(decoder, "rnnt") || string_equal(decoder, "maskctc")) {
        return FAIL_USAGE(error, "--decoder %s: the model has only ctc, attention and joint",
                          decoder);
    }
    double joint = settings->decode_ctc_weight;
    *weight = string_equal(decoder, "ctc")         ? 1
              : string_equal(decoder, "attention") ? 0
                                                   : weight_within(heads, joint);
    if (!given || *weight == joint) {
        return true;
    }
    return both ? FAIL_USAGE(error, "--decode-ctc-weight %g needs --decoder joint", joint)
                : FAIL_USAGE(error,
                             "--decode-ctc-weight %g: with mtlalpha %d, the model has trained "
                             "only %s",
                             joint, heads.ctc, only);
}

/* The first that is given of the options that change a search's scores or its lengths, or NULL. */
static const char *first_search_option(const Settings *settings)
{
    return settings->lm                      ? "lm"
           : settings->nbest > 1             ? "nbest"
           : settings->penalty != 0          ? "penalty"
           : settings->max_length_ratio != 0 ? "max-length-ratio"
           : settings->min_length_ratio != 0 ? "min-length-ratio"
                                             : NULL;
}

static bool check_effects(const Settings *settings, const Search *search, Error *error)
{
    const char *option = first_search_option(settings);
    if (search->walks && option) {
        return FAIL_USAGE(error, "--%s has no effect on greedy CTC; add --beam-size", option);
    }
    if (!check_language_options(settings, error)) {
        return false;
    }
    /* There CTC and the language model see only the decoder's one best token. */
    if (settings->lm && settings->beam_size == 0 && search->rules.style == BEAM_V1_TRANSFORMER &&
        search->rules.ctc_weight > 0) {
        return FAIL_USAGE(error, "--lm has no effect on a greedy joint search; add --beam-size");
    }
    return check_nbest_option(settings, error);
}

static bool follow_options(Espnet *espnet, Heads heads, const Settings *settings, Error *error)
{
    Search *search = espnet->search;
    double ctc_weight;
    if (!choose_ctc_weight(settings, heads, &ctc_weight, error)) {
        return false;
    }
    bool recurrent = espnet->design == DESIGN_RNN;
    /* asr_recog.py takes a Transformer's beam of 1 to mean the same. */
    bool greedy = settings->beam_size == 0 ||
                  (settings->beam_size == 1 && !recurrent && !first_search_option(settings));
    search->walks = ctc_weight == 1 && greedy;
    search->aligns = ctc_weight > 0 && !search->walks && settings->command == COMMAND_TRANSCRIBE;
    search->rules = (BeamRules){
        .style = style_for(espnet, ctc_weight),
        .size = (int)MAX(settings->beam_size, 1),
        .nbest = (int)MAX(settings->nbest, 1),
        .ctc_weight = ctc_weight,
        .penalty = settings->penalty,
        .max_length_ratio = settings->max_length_ratio,
        .min_length_ratio = settings->min_length_ratio,
        .normalise = recurrent && ctc_weight == 0,
    };
    bool joint = string_equal(settings->decoder, "joint");
    espnet->model.heads[0] = joint ? "joint" : head_for(ctc_weight);
    return check_effects(settings, search, error) &&
           open_named_language_model(espnet, settings, error);
}

bool hybrid_open_search(Espnet *espnet, const Settings *settings, Error *error)
{
    double alpha = json_object_get_double(json_member(espnet->arguments, "mtlalpha"));
    Heads heads = {.ctc = alpha > 0, .attention = alpha < 1};
    return settings->regimen.arguments ? follow_arguments(espnet, heads, error)
                                       : follow_options(espnet, heads, settings, error);
}

static bool check_foreign_options(const Espnet *espnet, const Settings *settings, Error *error)
{
    const char *of_masks = settings_given(settings, &settings->maskctc_n_iterations)
                               ? "n-iterations"
                           : settings_given(settings, &settings->maskctc_probability_threshold)
                               ? "probability-threshold"
                               : NULL;
    if (of_masks && espnet->method != &MASK_CTC_METHOD) {
        return FAIL_USAGE(error, "--maskctc-%s is for Mask-CTC models", of_masks);
    }
    return settings->weights_ctc_dec.count == 0 || espnet->input_count > 1 ||
           FAIL_USAGE(error, "--weights-ctc-dec is for models of several encoders");
}

bool espnet_open_search(Espnet *espnet, const Settings *settings, Error *error)
{
    espnet->search = allocate(1, sizeof *espnet->search);
    espnet->search->heads[0] = (SearchHead){&espnet->ctc, .weight = 1};
    espnet->search->head_count = 1;
    espnet->model.head_count = 1;
    return check_foreign_options(espnet, settings, error) &&
           espnet->method->open_search(espnet, settings, error);
}

void espnet_close_search(Espnet *espnet)
{
    if (espnet->search) {
        language_model_close(espnet->search->language);
    }
    free(TAKE(espnet->search));
}
