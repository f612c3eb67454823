/* The least that an operation can do: read its inputs once and write its outputs once. */
#include <stdint.h>
#include <string.h>

typedef uint64_t line __attribute__((vector_size(64), may_alias));
typedef struct { char *data; int64_t bytes; } span;

/* Part `index` of `parts` of a span. Inner edges lie on cache lines. */
static span part_of(span whole, int64_t index, int64_t parts) {
    int64_t share = whole.bytes / parts, skew = (uintptr_t)whole.data % 64;
    int64_t start = ((share * index + skew) & -64) - skew;
    int64_t stop = index + 1 == parts ? whole.bytes : ((share * (index + 1) + skew) & -64) - skew;
    start = start < 0 ? 0 : start;
    return (span){whole.data + start, stop < start ? 0 : stop - start};
}

static uint64_t read_span(span part) {
    const char *at = part.data, *end = at + part.bytes;
    uint64_t seen = 0;
    line lines = {0};
    for (; at < end && (uintptr_t)at % 64; at++) seen |= (uint8_t)*at;
    for (; end - at >= 64; at += 64) lines |= *(const line *)at;
    for (; at < end; at++) seen |= (uint8_t)*at;
    for (int lane = 0; lane < 8; lane++) seen |= lines[lane];
    return seen;
}

static uint64_t touch_part(const span *spans, int reads, int writes, int64_t index, int64_t parts) {
    uint64_t seen = 0;
    for (int i = 0; i < reads; i++) seen |= read_span(part_of(spans[i], index, parts));
    for (int i = reads; i < reads + writes; i++) {
        span part = part_of(spans[i], index, parts);
        memset(part.data, 1, part.bytes);
    }
    return seen;
}

/* `job` holds the counts of inputs, outputs and threads, then the spans, inputs first.
   Returns the OR of all that was read, so that no load can be left out. */
uint64_t touch(const int64_t *job) {
    int reads = job[0], writes = job[1], threads = job[2];
    const span *spans = (const span *)(job + 3);
    if (threads == 1) return touch_part(spans, reads, writes, 0, 1);
    uint64_t seen = 0;
#pragma omp parallel for num_threads(threads) reduction(| : seen)
    for (int thread = 0; thread < threads; thread++)
        seen |= touch_part(spans, reads, writes, thread, threads);
    return seen;
}
