#include "train/rehearsal.h"

#include "models/window.h"
#include "tensor/exchange.h"

/* Examples with the clips' labels and sizes. */
typedef struct StandIns {
    Example *examples;
    int count;
    float *silence; /* the features of them all; being only read, it takes no memory */
} StandIns;

static void lend_features(Example *example, float *features)
{
    example->features = features;
    for (size_t i = 0; i < COUNT_OF(example->other_inputs); i++) {
        example->other_inputs[i].features = features;
    }
}

static StandIns stand_ins_for(const Model *model, const Clips *clips, int copies, bool training)
{
    StandIns stand_ins = {allocate(clips->count * copies, sizeof(Example))};
    size_t most = 0;
    for (size_t i = 0; i < clips->count; i++) {
        most = MAX(most, clips_bytes(&clips->items[i], 1));
    }
    stand_ins.silence = allocate(most, 1);
    for (size_t i = 0; i < clips->count * copies; i++) {
        const Clip *clip = &clips->items[i % clips->count];
        Example example = clip_outline(clip);
        (clip->packed ? model->family->packer->label_fully : model->family->label)(model, &example);
        if (example.misfit && training) { /* it is heard at its own speed instead */
            example_free(&example);
            Clip plain = clip_of(model, clip->utterance, 1);
            example = clip_outline(&plain);
            model->family->label(model, &example);
        }
        if (example.misfit && training) {
            example_free(&example);
            continue;
        }
        lend_features(&example, stand_ins.silence);
        stand_ins.examples[stand_ins.count++] = example;
    }
    return stand_ins;
}

static void stand_ins_free(StandIns *stand_ins)
{
    for (int i = 0; i < stand_ins->count; i++) {
        lend_features(&stand_ins->examples[i], NULL);
        example_free(&stand_ins->examples[i]);
    }
    free(stand_ins->examples);
    free(stand_ins->silence);
}

void rehearse_training(const Trainer *trainer, const Sketches *passes, size_t room, Fit *fit)
{
    /* A pass that shares its step lies differently in the pool, so it is given a twin. */
    int copies = trainer->rules.accum > 1 ? 2 : 1;
    for (size_t i = 0; i < passes->count; i++) {
        AUTO(stand_ins_free)
        StandIns stand_ins = stand_ins_for(trainer->model, &passes->items[i], copies, true);
        Fit own = rehearse_step(&(StepJob){.model = trainer->model,
                                           .graph = trainer->graph,
                                           .examples = stand_ins.examples,
                                           .count = stand_ins.count,
                                           .pass_size = stand_ins.count / copies,
                                           .room = room});
        fit->splits |= own.splits;
        fit->recomputes |= own.recomputes;
        if (own.reach > fit->reach) {
            fit->reach = own.reach;
            fit->heaviest = own.heaviest;
            fit->heaviest_count = own.heaviest_count;
        }
    }
}

/* Every choice of a rehearsed search is token 0, so it runs to its limit. */
static size_t rehearse_search(const Trainer *trainer, const Clips *clips)
{
    const Model *model = trainer->model;
    Graph *g = trainer->graph;
    AUTO(stand_ins_free) StandIns stand_ins = stand_ins_for(model, clips, 1, false);
    size_t count = clips->count * model->head_count;
    AUTO_FREE Transcript *transcripts = allocate(count, sizeof *transcripts);
    Loss losses[MAX_LOSSES];
    for (int kind = 0; kind < MAX_LOSSES; kind++) {
        losses[kind] = (Loss){.total = kind};
    }
    pool_reach(g->device->pool);
    Error kept_by_the_graph;
    model->family->transcribe(model, g, stand_ins.examples, stand_ins.count, losses, transcripts,
                              &kept_by_the_graph);
    for (size_t i = 0; i < count; i++) {
        transcript_free(&transcripts[i]);
    }
    return pool_reach(g->device->pool);
}

static size_t fit_validation(Trainer *trainer, size_t room)
{
    Pool *pool = trainer->graph->device->pool;
    size_t resting = pool_bytes_in_use(pool);
    for (trainer->validation_parts = 1;; trainer->validation_parts *= 2) {
        AUTO(sketches_free) Sketches heavy = {0};
        forecast_validation(trainer, &heavy);
        size_t reach = resting;
        bool single = true;
        for (size_t i = 0; i < heavy.count; i++) {
            size_t own = rehearse_search(trainer, &heavy.items[i]);
            reach = MAX(reach, own);
            single &= heavy.items[i].count == 1;
        }
        /* Unlike a step, a search is not rehearsed as it comes, and may lie a little worse. */
        if (single || reach + (reach - resting) / 8 <= room) {
            return reach;
        }
    }
}

size_t rehearse_validation(Trainer *trainer, size_t room)
{
    Exchange *exchange = trainer->state.sets.count ? trainer->model->parameters.exchange : NULL;
    exchange_gather_all(exchange);
    size_t reach = fit_validation(trainer, room);
    exchange_release_all(exchange);
    return reach;
}
