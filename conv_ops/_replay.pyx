"""Repeat a call on dense NumPy arrays without planning it again. This is all a tiny call costs."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.contextvars cimport get_value
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.ref cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ._addressed cimport MOST_OPERANDS, AddressedKernel
from ._allocation cimport new_array

from ._plugins.registry import preferred

cnp.import_array()

cdef enum:
    KEY_BYTES = 1024
    MOST_CALLS = 1024
    MOST_AXES = 64

cdef struct Key:
    char[KEY_BYTES] data
    Py_ssize_t size


cdef inline bint append(Key* key, char tag, const void* data, Py_ssize_t size) noexcept:
    if key.size + 1 + size > KEY_BYTES:
        return False
    key.data[key.size] = tag
    memcpy(&key.data[key.size + 1], data, size)
    key.size += 1 + size
    return True


cdef bint append_value(Key* key, value) except -1:
    """Record type and bits both: 2, 2.0 and True are equal, but do not plan alike."""
    cdef int64_t number = 0
    cdef double real
    cdef int overflow
    cdef unsigned char small
    cdef Py_ssize_t size
    cdef const char* text
    kind = type(value)
    if value is None or kind is bool:
        return append(key, c"N" if value is None else c"T" if value is True else c"F", &number, 0)
    if kind is int:
        number = PyLong_AsLongLongAndOverflow(value, &overflow)
        if 0 <= number < 256:
            small = number
            return append(key, c"b", &small, 1)
        return not overflow and append(key, c"i", &number, 8)
    if kind is str:
        text = PyUnicode_AsUTF8AndSize(value, &size)
        return append(key, c"s", &size, sizeof(size)) and append(key, c":", text, size)
    if kind is tuple or kind is list or isinstance(value, tuple):
        if not append(key, c"(", &number, 0):
            return False
        for entry in value:
            if not append_value(key, entry):
                return False
        return append(key, c")", &number, 0)
    if kind is float:
        real = value
        return append(key, c"f", &real, 8)
    if isinstance(value, cnp.dtype):
        return value.isbuiltin and append(key, c"d", &number, 0) and append_value(key, value.num)
    if isinstance(value, cnp.number) and value.dtype.kind in "iuf" and value.itemsize <= 8:
        return append(key, c"n", &number, 0) and append_value(key, (value.dtype, value.item()))
    if kind is type and value.__module__ in ("numpy", "builtins"):
        return append(key, c"t", &number, 0) and append_value(
            key, (value.__module__, value.__name__)
        )
    return False


def fingerprint(value):
    """Return bytes that identify nested plain values exactly, or None for anything else."""
    cdef Key key
    key.size = 0
    return PyBytes_FromStringAndSize(key.data, key.size) if append_value(&key, value) else None


cdef bytes call_key(planner, tuple arrays, tuple options, backend):
    cdef Key key
    cdef PyObject* identity = <PyObject*>planner
    cdef cnp.ndarray array
    cdef int[2] header
    key.size = 0
    append(&key, c"p", &identity, sizeof(identity))
    for item in arrays:
        if type(item) is not cnp.ndarray:
            return None
        array = <cnp.ndarray>item
        header[0], header[1] = cnp.PyArray_TYPE(array), array.ndim
        if not (
            cnp.PyArray_ISCARRAY_RO(array)
            and (cnp.PyTypeNum_ISNUMBER(header[0]) or cnp.PyTypeNum_ISUSERDEF(header[0]))
            and append(&key, c"a", header, sizeof(header))
            and append(&key, c":", array.shape, array.ndim * sizeof(cnp.npy_intp))
        ):
            return None
    if backend is None:
        backend = get_value(preferred)
    if append_value(&key, options) and append_value(&key, backend):
        return PyBytes_FromStringAndSize(key.data, key.size)
    return None


@cython.final
cdef class Slot:
    """The shape and dtype of one array."""

    cdef cnp.npy_intp[MOST_AXES] sizes
    cdef int ndim
    cdef cnp.dtype dtype
    cdef double nbytes

    def __init__(self, shape, dtype):
        self.ndim, self.dtype, self.nbytes = len(shape), dtype, dtype.itemsize
        for axis, size in enumerate(shape):
            self.sizes[axis], self.nbytes = size, self.nbytes * size

    cdef allocate(self):
        return new_array(self.ndim, self.sizes, self.dtype, self.nbytes)

    cdef view(self, cnp.ndarray array):
        cdef cnp.PyArray_Dims shape
        if array.ndim == self.ndim and cnp.PyArray_CompareLists(array.shape, self.sizes, self.ndim):
            return array
        shape.ptr, shape.len = self.sizes, self.ndim
        return cnp.PyArray_Newshape(array, &shape, cnp.NPY_CORDER)


@cython.final
cdef class Recording:
    cdef object planner  # Held so that no other object takes its address.
    cdef object kernel
    cdef tuple operands
    cdef tuple results


cdef dict recordings = {}


def record(planner, tuple arrays, tuple options, backend, kernel, inputs, outputs, shapes):
    """Remember that this call is `kernel`, which takes those operands."""
    key = call_key(planner, arrays, options, backend)
    if key is None:
        return
    cdef Recording recording = Recording()
    recording.planner, recording.kernel = planner, kernel
    recording.operands = tuple([Slot(o.shape, o.dtype) for o in inputs + outputs])
    recording.results = tuple([Slot(s, o.dtype) for s, o in zip(shapes, outputs)])
    if len(recordings) >= MOST_CALLS:
        recordings.clear()
    recordings[key] = recording


def replay(planner, tuple arrays, tuple options, backend):
    """Return the result of a call like one that was recorded, or None."""
    found = recordings.get(call_key(planner, arrays, options, backend))
    if found is None:
        return None
    cdef Recording recording = <Recording>found
    try:
        first = (<Slot>recording.results[0]).allocate()
        second = (<Slot>recording.results[1]).allocate() if len(recording.results) > 1 else None
    except MemoryError:
        return None
    cdef char* data[MOST_OPERANDS]
    cdef Py_ssize_t i, inputs = len(arrays)
    if isinstance(recording.kernel, AddressedKernel):
        for i in range(inputs + len(recording.results)):
            array = arrays[i] if i < inputs else first if i == inputs else second
            data[i] = <char*>cnp.PyArray_DATA(<cnp.ndarray>array)
        (<AddressedKernel>recording.kernel).run(data)
    else:
        arrays += (first,) if second is None else (first, second)
        recording.kernel(
            *[(<Slot>recording.operands[i]).view(arrays[i]) for i in range(len(arrays))]
        )
    return first if second is None else (first, second)
