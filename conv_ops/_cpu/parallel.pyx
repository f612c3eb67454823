"""The one parallel loop, and the policy for how many threads it uses."""

import os
from contextlib import suppress

from cython.parallel cimport prange
from libc.stdlib cimport free, malloc
from libc.string cimport memset
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, nanosleep, timespec

from .items cimport clamp

from .._arguments import integer
from .._limits import cpu_quota

cdef extern from * nogil:
    """
    #include <pthread.h>
    #ifdef _OPENMP
    #include <omp.h>
    #define HAS_OPENMP 1
    #else
    #define HAS_OPENMP 0
    #define omp_get_max_threads() 1
    #define omp_get_num_procs() 1
    #endif
    // A block that is kept, and so larger than needed, would hide overruns from AddressSanitizer.
    #ifdef __SANITIZE_ADDRESS__
    #define KEEPS_SCRATCH 0
    #else
    #define KEEPS_SCRATCH 1
    #endif
    static thread_local void* current_listener = NULL;
    #define atomic_add(counter, amount) __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED)
    #define atomic_read(cell) __atomic_load_n(cell, __ATOMIC_RELAXED)
    #define atomic_swap(cell, value) __atomic_exchange_n(cell, value, __ATOMIC_ACQ_REL)
    #define atomic_write(cell, value) __atomic_store_n(cell, value, __ATOMIC_RELAXED)
    static thread_local int held_to_one_thread = 0;
    """
    const bint HAS_OPENMP, KEEPS_SCRATCH
    bint held_to_one_thread
    void* current_listener
    int omp_get_max_threads()
    int omp_get_num_procs()
    int pthread_atfork(
        void (*)() noexcept nogil, void (*)() noexcept nogil, void (*)() noexcept nogil
    )
    i64 atomic_add(i64* counter, i64 amount)
    i64 atomic_read(i64* cell)
    char* atomic_swap(char** cell, char* value)
    void atomic_write(i64* cell, i64 value)
    # Declared without `except`, so that the error stays set for the caller to raise.
    int check_signals "PyErr_CheckSignals"()

cdef enum:
    MOST_THREADS = 1024
    # Less work than this is over before a second thread has started.
    LEAST_PARALLEL_COST = 400_000
    LEAST_INTERRUPTIBLE_COST = 100_000_000
    LEAST_LONG_COST = 2_000_000_000
    SIGNAL_PERIOD_NS = 100_000_000
    NAP_NS = 200_000
    # Waiting this long for a thread means that it had no core to run on.
    STALL_NS = 500_000
    # After a stall, work alone for this many times as long.
    SOLO_FACTOR = 12
    MOST_SAVED_NS = 5_000_000
    LONGEST_SOLO_NS = 1_000_000_000
    # Scratch up to this size is kept for the next call, since fresh pages cost more than the work.
    MOST_KEPT_BYTES = 8 << 20
    # Linux's flag for a process that has forked and not called exec.
    FORKED_WITHOUT_EXEC = 0x40

# One thread's tasks, on a cache line of their own. Idle threads take from the others' shares.
cdef struct Share:
    i64 next, stop
    i64[6] _padding

cdef struct Team:
    Workload work
    int size
    Share* shares
    char* scratch
    i64 interrupted
    i64 leader_busy_ns, members_working

# One thread's part in an interruptible call. Only the calling thread can run signal handlers.
cdef struct Listener:
    Team* team
    bint is_leader
    i64 listened_ns

cdef int requested = 0, openmp_limit_at_request = 0
cdef int quota = cpu_quota()
cdef bint forked = False
cdef i64 solo_until_ns = 0, saved_ns = MOST_SAVED_NS, calls_running = 0
cdef char* kept_memory = NULL


cdef int thread_count() noexcept nogil:
    # A forked child inherits OpenMP's record of threads that it does not have, and would hang.
    if forked or not HAS_OPENMP:
        return 1
    cdef int limit = omp_get_max_threads()
    if not requested:
        return min(limit, omp_get_num_procs(), quota, <int>MOST_THREADS)
    # A limit that has fallen since the request is threadpoolctl's doing.
    return min(requested, limit) if limit < openmp_limit_at_request else requested


cdef i64 now_ns() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec * <i64>1_000_000_000 + time.tv_nsec


cdef bint signal_raised() noexcept with gil:
    return check_signals() != 0


cdef bint is_interrupted() noexcept nogil:
    global current_listener
    cdef Listener* listener = <Listener*>current_listener
    if listener == NULL:
        return False
    cdef i64* interrupted = &listener.team.interrupted
    if listener.is_leader and now_ns() - listener.listened_ns > SIGNAL_PERIOD_NS:
        # A handler may make calls of its own.
        current_listener = NULL
        atomic_write(interrupted, atomic_read(interrupted) or signal_raised())
        current_listener, listener.listened_ns = listener, now_ns()
    return atomic_read(interrupted)


