/* The memory plan: what the run may use, how much of that the pool gets, and whether it is enough.
 */
#include <inttypes.h>
#include <math.h>

#include "audio/augment.h"
#include "base/log.h"
#include "base/machine.h"
#include "models/lora.h"
#include "settings/wording.h"
#include "train/rehearsal.h"

#define MIB ((size_t)1 << 20)
#define GIB ((double)(1 << 30))

#define CODE_BYTES (12 * MIB) /* the program and its libraries, as far as they are resident */
#define SPARE_BYTES (16 * MIB)
#define WORKER_BYTES MIB
#define MPI_BYTES (48 * MIB) /* its code, and its scratch for the pieces that are under way */
#define SHARE_OF_FREE 0.95   /* the rest is for page tables, unwritten files and ffmpeg */

enum {
    COPIES_OF_A_CLIP = 3, /* as decoded, at another speed, and in the front end */
    AMPLE_FACTOR = 3,
    INDEX_BYTES_A_SECOND = 64,
    ROOM_DIGITS = 6, /* binary */
};

/* Bytes, all of them. */
typedef struct Need {
    size_t weights;
    size_t moments;
    size_t loading;   /* the pool with the copies of a tensor that is being read */
    size_t host;      /* all but the pool, as expected; on a GPU, the back end's own */
    size_t host_most; /* if every clip is as long as it may be, and every search runs on */
    size_t search;    /* the reach of validation */
    Fit fit;
} Need;

typedef struct Allowance {
    size_t bytes;
    const char *source; /* follows the figure */
} Allowance;

static double mebibytes(size_t bytes)
{
    return ceil((double)bytes / MIB);
}

static double gibibytes(size_t bytes)
{
    return (double)bytes / GIB;
}

static bool on_host(const Trainer *trainer)
{
    return trainer->graph->device->backend.host_memory;
}

static size_t share_of_free_memory(const Trainer *trainer)
{
    return machine_free_memory("") / ranks_place(trainer->ranks).local_count;
}

static size_t free_memory(const Trainer *trainer)
{
    const Backend *backend = &trainer->graph->device->backend;
    if (!on_host(trainer)) {
        return backend->own_bytes + backend->memory_bytes;
    }
    return machine_own_memory() + (size_t)(SHARE_OF_FREE * (double)share_of_free_memory(trainer));
}

static size_t pool_need(const Need *need)
{
    return MAX(MAX(need->fit.reach, need->search), need->loading);
}

static void rehearse_loading(Trainer *trainer, Need *need)
{
    Parameters *parameters = &trainer->model->parameters;
    const Pool *pool = trainer->graph->device->pool;
    parameters_allocate(parameters, trainer->graph);
    need->weights = pool_bytes_in_use(pool);
    trainer->optimizer = optimizer_new(trainer->graph, parameters, trainer->settings);
    need->moments = pool_bytes_in_use(pool) - need->weights;
    for (size_t i = 0; i < parameters->list.count; i++) {
        const Tensor *tensor = &parameters->list.items[i]->tensor;
        size_t copies = 2 * tensor_elements(tensor) * sizeof(float);
        need->loading =
            MAX(need->loading, need->weights + (tensor->trains ? need->moments : 0) + copies);
    }
}

double memory_foreseen_seconds(double declared)
{
    return declared * 1.05 + 0.25;
}

Excess memory_excess(const Trainer *trainer, double seconds)
{
    Clip clip = clip_of(trainer->model, &(Utterance){.seconds = seconds}, SLOWEST_SPEED);
    size_t samples = (size_t)(seconds * trainer->model->sample_rate / SLOWEST_SPEED);
    samples *= MAX(clip.features.channels, 1);
    return (Excess){clips_bytes(&clip, 1), COPIES_OF_A_CLIP * samples * sizeof(float)};
}

bool memory_borrow(Trainer *trainer, size_t bytes)
{
    if (atomic_fetch_sub(&trainer->slack, (long long)bytes) >= (long long)bytes) {
        return true;
    }
    memory_repay(trainer, bytes);
    return false;
}

