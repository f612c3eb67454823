# The job of the `multiply` row kernel: a matrix product whose operands are found by offsets.

from .items cimport i64

cdef enum Addend:
    NOTHING
    ROW_BIAS
    LANE_BIAS
    DESTINATION

# For each of the span's rows and lanes, and with `a` at the span's `src`:
# dst[dst_rows[row]][lane] = addend + the sum over terms of
# a[a_rows[row] + a_terms[term]] * b[b_terms[term]][lane]. Offsets are in bytes.
cdef struct Product:
    int kind
    i64 terms
    const i64* dst_rows
    const i64* a_rows
    const i64* a_terms
    const i64* b_terms
    # Loads may pass the end of a row of this.
    const char* b
    Addend addend
    const char* bias
