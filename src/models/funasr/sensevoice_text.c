/* SenseVoice's vocabulary, and the tags among its pieces. */
#include <string.h>
#include <strings.h>

#include "base/files.h"
#include "base/path.h"
#include "models/funasr/sensevoice.h"
#include "models/new_vocabulary.h"
#include "text/languages.h"
#include "text/unicode.h"

/* The published model's name for it, which tools that convert the model expect. */
#define TOKENIZER_NAME "chn_jpn_yue_eng_ko_spectok.bpe.model"

/* The tags that choose a query, with their numbers in the published vocabulary. */
static const struct {
    const char *name;
    int query;
    int32_t published;
} ASKING[] = {
    {"zh", 3, 24884},
    {"en", 4, 24885},
    {"yue", 7, 24888},
    {"ja", 11, 24892},
    {"ko", 12, 24896},
    {"nospeech", 13, 24992},
    {"withitn", QUERY_WITH_ITN, 25016},
    {"woitn", QUERY_WITHOUT_ITN, 25017},
};

/* The emotions and events that FunASR's own post-processing knows. */
static const char *const ANSWERS[] = {
    "HAPPY",       "SAD",    "ANGRY", "NEUTRAL",      "FEARFUL",  "DISGUSTED", "SURPRISED",
    "EMO_UNKNOWN", "Speech", "BGM",   "Laughter",     "Applause", "Cry",       "Sneeze",
    "Breath",      "Cough",  "Sing",  "Speech_Noise", "GBG",      "Event_UNK",
};
enum { EMOTION_COUNT = 8 }; /* they come first */

/* The NAME of <|NAME|>, or else all of the text. */
typedef struct Name {
    const char *start;
    size_t length;
} Name;

static Name name_in(const char *text)
{
    size_t length = strlen(text);
    bool marked = length > 4 && string_starts_with(text, "<|") && string_ends_with(text, "|>");
    return marked ? (Name){text + 2, length - 4} : (Name){text, length};
}

static void list_tags(SenseVoice *voice)
{
    for (int32_t token = BLANK + 1; token < voice->classes; token++) {
        const char *piece = vocabulary_piece(voice->vocabulary, token);
        Name name = name_in(piece);
        if (name.start != piece) {
            array_push(&voice->tags, (Tag){token, string_slice(name.start, name.length)});
        }
    }
}

const Tag *sensevoice_tag_at(const SenseVoice *voice, int32_t token)
{
    for (size_t i = 0; i < voice->tags.count && voice->tags.items[i].token <= token; i++) {
        if (voice->tags.items[i].token == token) {
            return &voice->tags.items[i];
        }
    }
    return NULL;
}

const Tag *sensevoice_find_tag(const SenseVoice *voice, const char *written)
{
    Name name = name_in(written);
    for (size_t i = 0; i < voice->tags.count; i++) {
        const Tag *tag = &voice->tags.items[i];
        if (strncasecmp(tag->name, name.start, name.length) == 0 && !tag->name[name.length]) {
            return tag;
        }
    }
    return NULL;
}

bool sensevoice_tag_suits(const Tag *tag, Slot slot)
{
    for (size_t i = 0; i < COUNT_OF(ASKING); i++) {
        if (string_equal(tag->name, ASKING[i].name)) {
            return slot == (ASKING[i].query < QUERY_WITH_ITN ? SLOT_LANGUAGE : SLOT_FORM);
        }
    }
    for (size_t i = 0; i < COUNT_OF(ANSWERS); i++) {
        if (string_equal(tag->name, ANSWERS[i])) {
            return slot == (i < EMOTION_COUNT ? SLOT_EMOTION : SLOT_EVENT);
        }
    }
    return true;
}

const Tag *sensevoice_find_language(const SenseVoice *voice, const char *written)
{
    const Tag *tag = sensevoice_find_tag(voice, written);
    if (tag && sensevoice_tag_suits(tag, SLOT_LANGUAGE)) {
        return tag;
    }
    const char *code = language_code(written);
    return code ? sensevoice_find_tag(voice, code) : NULL;
}

int sensevoice_language_query(const char *code)
{
    for (size_t i = 0; ASKING[i].query < QUERY_WITH_ITN; i++) {
        if (string_equal(code, ASKING[i].name)) {
            return ASKING[i].query;
        }
    }
    return QUERY_AUTO;
}

bool sensevoice_has_published_tags(const SenseVoice *voice)
{
    for (size_t i = 0; i < COUNT_OF(ASKING); i++) {
        const Tag *tag = sensevoice_find_tag(voice, ASKING[i].name);
        if (!tag || tag->token != ASKING[i].published) {
            return false;
        }
    }
    return true;
}

/* Chinese is FunASR's choice for every such row, and so ours where the script says nothing. */
const char *sensevoice_language_by_script(const char *text)
{
    bool latin = false;
    bool other = false;
    while (*text) {
        int32_t point = unicode_next(&text);
        if (point >= 0x3041 && point <= 0x30FA) {
            return "ja";
        }
        if (point >= 0xAC00 && point <= 0xD7A3) {
            return "ko";
        }
        if (unicode_class(point) == 'L') {
            *(point < 0x250 ? &latin : &other) = true;
        }
    }
    return latin && !other ? "en" : "zh";
}

static void add_symbol(Strings *symbols, const char *name)
{
    AUTO_FREE char *symbol = string_format("<|%s|>", name);
    strings_add(symbols, symbol);
}

