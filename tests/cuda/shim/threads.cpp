// Runs a grid on one core. Threads that exchange values are fibers, which yield at each barrier.

#include <ucontext.h>

#include <cstdio>
#include <cstdlib>

struct Coordinates {
    unsigned x, y;
};
using Thread = void (*)(void**);

extern "C" {
Coordinates blockIdx, threadIdx;
}

namespace {

constexpr unsigned MOST_THREADS = 256, WARP = 32, STACK_BYTES = 64 << 10;

enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };

struct Fiber {
    ucontext_t context;
    State state;
    unsigned posted;
    char stack[STACK_BYTES];
} fibers[MOST_THREADS];

ucontext_t scheduler;
Thread thread_body;
void** thread_arguments;

void require(bool condition, const char* fault) {
    if (condition) return;
    std::fprintf(stderr, "CUDA shim: %s\n", fault);
    std::abort();
}

void wait(State state) {
    Fiber& fiber = fibers[threadIdx.x];
    fiber.state = state;
    swapcontext(&fiber.context, &scheduler);
}

void fiber_main() {
    thread_body(thread_arguments);
    fibers[threadIdx.x].state = DONE;
}

// Runs a warp until it ends or meets a barrier, as far ahead of the others as a GPU could.
State run_warp(unsigned first) {
    do {
        for (threadIdx.x = first; threadIdx.x < first + WARP; threadIdx.x++) {
            swapcontext(&scheduler, &fibers[threadIdx.x].context);
            require(fibers[threadIdx.x].state == fibers[first].state,
                    "a warp diverged at an exchange");
        }
    } while (fibers[first].state == AT_SHUFFLE);
    return fibers[first].state;
}

void run_fibers(unsigned threads) {
    for (unsigned i = 0; i < threads; i++) {
        getcontext(&fibers[i].context);
        fibers[i].context.uc_stack = {fibers[i].stack, 0, STACK_BYTES};
        fibers[i].context.uc_link = &scheduler;
        makecontext(&fibers[i].context, fiber_main, 0);
    }
    for (State state = READY; state != DONE;) {
        state = run_warp(0);
        for (unsigned first = WARP; first < threads; first += WARP)
            require(run_warp(first) == state, "a warp missed a barrier");
    }
}

}  // namespace

extern "C" void __syncthreads() { wait(AT_BARRIER); }

extern "C" unsigned __shfl_xor_sync(unsigned mask, unsigned value, int distance) {
    require(mask == ~0u && distance > 0 && unsigned(distance) < WARP, "a shuffle left its warp");
    fibers[threadIdx.x].posted = value;
    wait(AT_SHUFFLE);
    value = fibers[threadIdx.x ^ distance].posted;
    wait(AT_SHUFFLE);
    return value;
}

// Runs blocks `first` up to `stop` of each row of the grid, backwards so that no kernel can rely on
// their order.
extern "C" void run_blocks(Thread body, void** arguments, unsigned first, unsigned stop,
                           unsigned rows, unsigned threads, bool cooperates) {
    require(threads <= MOST_THREADS && threads % WARP == 0, "the block is not whole warps");
    thread_body = body;
    thread_arguments = arguments;
    for (blockIdx.y = rows; blockIdx.y--;) {
        for (blockIdx.x = stop; blockIdx.x-- > first;) {
            if (cooperates) run_fibers(threads);
            else
                for (threadIdx.x = threads; threadIdx.x--;) body(arguments);
        }
    }
}