void memory_repay(Trainer *trainer, size_t bytes)
{
    atomic_fetch_add(&trainer->slack, (long long)bytes);
}

static size_t decoding_bytes(const Trainer *trainer, double seconds)
{
    size_t workers = MAX(trainer->settings->workers, 1);
    return workers * (WORKER_BYTES + memory_excess(trainer, seconds).decoding);
}

/* Rehearses everything as it was asked for. */
static Need first_rehearsal(Trainer *trainer, const Forecast *forecast)
{
    Need need = {0};
    size_t lasting = ranks_most(trainer->ranks, machine_own_memory() + splits_growth(trainer)) +
                     CODE_BYTES + (trainer->ranks ? MPI_BYTES : 0) + forecast->feature_bytes;
    lasting += trainer->settings->lora ? lora_merging_bytes(trainer->model) : 0;
    rehearse_loading(trainer, &need);
    rehearse_training(trainer, &forecast->heavy, SIZE_MAX, &need.fit);
    need.host = lasting + trainer->graph->host_peak + decoding_bytes(trainer, forecast->longest);
    need.search = rehearse_validation(trainer, SIZE_MAX);
    size_t index =
        (size_t)fmin(trainer->training.seconds * INDEX_BYTES_A_SECOND, AUDIO_INDEX_BYTES);
    need.host_most = lasting + forecast->feature_bytes / 4 + trainer->graph->host_peak + index +
                     decoding_bytes(trainer, memory_foreseen_seconds(forecast->longest)) +
                     SPARE_BYTES;
    if (!on_host(trainer)) {
        need.loading = 0;
        need.host = need.host_most =
            ranks_most(trainer->ranks, trainer->graph->device->backend.own_bytes);
    }
    return need;
}

static void fit_to(Trainer *trainer, const Forecast *forecast, size_t room, Need *need)
{
    need->fit = (Fit){0};
    rehearse_training(trainer, &forecast->heavy, room, &need->fit);
    /* Once the heaviest are cut down, a lighter pass that just fits may reach further. */
    rehearse_training(trainer, &forecast->ordinary, room, &need->fit);
    need->search = rehearse_validation(trainer, room);
}

/* The caller frees it. */
static char *advice_for(const Trainer *trainer, const Need *least)
{
    const Fit *fit = &least->fit;
    Wording wording = wording_for(trainer->settings);
    if (trainer->resumed) {
        return string_copy("");
    }
    if (least->host_most > 2 * pool_need(least)) {
        return string_format(". Most goes to the rows and their audio; fewer %s, a smaller "
                             "batch or a lower --maxdur needs less%s",
                             wording.workers, wording.fewer_rows);
    }
    if (least->search > fit->reach && trainer->model->parameters.shards > 1) {
        return string_format(". Validation gathers all the weights%s", wording.no_validation);
    }
    if (least->search > fit->reach || !fit->heaviest) {
        return string_copy(". Most of the rest goes to validating the longest clip");
    }
    if (fit->heaviest_count > 1) {
        return string_format(". Batch norm keeps a pass whole, so a smaller %s needs less",
                             trainer->settings->bd > 0 ? "--bd" : "--batch-size");
    }
    AUTO_FREE char *heaviest =
        trainer->settings->pack
            ? string_copy("All packed windows are alike")
            : string_format("The heaviest row is %s:%d", fit->heaviest->list, fit->heaviest->line);
    return string_format(". %s; %s or a smaller model needs less", heaviest,
                         trainer->settings->lora ? wording.freeze : wording.lighter);
}

/* The figure has room for the little by which two starts of the program differ. */
static bool refuse(const Trainer *trainer, const Need *least, Allowance allowed, Error *error)
{
    double needed = ceil(gibibytes(least->host_most + pool_need(least) + 2 * MIB) * 100) / 100;
    size_t gradients = parameters_count(&trainer->model->parameters, true) * sizeof(float) /
                       MAX(trainer->model->parameters.shards, 1);
    AUTO_FREE char *advice = advice_for(trainer, least);
    return FAIL(error,
                "this run needs at least %.2f GiB of memory, and has %.3g GiB %s. Weights, "
                "gradients and moments take %.0f MiB%s",
                needed, gibibytes(allowed.bytes), allowed.source,
                mebibytes(least->weights + least->moments + gradients), advice);
}

