# Loads that would pass the end of an array are sent to a padded copy of its last bytes.

from libc.string cimport memcpy, memset

from conv_ops._cpu.items cimport i64
from conv_ops._cpu.jobs cimport Span

cdef enum:
    TAIL_BYTES = 256

cdef struct Tail:
    const char* last_whole
    i64 jump


cdef inline Tail copy_tail(char* copy, const Span* span, i64 load_size) noexcept nogil:
    """`copy` has TAIL_BYTES, which is at least two loads."""
    cdef i64 size = min(span.end - span.begin, load_size)
    memset(copy, 0, 2 * load_size)
    memcpy(copy, span.end - size, size)
    return Tail(span.end - load_size, <size_t>copy - <size_t>(span.end - size))


cdef inline const char* loadable(Tail tail, const char* src) noexcept nogil:
    return <const char*>(<size_t>src + tail.jump) if src > tail.last_whole else src
