/* Which rows SenseVoice can learn, and their labels. */

#include "base/counted.h"
#include "base/log.h"
#include "models/funasr/sensevoice.h"
#include "models/new_vocabulary.h"
#include "text/languages.h"

static const Hints *hints_of(const Utterance *utterance)
{
    static const Hints none = {0};
    return utterance->hints ? utterance->hints : &none;
}

const char *sensevoice_row_language(const SenseVoice *voice, const Utterance *utterance)
{
    return voice->detects || string_equal(utterance->language, "auto") ? NULL : utterance->language;
}

static bool names_form(const SenseVoice *voice, const Utterance *utterance, const char *form)
{
    const char *written = hints_of(utterance)->text_form;
    const Tag *tag = written ? sensevoice_find_tag(voice, written) : NULL;
    return tag && string_equal(tag->name, form);
}

bool sensevoice_row_has_itn(const SenseVoice *voice, const Utterance *utterance)
{
    return hints_of(utterance)->text_form ? names_form(voice, utterance, "withitn") : voice->itn;
}

/* What the model is told of a row, which matters in decoding too. */
static Verdict judge_queries(const SenseVoice *voice, const Utterance *utterance, Error *cause)
{
    const char *language = sensevoice_row_language(voice, utterance);
    if (language && !sensevoice_find_language(voice, language)) {
        error_set(cause,
                  "the vocabulary has no tag for its language \"%s\"; %s--language auto sets the "
                  "rows' languages aside",
                  language, language_code(language) ? "train's --extend-vocab adds one, and " : "");
        return ROW_UNKNOWN_LANGUAGE;
    }
    const char *form = hints_of(utterance)->text_form;
    if (form && !names_form(voice, utterance, "withitn") &&
        !names_form(voice, utterance, "woitn")) {
        error_set(cause, "its with_or_wo_itn is \"%s\", and not <|withitn|> or <|woitn|>", form);
        return ROW_MALFORMED;
    }
    return ROW_USABLE;
}

static const char *taught_language(const SenseVoice *voice, const Utterance *utterance)
{
    const char *language = sensevoice_row_language(voice, utterance);
    if (language) {
        return language;
    }
    return voice->language ? voice->language->name : sensevoice_language_by_script(utterance->text);
}

static bool find_tags(const SenseVoice *voice, const Utterance *utterance, int32_t *tokens,
                      Error *cause)
{
    static const char *const keys[] = {"language", "emo_target", "event_target", "with_or_wo_itn"};
    const Hints *hints = hints_of(utterance);
    const char *written[SLOT_COUNT] = {
        taught_language(voice, utterance),
        hints->emotion ? hints->emotion : "<|NEUTRAL|>",
        hints->event ? hints->event : "<|Speech|>",
        sensevoice_row_has_itn(voice, utterance) ? "<|withitn|>" : "<|woitn|>",
    };
    for (Slot slot = 0; slot < SLOT_COUNT; slot++) {
        const Tag *tag = slot == SLOT_LANGUAGE ? sensevoice_find_language(voice, written[slot])
                                               : sensevoice_find_tag(voice, written[slot]);
        if (!tag) {
            return FAIL(cause, "its %s is \"%s\", and the vocabulary has no such tag", keys[slot],
                        written[slot]);
        }
        if (!sensevoice_tag_suits(tag, slot)) {
            return FAIL(cause, "its %s is \"%s\", which is a tag of another kind", keys[slot],
                        written[slot]);
        }
        tokens[slot] = tag->token;
    }
    return true;
}

/* Drops the unknown pieces, which have the blank's number, and tells whether the rest fit. */
static bool fit_text(const Model *model, Tokens *text, int frames, Error *cause)
{
    (void)model;
    int count = 0;
    for (size_t i = 0; i < text->count; i++) {
        text->items[count] = text->items[i];
        count += text->items[i] != BLANK;
    }
    text->count = count;
    return ctc_labels_fit(text, frames, cause);
}