cdef void work_through(Team* team, int member) noexcept nogil:
    global current_listener
    cdef const Workload* work = &team.work
    cdef char* scratch = team.scratch + member * work.scratch
    cdef bint can_stop = work.cost > LEAST_INTERRUPTIBLE_COST
    cdef bint listens = can_stop and work.interruptible
    cdef i64 index, start = now_ns() if team.size > 1 or listens else 0
    cdef Listener listener = Listener(team, member == 0, start)
    cdef timespec nap = timespec(tv_sec=0, tv_nsec=NAP_NS)
    cdef Share* share
    cdef int turn
    # Otherwise this may be part of another call's task, and stop when that call does.
    if listens:
        current_listener = &listener
        atomic_add(&team.members_working, 1)
    memset(scratch, 0, work.zeroed)
    for turn in range(team.size):
        share = &team.shares[(member + turn) % team.size]
        while not atomic_read(&team.interrupted):
            index = atomic_add(&share.next, 1)
            if index >= share.stop:
                break
            work.task(work.plan, scratch, index)
            if can_stop and is_interrupted():
                atomic_write(&team.interrupted, True)
    if member == 0 and team.size > 1:
        team.leader_busy_ns = now_ns() - start
    if listens:
        atomic_add(&team.members_working, -1)
        while member == 0 and work.cost > LEAST_LONG_COST and atomic_read(&team.members_working):
            nanosleep(&nap, NULL)
            is_interrupted()
        current_listener = NULL


cdef void work_as_team(Team* team, int threads) noexcept nogil:
    cdef i64 start = now_ns(), waited
    cdef int member
    # The thread count stays the same between calls, or OpenMP would end and restart threads.
    for member in prange(team.size, num_threads=threads, schedule="static", chunksize=1):
        work_through(team, member)
    waited = now_ns() - start - team.leader_busy_ns
    # Waking a sleeping thread can be slow once, so time saved earlier excuses a little.
    cdef i64 saved = atomic_read(&saved_ns)
    if waited > STALL_NS + team.leader_busy_ns * team.size // min(team.work.tasks, 4 * team.size):
        saved -= waited
    else:
        saved += team.leader_busy_ns - waited // 4
    atomic_write(&saved_ns, clamp(saved, 0, MOST_SAVED_NS))
    if saved < 0 and waited > STALL_NS:
        atomic_write(&solo_until_ns, now_ns() + min(waited * SOLO_FACTOR, <i64>LONGEST_SOLO_NS))


cdef char* take_memory(double size) noexcept nogil:
    """Return at least `size` bytes, or NULL. The first eight hold how many."""
    cdef char* memory = atomic_swap(&kept_memory, NULL)
    if memory != NULL and (<i64*>memory)[0] >= size:
        return memory
    free(memory)
    memory = <char*>malloc(<size_t>size) if size < 2.0 ** 52 else NULL
    if memory != NULL:
        (<i64*>memory)[0] = <i64>size
    return memory


cdef void give_back(char* memory) noexcept nogil:
    cdef bint keep = KEEPS_SCRATCH and (<i64*>memory)[0] <= MOST_KEPT_BYTES
    free(atomic_swap(&kept_memory, memory) if keep else memory)


cdef Status run_tasks(Workload work) noexcept nogil:
    """Run every task once. Which thread runs which must not affect the result."""
    cdef Team team
    cdef int member, threads = 1
    cdef bint large = work.cost >= LEAST_PARALLEL_COST and work.tasks > 1
    cdef bint alone = large and atomic_add(&calls_running, 1) == 0
    # Callers on several threads are parallel already. A long call outlasts any stall.
    if large and (
        work.cost > LEAST_LONG_COST
        or (alone and not held_to_one_thread and now_ns() >= atomic_read(&solo_until_ns))
    ):
        threads = thread_count()
    work.scratch = (work.scratch + 63) & ~63
    team.work, team.size, team.interrupted = work, min(threads, work.tasks), False
    team.members_working = 0
    cdef char* memory = take_memory(team.size * (<double>work.scratch + sizeof(Share)) + 64)
    if memory != NULL:
        team.shares = <Share*>(memory + 64 - <size_t>memory % 64)
        team.scratch = <char*>(team.shares + team.size)
        for member in range(team.size):
            team.shares[member].next = work.tasks * member // team.size
            team.shares[member].stop = work.tasks * (member + 1) // team.size
        if team.size > 1:
            work_as_team(&team, threads)
        elif team.size == 1:
            work_through(&team, 0)
        give_back(memory)
    if large:
        atomic_add(&calls_running, -1)
    return NO_MEMORY if memory == NULL else INTERRUPTED if team.interrupted else DONE


def on_one_thread(kernel, *arrays):
    """Call `kernel` without waking OpenMP's threads, unless it is very long."""
    global held_to_one_thread
    held_to_one_thread = True
    try:
        kernel(*arrays)
    finally:
        held_to_one_thread = False


def set_num_threads(n):
    """Use up to `n` threads per call. Results are the same, bit for bit, at any count."""
    global requested, openmp_limit_at_request
    count = integer("n", n, 1)
    if count > MOST_THREADS:
        raise ValueError(f"n={count} is past the limit; pass at most {MOST_THREADS}")
    requested, openmp_limit_at_request = count, omp_get_max_threads()


def get_num_threads():
    """Return how many threads a large call from this thread may use."""
    return thread_count()


def threading_note():
    """Return why calls are held to one thread, if they are."""
    return "built without OpenMP" if not HAS_OPENMP else "forked process" if forked else ""


cdef void note_fork() noexcept nogil:
    global forked
    forked = True


pthread_atfork(NULL, NULL, note_fork)
# The fork may have come before this import, with another library's threads in the parent.
with suppress(OSError), open("/proc/self/stat", "rb") as stat:
    forked = int(stat.read().rpartition(b")")[2].split()[6]) & FORKED_WITHOUT_EXEC != 0

if setting := os.environ.get("CONV_OPS_NUM_THREADS"):
    if not setting.isdecimal() or not 1 <= int(setting) <= MOST_THREADS:
        raise ValueError(f"CONV_OPS_NUM_THREADS={setting!r}; set it to 1 to {MOST_THREADS}")
    set_num_threads(int(setting))
