/* Transcribing a list of utterances, and scoring the result. */
#pragma once

#include "models/model.h"
#include "text/error_rate.h"
#include "text/normalizer.h"

typedef struct EvaluationJob {
    const Model *model;
    Graph *graph;
    const Utterance *utterances;
    size_t count;
    /* A batch has `batch_size` utterances, or fewer long ones. With a budget, it instead has as
     * many as the sum of their plan_cost allows, up to any `batch_size`. */
    int batch_size;
    double budget;
    double quadratic;
    /* Optional: true for each utterance that ends a group. No batch spans two, and the losses are
     * then the means of the groups' own. */
    const bool *group_ends;
    int workers;
    const char *label; /* for the progress bar */

    const Normalizer *normalizer; /* NULL if there are no references to score against */
    bool with_loss;
    bool with_letters;

    /* Both are optional. The first head's transcripts arrive in the utterances' order. */
    void (*take)(void *context, const Utterance *utterance, const Transcript *transcript);
    bool (*should_stop)(void *context);
    void *context;
} EvaluationJob;

typedef struct Evaluation {
    Score scores[MAX_HEADS];
    size_t empty[MAX_HEADS]; /* of the scored transcripts, those without any text */
    Edits letters;           /* if asked for: the first head's characters, without spaces */
    /* For each kind of loss, over the utterances whose audio and labels fit the model. */
    double loss_sums[MAX_LOSSES];
    double loss_counts[MAX_LOSSES];
    bool grouped;   /* then those are the sums of the groups' means, and how many had one */
    size_t misfits; /* utterances whose labels cannot be learned: scored, but without a loss */
    size_t cut;     /* the first head's transcripts that the token limit ended */
    bool stopped;   /* early, so that the rest means nothing */
} Evaluation;

void evaluation_add(Evaluation *total, const Evaluation *part);
/* Of each kind of loss; NaN if no utterance had it. */
void evaluation_means(const Model *model, const Evaluation *result, double *means);
/* The model's objective; NaN if no utterance had a loss. */
double evaluation_loss(const Model *model, const Evaluation *result);

/* The end of the batch that starts at `begin`, and how many utterances are loaded beyond it. */
size_t evaluation_batch_end(const EvaluationJob *job, size_t begin);
size_t evaluation_ahead(const EvaluationJob *job);

/* Fails at the first of the utterances that has nothing to be scored against. */
bool evaluation_check_references(const Model *model, const Utterance *utterances, size_t count,
                                 Error *error);

/* An utterance that cannot be read or scored is an error, since a score must cover its whole set.
 */
bool evaluate(const EvaluationJob *job, Evaluation *result, Error *error);