/* Gives the vocabulary the usual tags, and one for each language of the run. */
static bool add_tags(SenseVoice *voice, const Settings *settings, const Strings *languages,
                     Error *error)
{
    AUTO(strings_free) Strings symbols = {0};
    for (size_t i = 0; i < COUNT_OF(ASKING); i++) {
        add_symbol(&symbols, ASKING[i].name);
    }
    for (size_t i = 0; i < COUNT_OF(ANSWERS); i++) {
        add_symbol(&symbols, ANSWERS[i]);
    }
    if (settings->language && language_code(settings->language)) {
        add_symbol(&symbols, language_code(settings->language));
    }
    for (size_t i = 0; i < languages->count; i++) {
        add_symbol(&symbols, languages->items[i]);
    }
    Vocabulary *plain = voice->vocabulary;
    voice->vocabulary = vocabulary_add_symbols(plain, &symbols, error);
    vocabulary_free(plain);
    return voice->vocabulary != NULL;
}

static bool make_vocabulary(SenseVoice *voice, const Settings *settings, Error *error)
{
    AUTO(training_text_free) TrainingText text = {0};
    if (!training_text_read(settings, &text, error)) {
        return false;
    }
    int known = voice->vocabulary ? vocabulary_size(voice->vocabulary) : 0;
    if (vocabulary_changes(settings)) {
        Vocabulary *base = voice->vocabulary;
        voice->vocabulary = vocabulary_as_asked(base, settings, &text, error);
        voice->vocabulary_replaced = !settings->extend_vocab;
        vocabulary_free(base);
    }
    if (!voice->vocabulary || !add_tags(voice, settings, &text.languages, error)) {
        return false;
    }
    if (settings->extend_vocab && voice->funasr.model.weights) {
        model_note_growth(&voice->funasr.model, known, vocabulary_size(voice->vocabulary));
    }
    return true;
}

static bool check_blank(const SenseVoice *voice, Error *error)
{
    const char *piece = vocabulary_piece(voice->vocabulary, BLANK);
    return (piece[0] == '<' && string_ends_with(piece, ">")) ||
           FAIL(error,
                "the tokenizer's piece 0 is \"%s\", but it serves as CTC's blank, and so must be "
                "<unk> or the like",
                piece);
}

bool sensevoice_open_vocabulary(SenseVoice *voice, const Section *top, const Settings *settings,
                                Error *error)
{
    section_only(top, "tokenizer", "SentencepiecesTokenizer");
    Section section = section_within(top, "tokenizer_conf");
    section_pass(&section, "unk_symbol|split_with_space|seg_dict");
    if (section_get(&section, "token_list")) { /* FunASR would size a changed vocabulary by it */
        funasr_keep_path(&voice->funasr, "tokenizer_conf.token_list", NULL);
    }
    AUTO_FREE char *path = funasr_path(&voice->funasr, &section, "bpemodel");
    section_close(&section);

    bool has_weights = voice->funasr.model.weights;
    voice->classes = 1;
    if (top->reader->failed || settings->only_checksum ||
        (!path && !has_weights && settings->command == COMMAND_INFO)) {
        voice->vocabulary_replaced = true;
        return true;
    }
    bool changes = vocabulary_changes(settings);
    if (!changes || settings->extend_vocab) {
        if (!path) {
            return FAIL(error, "it has no tokenizer, as tokenizer_conf.bpemodel names no file; "
                               "train takes one as --tokenizer DIR or --tokenizer bpe:N");
        }
        voice->vocabulary = vocabulary_load(path, error);
        if (!voice->vocabulary) {
            return false;
        }
    }
    bool untrained = !has_weights && settings->train.count > 0;
    if (((changes || untrained) && !make_vocabulary(voice, settings, error)) ||
        !check_blank(voice, error)) {
        return false;
    }
    voice->classes = vocabulary_size(voice->vocabulary);
    list_tags(voice);
    json_set_string(top->json, "tokenizer", "SentencepiecesTokenizer");
    funasr_keep_path(&voice->funasr, "tokenizer_conf.bpemodel", TOKENIZER_NAME);
    return true;
}

bool sensevoice_save_vocabulary(const SenseVoice *voice, const char *folder, Error *error)
{
    AUTO(buffer_free) Buffer bytes = {0};
    vocabulary_file(voice->vocabulary, TOKENIZER_MODEL, &bytes);
    AUTO_FREE char *path = path_join(folder, TOKENIZER_NAME);
    return file_write(path, bytes.data, bytes.length, error);
}

char *sensevoice_text(const SenseVoice *voice, const Tokens *tokens)
{
    AUTO(tokens_free) Tokens words = {0};
    for (size_t i = 0; i < tokens->count; i++) {
        if (!sensevoice_tag_at(voice, tokens->items[i])) {
            array_push(&words, tokens->items[i]);
        }
    }
    return vocabulary_decode(voice->vocabulary, words.items, words.count);
}

/* A transcript has no tags, so neither has what it is scored against. */
char *sensevoice_reference(const Model *model, const Utterance *utterance)
{
    const char *text = utterance->text;
    if (!strstr(text, "<|")) {
        return NULL;
    }
    Buffer plain = {0};
    while (*text) {
        const char *end = string_starts_with(text, "<|") ? strstr(text, "|>") : NULL;
        AUTO_FREE char *written = end ? string_slice(text, end + 2 - text) : NULL;
        if (written && sensevoice_find_tag((const SenseVoice *)model, written)) {
            text = end + 2;
        } else {
            buffer_append(&plain, text++, 1);
        }
    }
    return buffer_take(&plain);
}
