# The median or mode of an array of vectors of keys, lane by lane.

from conv_ops._cpu.items cimport i64
from conv_ops._cpu.order_jobs cimport LARGEST_NETWORK, Key, highest_key
from conv_ops._cpu.rows.simd cimport Vec


cdef inline void exchange(Vec[Key]* keys, int i, int j, Key like) noexcept nogil:
    keys[i], keys[j] = keys[i].smaller(keys[j]), keys[i].larger(keys[j])


cdef inline void sort_few(Vec[Key]* keys, int count, int step, Key like) noexcept nogil:
    """Sort 3, 4 or 5 keys that are `step` apart. The compiler drops what no caller reads."""
    exchange(keys, 0, step, like)
    if count == 3:
        exchange(keys, step, 2 * step, like)
        exchange(keys, 0, step, like)
        return
    exchange(keys, 2 * step, 3 * step, like)
    exchange(keys, 0, 2 * step, like)
    exchange(keys, step, 3 * step, like)
    exchange(keys, step, 2 * step, like)
    if count == 5:
        exchange(keys, 0, 4 * step, like)
        exchange(keys, 2 * step, 4 * step, like)
        exchange(keys, step, 2 * step, like)
        exchange(keys, 3 * step, 4 * step, like)


cdef inline void sort_column(Vec[Key]* keys, Vec[Key]* source, int side, Key like) noexcept nogil:
    keys[0], keys[side], keys[2 * side] = source[0], source[side], source[2 * side]
    if side == 5:
        keys[15], keys[20] = source[15], source[20]
    sort_few(keys, side, side, like)


cdef inline Vec[Key] middle_of_sorted_rows(Vec[Key]* rows, int side, Key like) noexcept nogil:
    """Return the median of a square of side 3 or 5 whose rows are sorted.

    Once its columns are sorted too, the median lies on the three central antidiagonals.
    """
    cdef Vec[Key] keys[LARGEST_NETWORK]
    sort_column(keys, rows, side, like)
    sort_column(keys + 1, rows + 1, side, like)
    sort_column(keys + 2, rows + 2, side, like)
    if side == 3:
        sort_few(keys + 2, 3, 2, like)
        return keys[4]
    sort_column(keys + 3, rows + 3, 5, like)
    sort_column(keys + 4, rows + 4, 5, like)
    sort_few(keys + 4, 5, 4, like)
    keys[11] = keys[3].larger(keys[7]).larger(keys[11].larger(keys[15]))
    keys[13] = keys[9].smaller(keys[13]).smaller(keys[17].smaller(keys[21]))
    sort_few(keys + 11, 3, 1, like)
    return keys[12]


cdef inline Vec[Key] middle_of_odd(Vec[Key]* keys, int count, Key like) noexcept nogil:
    """Return the median of 3, 9 or 25 keys."""
    cdef int side = 5 if count == 25 else 3
    sort_few(keys, side, 1, like)
    if count == 3:
        return keys[1]
    sort_few(keys + side, side, 1, like)
    sort_few(keys + 2 * side, side, 1, like)
    if side == 5:
        sort_few(keys + 15, 5, 1, like)
        sort_few(keys + 20, 5, 1, like)
    return middle_of_sorted_rows(keys, side, like)


cdef inline void middles_of_even(Vec[Key]* keys, int count, Key like) noexcept nogil:
    """Move the two middle ones of 2, 4 or 8 keys to the front, in either order."""
    cdef int i
    if count == 8:
        sort_few(keys, 4, 1, like)
        sort_few(keys + 4, 4, 1, like)
        for i in range(4):
            exchange(keys, i, 7 - i, like)
        keys[0] = keys[0].larger(keys[1]).larger(keys[2].larger(keys[3]))
        keys[1] = keys[4].smaller(keys[5]).smaller(keys[6].smaller(keys[7]))
    elif count == 4:
        exchange(keys, 0, 1, like)
        exchange(keys, 2, 3, like)
        keys[0], keys[1] = keys[0].larger(keys[2]), keys[1].smaller(keys[3])


cdef inline Vec[Key] key_of_rank(Vec[Key]* keys, i64 taps, Vec[Key] rank, Key like) noexcept nogil:
    """Find the key that has `rank` others before it, one bit at a time, by counting."""
    cdef Vec[Key] trial, a, b, c, d, found = rank.all(~highest_key(like))
    cdef i64 tap, bit
    keys[taps] = keys[taps + 1] = keys[taps + 2] = rank.all(highest_key(like))
    for bit in range(8 * <i64>sizeof(Key) - 1, -1, -1):
        trial = found ^ rank.all(<Key>(<size_t>1 << bit))
        a = b = c = d = rank.all(0)
        for tap in range(0, taps, 4):
            a = a.plus_one_if_above(trial, keys[tap])
            b = b.plus_one_if_above(trial, keys[tap + 1])
            c = c.plus_one_if_above(trial, keys[tap + 2])
            d = d.plus_one_if_above(trial, keys[tap + 3])
        found = ((a + b) + (c + d)).if_above(rank, found, trial)
    return found


cdef inline Vec[Key] key_from(
    const Vec[Key]* keys, i64 taps, Vec[Key] known, Vec[Key] rank, Key like
) noexcept nogil:
    """Return the key of `rank`, given the `known` key of that rank or of the one before."""
    cdef Vec[Key] key, above = rank.all(0), following = rank.all(highest_key(like))
    cdef i64 tap
    for tap in range(taps):
        key = keys[tap]
        above = above.plus_one_if_above(key, known)
        following = key.if_above(known, following.smaller(key), following)
    return (rank.all(<Key>taps) - above).if_above(rank, known, following)


cdef inline Vec[Key] commonest(
    Vec[Key]* keys, Vec[Key]* weights, i64 taps, Key like
) noexcept nogil:
    """Return the smallest of the keys with the most weight. NULL weighs each as 1."""
    cdef Vec[Key] votes, key, best = keys[0], zero = best.all(0), most = zero
    cdef i64 tap, later
    for tap in range(taps):
        # Only the first of equal keys has all of their votes, which is enough.
        key, votes = keys[tap], best.all(1) if weights == NULL else weights[tap]
        for later in range(tap + 1, taps):
            if weights == NULL:
                votes = votes.plus_one_if_equal(key, keys[later])
            else:
                votes = votes + key.if_equal(keys[later], weights[later], zero)
        best = votes.if_above(most, key, votes.if_equal(most, best.smaller(key), best))
        most = most.larger(votes)
    return best


cdef inline Vec[Key] commonest_of_few(Vec[Key]* keys, int count, Key like) noexcept nogil:
    """As `commonest`, for 4 or 8 keys: sort them, and find the first of the longest runs."""
    cdef Vec[Key] run, best, zero = best.all(0), most = zero
    cdef int i
    sort_few(keys, 4, 1, like)
    if count == 4:
        best = keys[2].if_equal(keys[3], keys[2], keys[0])
        return keys[0].if_equal(keys[1], keys[0], keys[1].if_equal(keys[2], keys[1], best))
    sort_few(keys + 4, 4, 1, like)
    for i in range(4):
        exchange(keys, i, i + 4, like)
    for i in range(2, 4):
        exchange(keys, i, i + 2, like)
    for i in range(3):
        exchange(keys, 2 * i + 1, 2 * i + 2, like)
    best, run = keys[0], zero
    for i in range(1, 8):
        run = keys[i].if_equal(keys[i - 1], run + run.all(1), zero)
        best, most = run.if_above(most, keys[i], best), most.larger(run)
    return best