Verdict sensevoice_admit(Model *model, const Utterance *utterance, Admission *admission,
                         Error *cause)
{
    SenseVoice *voice = (SenseVoice *)model;
    Verdict verdict = judge_queries(voice, utterance, cause);
    if (verdict != ROW_USABLE || !admission->training) {
        return verdict;
    }
    int32_t tags[SLOT_COUNT];
    if (!find_tags(voice, utterance, tags, cause)) {
        return ROW_MALFORMED;
    }
    Intake *intake = &voice->intake;
    verdict = coverage_admit(&intake->coverage, model, voice->vocabulary, fit_text, utterance,
                             admission, cause);
    if (verdict != ROW_USABLE) {
        return verdict;
    }
    if (!voice->language && !sensevoice_row_language(voice, utterance)) {
        const char *guess = sensevoice_tag_at(voice, tags[SLOT_LANGUAGE])->name;
        intake->unnamed++;
        if (!strings_contain(&intake->guesses, guess)) {
            strings_add(&intake->guesses, guess);
        }
    }
    return ROW_USABLE;
}

bool sensevoice_admit_set(Model *model, Error *error)
{
    SenseVoice *voice = (SenseVoice *)model;
    Intake *intake = &voice->intake;
    if (intake->unnamed > 0) {
        AUTO(buffer_free) Buffer list = {0};
        for (size_t i = 0; i < intake->guesses.count; i++) {
            buffer_printf(&list, "%s%s", i ? " or " : "", intake->guesses.items[i]);
        }
        notice(
            "language: %s, by the script of the %s that %s none; if that is wrong, give --language",
            list.data, counted(intake->unnamed, "row").text,
            intake->unnamed == 1 ? "names" : "name");
    }
    intake->unnamed = 0;
    strings_free(&intake->guesses);
    bool is_blank = string_equal(vocabulary_piece(voice->vocabulary, BLANK), "<unk>");
    return coverage_judge(&intake->coverage, voice->vocabulary,
                          is_blank ? "left out" : "learned as <unk>", error);
}

/* A model that was only ever taught one form is asked for that one, here and in FunASR. */
static void settle_form(SenseVoice *voice, const Corpus *training, Settings *settings)
{
    size_t with_itn = 0;
    for (size_t i = 0; i < training->utterances.count; i++) {
        with_itn += sensevoice_row_has_itn(voice, &training->utterances.items[i]);
    }
    if (with_itn == (voice->itn ? 0 : training->utterances.count)) {
        voice->itn = !voice->itn;
        settings_default(settings, &settings->itn, voice->itn ? "on" : "off");
        notice("itn: %s, as all the rows have it", voice->itn ? "on" : "off");
    }
}

static bool is_mostly_unspaced(const SenseVoice *voice, const Corpus *training)
{
    size_t unspaced = 0;
    for (size_t i = 0; i < training->utterances.count; i++) {
        const char *code = language_code(taught_language(voice, &training->utterances.items[i]));
        unspaced += code && !language_has_spaces(code);
    }
    return 2 * unspaced > training->utterances.count;
}

bool sensevoice_adapt(Model *model, Graph *g, const Corpus *training, Settings *settings,
                      Error *error)
{
    (void)g;
    SenseVoice *voice = (SenseVoice *)model;
    if (voice->vocabulary_replaced && model->weights) {
        model_list_fresh_tensors(model, voice->classes);
    }
    /* Other splits may hold rows that rely on the default as it is. */
    if (!settings_given(settings, &settings->itn) && settings->data_splits <= 1) {
        settle_form(voice, training, settings);
    }
    if (voice->itn || json_member(voice->funasr.config, "use_itn")) {
        json_set_bool(voice->funasr.config, "use_itn", voice->itn);
    }
    if (is_mostly_unspaced(voice, training)) {
        settings_default(settings, &settings->monitor, "cer");
    }
    return funasr_measure_features(&voice->funasr, training, error);
}

void sensevoice_label(const Model *model, Example *example)
{
    const SenseVoice *voice = (const SenseVoice *)model;
    int32_t tags[SLOT_COUNT];
    AUTO(tokens_free) Tokens text = {0};
    vocabulary_encode(voice->vocabulary, example->utterance->text, &text, NULL);
    Error cause;
    if (!find_tags(voice, example->utterance, tags, &cause) ||
        !fit_text(model, &text, example->frames, &cause)) {
        example->misfit = string_copy(cause.message);
        return;
    }
    for (size_t i = 0; i < SLOT_COUNT + text.count; i++) {
        array_push(&example->labels, i < SLOT_COUNT ? tags[i] : text.items[i - SLOT_COUNT]);
    }
    example->counts[LOSS_CTC] = 1;
    example->counts[LOSS_RICH] = voice->per_tag ? SLOT_COUNT : 1;
    example->counts[GAUGE_RICH_ACCURACY] = SLOT_COUNT;
}
