/* Runs a grid, one block at a time. Each warp runs as far as it can before the next one starts, and
 * so does each lane, which is as unkind to a missing barrier as a card could be.
 *
 * This file is built without sanitizers, which cannot follow a jump between stacks. */
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdlib>
#include <vector>

#include "emulator.h"

namespace emulator
{

Thread current;

namespace
{

constexpr int MOST_THREADS = 1024;
/* The odd part keeps the stacks' tops from all falling into one set of the cache. */
constexpr size_t STACK_BYTES = (128 << 10) + 4096 + 192;

using Context = void *[5];

enum State { AT_WARP, AT_BLOCK, DONE };

struct Copy {
    uint4 *to;
    uint4 bits;
};

struct Fiber {
    Context context;
    bool started;
    State state;
    Instruction *instruction;
    uint3 index;
    std::vector<Copy> copies;
};

Fiber fibers[MOST_THREADS];
Slot slots[MOST_THREADS / LANES][LANES];
Context scheduler;
int running;
const std::function<void()> *kernel;

/* swapcontext would make a system call each time. */
__attribute__((noinline)) void jump(Context to)
{
    __builtin_longjmp(to, 1);
}

__attribute__((noinline)) void pause(State state)
{
    fibers[running].state = state;
    if (__builtin_setjmp(fibers[running].context) == 0) {
        jump(scheduler);
    }
}

void serve()
{
    for (;;) {
        (*kernel)();
        if (!fibers[running].copies.empty()) {
            refuse("a thread ends with copies under way");
        }
        pause(DONE);
    }
}

__attribute__((noinline)) void start(int thread)
{
    static char *stacks =
        static_cast<char *>(mmap(nullptr, MOST_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks + thread * STACK_BYTES;
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, serve, 0);
    fibers[thread].started = true;
    setcontext(&context);
}

__attribute__((noinline)) void resume(int thread)
{
    running = thread;
    current.index = fibers[thread].index;
    if (__builtin_setjmp(scheduler) == 0) {
        fibers[thread].started ? jump(fibers[thread].context) : start(thread);
    }
}

int in_order(int number, int count)
{
    static const char *const order = getenv("EMULATOR_ORDER");
    static const bool backward = order && strcmp(order, "backward") == 0;
    return backward ? count - 1 - number : number;
}

/* Until it has ended, or waits for the block. */
void run_warp(int warp, int lanes)
{
    Fiber *first = fibers + (size_t)warp * LANES;
    for (;;) {
        int meeting = 0;
        for (int i = 0; i < lanes; i++) {
            int lane = in_order(i, lanes);
            resume(warp * LANES + lane);
            meeting += first[lane].state == AT_WARP;
        }
        if (meeting == 0) {
            return;
        }
        for (int lane = 0; lane < LANES; lane++) {
            if (meeting < LANES || first[lane].instruction != first->instruction) {
                refuse("the lanes of a warp do not all come to the same instruction");
            }
        }
        first->instruction(slots[warp]);
    }
}

void run_block(int threads)
{
    int warps = (threads + LANES - 1) / LANES;
    for (int waiting = threads; waiting > 0;) {
        for (int i = 0; i < warps; i++) {
            int warp = in_order(i, warps);
            run_warp(warp, warp < warps - 1 ? LANES : threads - warp * LANES);
        }
        waiting = 0;
        for (int thread = 0; thread < threads; thread++) {
            waiting += fibers[thread].state == AT_BLOCK;
        }
        if (waiting > 0 && waiting < threads) {
            refuse("only %d of a block's %d threads come to a barrier", waiting, threads);
        }
    }
}

uint3 index_in(dim3 shape, unsigned number)
{
    return {number % shape.x, number / shape.x % shape.y, number / shape.x / shape.y};
}

} // namespace

void run_grid(dim3 blocks, dim3 threads, size_t shared_bytes, const std::function<void()> &body)
{
    int thread_count = (int)(threads.x * threads.y * threads.z);
    int block_count = (int)(blocks.x * blocks.y * blocks.z);
    for (int thread = 0; thread < thread_count; thread++) {
        fibers[thread].index = index_in(threads, thread);
    }
    kernel = &body;
    current.threads = threads;
    current.blocks = blocks;
    current.shared = shared_bytes > 0 ? malloc(shared_bytes) : nullptr;
    for (int i = 0; i < block_count; i++) {
        current.block = index_in(blocks, in_order(i, block_count));
        if (current.shared) {
            memset(current.shared, 0xFF, shared_bytes);
        }
        run_block(thread_count);
    }
    free(current.shared);
}

void meet_block()
{
    pause(AT_BLOCK);
}

void start_copy(uint4 *to, uint4 bits)
{
    fibers[running].copies.push_back({to, bits});
}

void await_copies()
{
    for (const Copy &copy : fibers[running].copies) {
        *copy.to = copy.bits;
    }
    fibers[running].copies.clear();
}

Slot &my_slot()
{
    return slots[running / LANES][running % LANES];
}

void meet_warp(Instruction *instruction)
{
    fibers[running].instruction = instruction;
    pause(AT_WARP);
}

} // namespace emulator
