# A block of sums stays in registers, while each term adds the outer product of a few items of one
# operand and a few vectors of the other.

from conv_ops._cpu.items cimport F32, ceil_div, i64
from conv_ops._cpu.jobs cimport Span
from conv_ops._cpu.product_jobs cimport DESTINATION, LANE_BIAS, ROW_BIAS, Product
from conv_ops._cpu.rows.simd cimport REGISTERS, VECTOR_BYTES, Memory, Real, Vec, prefetch_near

cdef enum:
    # 8 by 3 or 6 by 2, which leaves registers for the operands.
    BLOCK_ROWS = 4 + REGISTERS // 8
    MOST_BLOCK_VECTORS = 1 + REGISTERS // 16

# One row of a block. Only with named members does the compiler keep it in registers.
cdef struct SumRow:
    Memory first, second, third
    const char* a

# Part of a product: its first row and lane, and the lanes in its last vector.
cdef struct ProductPart:
    const Span* span
    const Product* job
    i64 row, lane, last_lanes


cdef inline void start_row(
    SumRow* sums, const ProductPart* part, i64 row, Real zero
) noexcept nogil:
    cdef Vec[Real] v = v.all(zero)
    cdef i64 line
    v.store(&sums.first)
    v.store(&sums.second)
    v.store(&sums.third)
    # The last row stands in for any that a block lacks.
    row = min(part.row + row, part.span.rows - 1)
    sums.a = part.span.src + part.job.a_rows[row]
    for line in range(ceil_div(MOST_BLOCK_VECTORS * VECTOR_BYTES, 64)):
        prefetch_near(part.span.dst + part.job.dst_rows[row] + part.lane * sizeof(Real) + 64 * line)


cdef inline void add_term(
    SumRow* sums, i64 offset, const char* b, int vectors, Real like
) noexcept nogil:
    cdef Vec[Real] v, a = v.all((<const Real*>(sums.a + offset))[0])
    v.load(&sums.first).plus_product(a, v.load(b)).store(&sums.first)
    if vectors > 1:
        v.load(&sums.second).plus_product(a, v.load(b + VECTOR_BYTES)).store(&sums.second)
    if vectors > 2:
        v.load(&sums.third).plus_product(a, v.load(b + 2 * VECTOR_BYTES)).store(&sums.third)


cdef inline void finish_vector(
    Vec[Real] v, const ProductPart* part, i64 row, char* dst, int vector, int vectors, int addend,
    Real like,
) noexcept nogil:
    cdef i64 offset = part.lane * sizeof(Real) + vector * VECTOR_BYTES
    cdef i64 count = part.last_lanes if vector == vectors - 1 else v.lanes()
    if vector >= vectors:
        return
    if addend == ROW_BIAS:
        v = v + v.all((<const Real*>part.job.bias)[row])
    elif addend == LANE_BIAS:
        v = v + v.load_first(part.job.bias + offset, count)
    elif addend == DESTINATION:
        v = v + v.load_first(dst + offset, count)
    if vector < vectors - 1:
        v.store(dst + offset)
    else:
        v.store_first(dst + offset, count)


cdef inline void finish_row(
    const SumRow* sums, const ProductPart* part, i64 row, int vectors, int addend, Real like
) noexcept nogil:
    cdef Vec[Real] v
    row += part.row
    if row >= part.span.rows:
        return
    cdef char* dst = part.span.dst + part.job.dst_rows[row]
    finish_vector(v.load(&sums.first), part, row, dst, 0, vectors, addend, like)
    finish_vector(v.load(&sums.second), part, row, dst, 1, vectors, addend, like)
    finish_vector(v.load(&sums.third), part, row, dst, 2, vectors, addend, like)


cdef inline void multiply_block(
    const ProductPart* part, int rows, int vectors, Real zero
) noexcept nogil:
    cdef SumRow r0, r1, r2, r3, r4, r5, r6, r7
    cdef const i64* a_terms = part.job.a_terms
    cdef const i64* b_terms = part.job.b_terms
    cdef const char* panel = part.job.b + part.lane * sizeof(Real)
    cdef const char* b
    cdef i64 term, offset
    cdef int addend = part.job.addend
    start_row(&r0, part, 0, zero)
    start_row(&r1, part, 1, zero)
    start_row(&r2, part, 2, zero)
    start_row(&r3, part, 3, zero)
    if rows > 4:
        start_row(&r4, part, 4, zero)
        start_row(&r5, part, 5, zero)
    if rows > 6:
        start_row(&r6, part, 6, zero)
        start_row(&r7, part, 7, zero)
    for term in range(part.job.terms):
        offset = a_terms[term]
        b = panel + b_terms[term]
        add_term(&r0, offset, b, vectors, zero)
        add_term(&r1, offset, b, vectors, zero)
        add_term(&r2, offset, b, vectors, zero)
        add_term(&r3, offset, b, vectors, zero)
        if rows > 4:
            add_term(&r4, offset, b, vectors, zero)
            add_term(&r5, offset, b, vectors, zero)
        if rows > 6:
            add_term(&r6, offset, b, vectors, zero)
            add_term(&r7, offset, b, vectors, zero)
    finish_row(&r0, part, 0, vectors, addend, zero)
    finish_row(&r1, part, 1, vectors, addend, zero)
    finish_row(&r2, part, 2, vectors, addend, zero)
    finish_row(&r3, part, 3, vectors, addend, zero)
    if rows > 4:
        finish_row(&r4, part, 4, vectors, addend, zero)
        finish_row(&r5, part, 5, vectors, addend, zero)
    if rows > 6:
        finish_row(&r6, part, 6, vectors, addend, zero)
        finish_row(&r7, part, 7, vectors, addend, zero)


cdef inline void multiply_panel(ProductPart* part, int vectors, Real zero) noexcept nogil:
    part.row = 0
    # Blocks of four finish the rows with the least waste.
    while part.span.rows - part.row > (4 if BLOCK_ROWS == 8 else 8):
        multiply_block(part, BLOCK_ROWS, vectors, zero)
        part.row += BLOCK_ROWS
    while part.row < part.span.rows:
        multiply_block(part, 4, vectors, zero)
        part.row += 4


cdef void multiply_as(const Span* shared_span, const Product* shared_job, Real zero) noexcept nogil:
    cdef Span span = shared_span[0]
    cdef Product job = shared_job[0]
    cdef ProductPart part = ProductPart(&span, &job, 0, 0, 0)
    cdef Vec[Real] v
    cdef i64 vectors, left = ceil_div(span.width, v.lanes())
    while left:
        # One vector alone would wait on its loads.
        vectors = 2 if left == MOST_BLOCK_VECTORS + 1 else min(left, <i64>MOST_BLOCK_VECTORS)
        part.last_lanes = min(span.width - part.lane - (vectors - 1) * v.lanes(), v.lanes())
        if MOST_BLOCK_VECTORS == vectors == 3:
            multiply_panel(&part, 3, zero)
        elif vectors == 2:
            multiply_panel(&part, 2, zero)
        else:
            multiply_panel(&part, 1, zero)
        part.lane, left = part.lane + vectors * v.lanes(), left - vectors


cdef void multiply(const Span* span, void* argument) noexcept nogil:
    cdef const Product* job = <const Product*>argument
    if job.kind == F32:
        multiply_as(span, job, <float>0)
    else:
        multiply_as(span, job, <double>0)
