"""A request's geometry as `kernels/geometry.cuh` takes it: part compiled in, the rest packed."""

import math
from collections.abc import Mapping, Sequence
from operator import mul
from typing import NamedTuple

import numpy as np

from conv_ops import Axis, Request

from .steps import BLOCK, Launch, Program, by_value

# Leaves room for the spare threads of a launch, which count past the end.
_LARGEST_INT32_EXTENT = 2**31 - 2**24


class Tile(NamedTuple):
    """The results that one thread owns, and the neighbours that one access spans."""

    run: int = 1
    depth: int = 1
    pack: int = 1
    load_width: int = 1
    store_width: int = 1


def has_channels_last(request: Request) -> bool:
    """Whether channels are interleaved in memory, which a single channel never is."""
    return request.channels_last and request.channels > 1


def taps_on_data(axis: Axis) -> int:
    """Return a bound on the taps that one window has on data."""
    if axis.adaptive:
        return min(-(-axis.size // axis.windows) + 1, axis.size)
    return max(min(axis.kernel, -(-(axis.high - axis.low) // axis.dilation)), 1)


class Geometry:
    """How one kernel's threads divide a request.

    Threads own cells of the image if `writes_image`, and windows otherwise. If `fixed`, the kernel,
    stride and dilation are compiled in. Sizes never are, so a new size seldom needs a new program.
    """

    def __init__(
        self,
        request: Request,
        tile: Tile = Tile(),  # noqa: B008
        *,
        fixed: bool = False,
        writes_image: bool = False,
        channels_fastest: bool | None = None,
    ) -> None:
        self._request, self._tile, self._fixed = request, tile, fixed
        self._channels_fastest = (
            has_channels_last(request) if channels_fastest is None else channels_fastest
        )
        counts = request.window.size if writes_image else request.window.windows
        runs = (*[1] * len(counts), tile.depth, tile.run)[-len(counts) :]
        extent = _extent(request) + (_overhang(request, runs) if fixed else 0)
        self._bits = 32 if extent <= _LARGEST_INT32_EXTENT else 64
        self._tiles = [-(-count // run) for count, run in zip(counts, runs, strict=True)]
        #: How many tiles there are.
        self.items = request.batch * request.channels // tile.pack * math.prod(self._tiles)
        #: The dtype of the kernel's `Unsigned`.
        self.unsigned = np.dtype(f"uint{self._bits}")

    def divisor(self, value: int) -> tuple[int, int, int]:
        """Return the fields of a struct Divisor."""
        value = max(value, 1)
        shift = (value - 1).bit_length()
        return value, (2**shift - value) * 2**self._bits // value + 1, shift

    def pack(self, *fields: int) -> np.ndarray:
        """Return a struct whose fields are each an `Index`."""
        words = np.array([field % 2**self._bits for field in fields], self.unsigned)
        return by_value(words.tobytes())

    def program(
        self,
        name: str,
        types: Mapping[str, str],
        constants: Mapping[str, int | str],
        headers: Sequence[str] = (),
    ) -> Program:
        """Specialise a kernel. A constant that is a string is a C++ expression."""
        request, tile, axes = self._request, self._tile, self._request.window.axes
        index, unsigned = ("int", "unsigned") if self._bits == 32 else ("i64", "u64")
        types = {"Index": index, "Unsigned": unsigned, **types}
        for field in ("kernel", "stride", "dilation"):
            values = [getattr(axis, field) if self._fixed else 1 for axis in axes]
            types[f"{field.upper()}S"] = constant_list(values)
        types["PHASES"] = constant_list([a.before % a.stride if self._fixed else 0 for a in axes])
        constants = {
            "BLOCK": BLOCK,
            "RANK": len(axes),
            "FIXED": self._fixed,
            "ADAPTIVE": request.window.adaptive,
            "CHANNELS_LAST": has_channels_last(request),
            "CHANNELS_FASTEST": self._channels_fastest,
            "PAD_MODE": request.pad_mode.upper(),
            "SKEW": -axes[-1].before % tile.load_width if self._fixed else 0,
            **{field.upper(): value for field, value in tile._asdict().items()},
            **constants,
        }
        lines = [f"using {alias} = {meaning};" for alias, meaning in types.items()]
        lines += [_definition(*constant) for constant in constants.items()]
        lines += [f"#include <{header}.cuh>" for header in ("geometry", "tiles", *headers)]
        return Program(name, "\n".join(lines))

    def launch(
        self,
        program: Program,
        arrays: tuple[str, ...],
        *values: np.ndarray,
        items: int | None = None,
        team: int = 1,
        parts: int = 1,
        turns: int = 1,
    ) -> Launch:
        """Give each of `items`, by default each tile, to a `team` of threads in `parts` blocks.

        With several `turns`, that many neighbouring blocks get the same items.
        """
        request, window = self._request, self._request.window
        items = self.items if items is None else items
        fields = [items, math.prod(window.size), math.prod(window.windows), request.channels]
        fields += self.divisor(request.channels // self._tile.pack)
        for axis, tiles in zip(window.axes, self._tiles, strict=True):
            fields += axis.before, axis.after, axis.low, axis.high, axis.kernel
            for spacing in (axis.stride, axis.dilation):
                fields += spacing, *self.divisor(spacing)
            for count in (axis.size, axis.windows, tiles):
                fields += self.divisor(count)
        blocks = max(-(-items * team // BLOCK), 1) * turns
        return Launch(program, (blocks, parts), arrays, (self.pack(*fields), *values))


def constant_list(values: Sequence[int]) -> str:
    """Return the C++ type that holds `values`."""
    return f"Constants<{', '.join(map(str, values))}>"


def _definition(name: str, value: int | str) -> str:
    # An expression may use names that only the kernel's own file declares.
    if isinstance(value, str):
        return f"#define {name} ({value})"
    return f"constexpr {'bool' if isinstance(value, bool) else 'int'} {name} = {int(value)};"


def _extent(request: Request) -> int:
    """Return a bound on every offset and position that a kernel works out."""
    operands = (*request.inputs, *request.outputs)
    positions = (
        (axis.size + 1) * (axis.windows + 1)
        if axis.adaptive
        else 3 * (abs(axis.before) + abs(axis.after) + axis.span + axis.stride)
        + axis.size * (1 if request.pad_mode == "constant" else 3)
        for axis in request.window.axes
    )
    return max(math.prod(operand.shape) for operand in operands) + max(positions)


def _overhang(request: Request, runs: Sequence[int]) -> int:
    """Return how far outside an array a tile's offsets may lie, where it reads nothing."""
    reaches = [
        abs(axis.before) + abs(axis.after) + axis.span + run * axis.stride
        for axis, run in zip(request.window.axes, runs, strict=True)
    ]
    return max(
        sum(map(mul, reaches, request.strides_of(operand.role).get("o", ())))
        for operand in (*request.inputs, *request.outputs)
    )