/* Rounded down, so that a few pages more or less at the start change no choice. */
static size_t coarse(size_t bytes)
{
    size_t step = 1;
    while (bytes / step >> ROOM_DIGITS) {
        step *= 2;
    }
    return bytes / step * step;
}

/* Splitting changes the rounding of sums, so a resumed run splits as it did before. */
static size_t choose_room(const Trainer *trainer, size_t most)
{
    const RunState *state = &trainer->state;
    double before = json_object_get_double(json_member(state->settings, "memory"));
    if (state->room == 0 || before != trainer->settings->memory) {
        return coarse(most);
    }
    if ((size_t)state->room > most) {
        notice("warning: there is less memory than when the run began, so its passes are split "
               "differently from here on, which changes their rounding");
        return coarse(most);
    }
    return (size_t)state->room;
}

static bool find_room(Trainer *trainer, const Forecast *forecast, Allowance *allowed, Need *need,
                      Error *error)
{
    Pool *pool = trainer->graph->device->pool;
    if (on_host(trainer) && trainer->hooks.owns_process) {
        machine_keep_heap_small();
    }
    *need = first_rehearsal(trainer, forecast);
    if (need->host_most + pool_limit(pool) < allowed->bytes) {
        *allowed = (Allowance){need->host_most + pool_limit(pool), "within the process's reach"};
    }
    pool_lower_limit(pool, allowed->bytes - MIN(allowed->bytes, need->host_most));
    trainer->room = choose_room(trainer, pool_limit(pool));
    if (pool_need(need) + need->search / 8 > trainer->room) {
        fit_to(trainer, forecast, MAX(trainer->room, 1), need);
    }
    if (pool_need(need) > trainer->room) {
        fit_to(trainer, forecast, 1, need);
        if (pool_need(need) > pool_limit(pool)) {
            return graph_check(trainer->graph, error) && refuse(trainer, need, *allowed, error);
        }
        trainer->room = pool_need(need);
        fit_to(trainer, forecast, trainer->room, need);
    }
    return graph_check(trainer->graph, error);
}

/* What the plan leaves is shared between larger passes and longer clips than it foresaw. */
static void share_the_rest(Trainer *trainer, const Need *need)
{
    Pool *pool = trainer->graph->device->pool;
    size_t kept = trainer->state.room > 0 ? trainer->room : pool_need(need);
    if (!on_host(trainer)) {
        size_t resting = need->weights + need->moments;
        trainer->ample = trainer->state.room == 0 &&
                         resting + AMPLE_FACTOR * (pool_need(need) - resting) <= trainer->room;
        trainer->slack = (long long)(share_of_free_memory(trainer) / 2);
        return;
    }
    size_t share = (pool_limit(pool) - kept) / 2;
    pool_lower_limit(pool, pool_limit(pool) - share);
    trainer->room = MIN(trainer->room, MAX(coarse(pool_limit(pool)), kept));
    trainer->slack = (long long)(share + SPARE_BYTES / 2);
}

/* The caller frees it. */
static char *describe(const Trainer *trainer, const Need *need, Allowance allowed)
{
    size_t pool = pool_need(need);
    Buffer text = {0};
    buffer_printf(
        &text,
        "memory%s: %.3g GiB at the peak, of %.3g GiB %s. In MiB: weights %.0f, moments %.0f, "
        "gradients and activations %.0f, %s %.0f",
        trainer->ranks ? " of each rank" : "", gibibytes(pool + need->host),
        gibibytes(allowed.bytes), allowed.source, mebibytes(need->weights),
        mebibytes(need->moments), mebibytes(pool - need->weights - need->moments),
        on_host(trainer) ? "data and program" : "scratch", mebibytes(need->host));
    const char *measures[] = {
        need->fit.splits ? "large passes are split" : NULL,
        need->fit.recomputes ? "large passes run their layers twice" : NULL,
        trainer->validation_parts > 1 ? "validation takes smaller batches" : NULL,
    };
    const char *joint = ". To fit,";
    for (size_t i = 0; i < COUNT_OF(measures); i++) {
        if (measures[i]) {
            buffer_printf(&text, "%s %s", joint, measures[i]);
            joint = ", and";
        }
    }
    return buffer_take(&text);
}

