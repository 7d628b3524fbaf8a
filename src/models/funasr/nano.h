/* Fun-ASR-Nano: the encoder's frames pass an adaptor, and stand among the tokens of a chat that a
 * language model completes. */
#pragma once

#include "models/funasr/funasr.h"
#include "models/funasr/llm.h"
#include "nn/transformer.h"
#include "text/bpe.h"

typedef struct Adaptor {
    const Block *block; /* of the two linear layers */
    int stacked;        /* the encoder's frames in each of its own */
    Linear expand;
    Linear contract;
    Transformer stack;
    bool low_frame_rate; /* only its first frames enter the chat, one for every 8 of the encoder */
} Adaptor;

/* What the chat says where a row does not, and what of a row's context it shows. */
typedef struct ChatForm {
    char *language; /* as the instruction names it, or NULL */
    Strings hot_words;
    bool itn;
    bool header; /* it begins as FunASR's dataset has it, even without a context */

    bool system; /* it has a system message */
    bool thinks; /* otherwise the answer follows an empty thought */
    bool shows_history;
    bool shows_first_pass;
    bool shows_hot_words;
} ChatForm;

typedef struct Nano {
    Funasr funasr;
    Adaptor adaptor;
    Llm llm;
    Bpe *tokenizer;
    char *llm_name;   /* of the folder in which those two are saved */
    int32_t turn_end; /* the token that ends a message */
    ChatForm chat;
    bool encoder_frozen;
    int most_in_chat; /* the tokens of a training row, with those of its speech */
    int most_in_answer;
    int max_tokens; /* that are decoded for one piece of audio */
} Nano;

enum { NANO_CROSS_ENTROPY, NANO_ACCURACY, NANO_LOSSES };

/* In a chat's tokens, the place of one of the adaptor's frames. */
enum { SPEECH_TOKEN = -1 };

/* nano_freeze.c */

/* Freezes what --freeze names, which defaults to the parts that the configuration freezes. Call it
 * once all is declared. */
void nano_freeze(Nano *nano, const Section *top, Settings *settings);

/* nano_adaptor.c */

void adaptor_declare(Nano *nano, const Section *top, const Settings *settings);
/* How many places in the chat a clip of so many stacked frames takes. */
int adaptor_places(const Adaptor *adaptor, int frames);
/* The frames that fill those places, for one example after another. All have frames. */
Tensor *nano_hear(const Nano *nano, Graph *g, const Example *examples, int count);

/* nano_chat.c */

/* Takes the form from the configuration and then from the options, and leaves it in the former. */
void chat_read(Nano *nano, const Section *top, Settings *settings);
void chat_free(ChatForm *chat);
/* What the user says before the clip. The caller frees it. */
char *chat_request(const ChatForm *chat, const Hints *hints);
/* Appends the chat up to where the answer begins. `hints` may be NULL. */
bool chat_prompt(const Nano *nano, const Hints *hints, int frames, Tokens *tokens, Error *error);
/* No prompt has more tokens. */
size_t chat_prompt_bound(const Nano *nano, const Hints *hints, int frames);
/* The chats' embeddings, with the rows of `speech` in turn at each SPEECH_TOKEN. */
Tensor *chat_embed(const Nano *nano, Graph *g, const Tokens *tokens, Tensor *speech);

/* nano_training.c */

Verdict nano_admit(Model *model, const Utterance *utterance, Admission *admission, Error *cause);
bool nano_adapt(Model *model, Graph *g, const Corpus *training, Settings *settings, Error *error);
/* The labels are the whole chat, and the counts are of the answer's tokens, which end it. */
void nano_label(const Model *model, Example *example);
/* `speech` is what nano_hear made of the examples. Those without labels add nothing. */
void nano_score(const Nano *nano, Graph *g, const Example *examples, int count, Tensor *speech,
                const Loss *losses);
void nano_add_losses(const Model *model, Graph *g, const Example *examples, int count,
                     const Loss *losses);

/* nano_decode.c */

bool nano_transcribe(const Model *model, Graph *g, const Example *examples, int count,
                     const Loss *losses, Transcript *transcripts, Error *error);
