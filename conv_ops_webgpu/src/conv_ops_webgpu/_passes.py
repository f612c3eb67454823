"""The passes that operations are made of: copies, reductions and searches of indices."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from conv_ops import Axis, Request

from ._program import WORD, LimitError, Program, Stage, floor_power_of_two, spans
from ._runs import NONE, Runs, Table, most_taps, packed
from ._shaders import FAN

#: The dtypes that shaders compute with, by name, and the number that WGSL knows each by.
FORMATS = {"float32": 0, "float16": 1, "bfloat16": 2}
#: The size of a reducer's state, and of an index.
PAIR = 2 * WORD
#: The buffer that ends as the complement of the first bad index's place, or as 0.
VERDICT = "verdict"


class Output(NamedTuple):
    """Where a reduction goes. With no `dtype`, it leaves the reducer's unfinished states."""

    buffer: str
    dtype: np.dtype | None
    winners: str | None = None


def _unit_bytes(dtype: np.dtype) -> int:
    """Return the size of the pieces in which items are copied: one, two or four bytes."""
    return math.gcd(dtype.itemsize, WORD)


def _copy(program: Program, stage: Stage, output: str, dtype: np.dtype) -> None:
    unit = _unit_bytes(dtype)
    constants = {**stage.constants, "UNIT_BYTES": unit, "UNITS_PER_ITEM": dtype.itemsize // unit}
    stage = stage._replace(files=("copy", *stage.files), constants=constants)
    for span in spans(program.sizes[output] // unit, program.limits.cells):
        words = -(-span.cells * unit // WORD)
        program.launch(stage, span, words, result=(output, span.first * unit))


def copy_patches(program: Program, request: Request, output: str) -> None:
    """Add im2col."""
    groups, strides = request.groups_of("columns"), request.strides_of("image")
    order = list(reversed(groups))
    geometry = [
        *(math.prod(groups[group]) for group in order),
        *map(order.index, "ncko"),
        *(strides["n"][0], strides["c"][0], 0, 0),
    ]
    table = Table()
    pad_value = request.pad_value or bytes(request.dtype.itemsize)
    table.add(np.frombuffer(pad_value, f"u{_unit_bytes(request.dtype)}"))
    for axis, stride in zip(request.window.axes, strides["o"], strict=True):
        cells, tap_step, window_step = _sources(axis, request.pad_mode)
        start = table.add(np.where(cells < 0, NONE, cells * stride))
        geometry += [axis.kernel, axis.windows, tap_step, window_step, start, 0, 0, 0]
    reads = {"table": program.add_table(table.words()), "values": "image"}
    stage = Stage(("im2col",), {"RANK": request.window.rank}, geometry, reads)
    _copy(program, stage, output, request.dtype)


def _sources(axis: Axis, pad_mode: str) -> tuple[np.ndarray, int, int]:
    """Return the shorter table of the cells that taps read, and its step per tap and window."""
    if axis.reach >= axis.kernel * axis.windows:
        return axis.sources(pad_mode), axis.windows, 1
    cells = axis.source_of(np.arange(axis.reach) - axis.before, pad_mode)
    return cells, axis.dilation, axis.stride


def reduce(
    program: Program,
    request: Request,
    reducer: tuple[str, ...],
    source: str,
    axes: Sequence[Runs],
    reads: dict[str, str],
    output: Output,
    options: int = 0,
    dtype: np.dtype | None = None,
) -> None:
    """Add a reduction of `reads["values"]`, which is laid out as the role `source`.

    The values have the request's dtype unless `dtype` is given.
    """
    geometry, table = packed(request, source, axes, options)
    constants = {
        "RANK": request.window.rank,
        "LISTED": axes[0].listed is not None,
        "VALUE_FORMAT": FORMATS[(request.dtype if dtype is None else dtype).name],
        "RESULT_FORMAT": 0 if output.dtype is None else FORMATS[output.dtype.name],
    }
    reads = {"table": program.add_table(table), **reads}
    first_stage = Stage(("floats", "runs", "reduce", *reducer), constants, geometry, reads)
    levels = _partial_counts(most_taps(axes))
    cells = request.batch * request.channels * math.prod(len(runs.first) for runs in axes)
    for span in spans(cells, _cells_per_launch(program, levels)):
        stage = first_stage
        for level, parts in enumerate(levels):
            states = span.cells * parts
            partials = program.add_scratch(f"partial states {level}", states * PAIR)
            program.launch(stage, span._replace(parts_out=parts), states, states=(partials, 0))
            stage = stage._replace(reads={**reads, "partials": partials})
            span = span._replace(parts_in=parts)
        if output.dtype is None:
            program.launch(stage, span, span.cells, states=(output.buffer, span.first * PAIR))
            continue
        writes = {"result": (output.buffer, span.first * output.dtype.itemsize)}
        if output.winners:
            writes["winners"] = (output.winners, span.first * PAIR)
        program.launch(stage, span, -(-span.cells * output.dtype.itemsize // WORD), **writes)


def _partial_counts(taps: int) -> list[int]:
    """Return how many partial states a cell has after each launch but the last."""
    counts = []
    while (taps := -(-taps // FAN)) > 1:
        counts.append(taps)
    return counts


def _cells_per_launch(program: Program, levels: list[int]) -> int:
    cells = floor_power_of_two(program.limits.cells // max(levels, default=1))
    # Two half-precision cells share a word, and so must share a launch.
    if cells < 2:
        raise LimitError(
            f"a cell merges more than {program.limits.cells // 2 * FAN:,} values, the most that "
            "fit a launch (max-compute-workgroups-per-dimension and "
            "max-storage-buffer-binding-size); pool in two steps"
        )
    return cells


def _for_each_index(
    program: Program, request: Request, name: str, axes: Sequence[Runs], tally: str
) -> None:
    """Run the shader `name` on every index, once for each page of `tally`."""
    table = None
    for page, start in enumerate(range(0, program.sizes[tally], program.limits.page_bytes)):
        geometry, words = packed(request, "image", axes, page)
        table = table or program.add_table(words)
        reads = {"table": table, "indices": "indices"}
        stage = Stage(("runs", name), {"RANK": request.window.rank}, geometry, reads)
        for span in spans(program.sizes["indices"] // PAIR, program.limits.invocations):
            program.launch(stage, span, span.cells, tally=(tally, start))


def check_indices(program: Program, request: Request, axes: Sequence[Runs]) -> None:
    """Add a search for the first index outside `axes`, whose runs count positions."""
    if not request.trusted_indices:
        _for_each_index(program, request, "check", axes, program.add_scratch(VERDICT, WORD))


def unpool(program: Program, request: Request, axes: Sequence[Runs], output: str) -> None:
    """Add max_unpool. An integer maximum picks each cell's last window, so results repeat."""
    claims = program.add_scratch("claims", math.prod(request.outputs[0].shape) * WORD)
    _for_each_index(program, request, "claim", axes, claims)
    stage = Stage(("unpool",), {}, [0] * 4, {"table": claims, "values": "pooled"})
    _copy(program, stage, output, request.dtype)