bool memory_plan(Trainer *trainer, MemoryPlan *plan, Error *error)
{
    const RunState *state = &trainer->state;
    if (state->step >= trainer->last_step &&
        (state->sets.count == 0 || state_validation_at(state, state->step))) {
        return true;
    }
    Device *device = trainer->graph->device;
    /* Even a rehearsal of such a model would take long. */
    if (!ranks_agree(trainer->ranks, model_check_size(trainer->model, device, error), error)) {
        return false;
    }
    /* All ranks plan with the figures of the one that is worst off. */
    pool_lower_limit(device->pool, ranks_least(trainer->ranks, pool_limit(device->pool)));
    double asked = trainer->settings->memory;
    size_t free_now = ranks_least(trainer->ranks, free_memory(trainer));
    Allowance allowed = asked > 0 ? (Allowance){(size_t)fmin(asked * GIB, 1e18), "by --memory"}
                                  : (Allowance){free_now, "free"};
    AUTO(forecast_free) Forecast forecast = {0};
    if (!ranks_agree(trainer->ranks, forecast_run(trainer, &forecast, error), error)) {
        return false;
    }
    Need need;
    device_rehearse(device, true);
    bool ok = find_room(trainer, &forecast, &allowed, &need, error);
    optimizer_free(TAKE(trainer->optimizer));
    parameters_release(&trainer->model->parameters);
    device_rehearse(device, false);
    if (!ranks_agree(trainer->ranks, ok, error)) {
        return false;
    }
    if (trainer->state.room > 0 || need.fit.splits || trainer->validation_parts > 1) {
        trainer->state.room = (int64_t)trainer->room;
    }
    share_the_rest(trainer, &need);
    if (pool_need(&need) + need.host > free_now) {
        notice("warning: --memory %g is more than the %.3g GiB that are free, and the run needs it",
               asked, gibibytes(free_now));
    }
    *plan = (MemoryPlan){MAX(need.fit.reach, need.search), describe(trainer, &need, allowed)};
    return true;
}

void memory_claim(const Trainer *trainer, const MemoryPlan *plan)
{
    Device *device = trainer->graph->device;
    size_t resting = pool_bytes_in_use(device->pool) + POOL_ALIGNMENT;
    size_t bytes = plan->reach - MIN(plan->reach, resting);
    void *memory = pool_take(device->pool, bytes);
    device_zero(device, memory, memory ? bytes : 0);
    pool_return(device->pool, memory);
}

bool memory_review_step(Trainer *trainer, const Fit *fit, Error *error)
{
    const Pool *pool = trainer->graph->device->pool;
    int64_t step = trainer->state.step + 1;
    if (fit->reach > pool_limit(pool)) {
        return FAIL(error,
                    "step %" PRId64 " needs %.3g GiB more memory than the run has, even with "
                    "%s:%d in a pass of its own; raise --memory",
                    step, gibibytes(fit->reach - pool_limit(pool)), fit->heaviest->list,
                    fit->heaviest->line);
    }
    if (fit->splits) {
        trainer->state.room = (int64_t)trainer->room;
    }
    if (fit->splits_batch_norm) {
        notice("warning: step %" PRId64 " is larger than foreseen and was split to fit the memory, "
               "so batch norm saw its parts separately",
               step);
    }
    return true;
}

void memory_plan_free(MemoryPlan *plan)
{
    free(plan->description);
}
