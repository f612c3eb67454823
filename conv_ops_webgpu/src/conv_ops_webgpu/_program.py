"""A program: the launches that carry out a request, cut to fit an adapter's limits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from conv_ops import UnsupportedError

from ._shaders import WORKGROUP_SIZE, Shader

WORD = 4


class LimitError(UnsupportedError):
    """Work that cannot be cut small enough for the adapter."""


def floor_power_of_two(number: int) -> int:
    """Return the largest power of two that is at most `number`, or 0."""
    return (1 << number.bit_length()) >> 1


def buffer_size(nbytes: int) -> int:
    """Return the size of the buffer that holds `nbytes`: whole words, and at least one."""
    return max(-(-nbytes // WORD), 1) * WORD


class Limits(NamedTuple):
    """What one buffer and one launch may hold."""

    buffer_bytes: int
    #: The bytes of one binding. This and `invocations` are powers of two, so that the cells of a
    #: launch never straddle two pages.
    page_bytes: int
    bindings: int
    invocations: int

    @classmethod
    def of(cls, limits: Mapping[str, int]) -> "Limits":
        """Return the limits for a device's `limits`."""
        workgroups = min(limits["max-compute-workgroups-per-dimension"], 2**16)
        return cls(
            min(limits["max-buffer-size"], 2**32 - 1) // WORD * WORD,
            floor_power_of_two(min(limits["max-storage-buffer-binding-size"], 2**31)),
            limits["max-storage-buffers-per-shader-stage"],
            floor_power_of_two(workgroups * WORKGROUP_SIZE),
        )

    @property
    def cells(self) -> int:
        """The most cells or states, of up to two words each, that one launch writes."""
        return min(self.invocations, self.page_bytes // (2 * WORD))

    def check_buffer(self, what: str, nbytes: int) -> None:
        """Refuse an array that no buffer can hold."""
        if nbytes > self.buffer_bytes:
            raise LimitError(
                f"{what} needs {nbytes:,} bytes, but a WebGPU buffer holds at most "
                f"{self.buffer_bytes:,} here (max-buffer-size, and 32-bit addresses); "
                "pass a smaller batch or tile"
            )


class Binding(NamedTuple):
    """A range of a named buffer's bytes."""

    buffer: str
    offset: int
    size: int


class Launch(NamedTuple):
    """One dispatch. `parameters` are the words of the shader's uniform struct."""

    shader: Shader
    parameters: np.ndarray
    bindings: tuple[Binding, ...]
    workgroups: int


class Span(NamedTuple):
    """The cells that one launch covers: WGSL's `Launch`."""

    first: int
    cells: int
    parts_in: int = 1
    parts_out: int = 1


class Stage(NamedTuple):
    """What the launches of one pass share. `reads` names the buffer in each slot."""

    files: tuple[str, ...]
    constants: Mapping[str, int]
    geometry: Sequence[int]
    reads: Mapping[str, str]


@dataclass
class Program:
    """Launches, in order, on named buffers: the caller's, constant tables, and zeroed scratch."""

    limits: Limits
    #: The bytes of every buffer.
    sizes: dict[str, int]
    tables: dict[str, np.ndarray] = field(default_factory=dict)
    scratch: set[str] = field(default_factory=set)
    launches: list[Launch] = field(default_factory=list)

    def add_table(self, words: np.ndarray) -> str:
        """Add a constant buffer, and return its name."""
        name = f"table {len(self.tables)}"
        self.limits.check_buffer("the table of window positions", words.nbytes)
        self.tables[name], self.sizes[name] = words, words.nbytes
        return name

    def add_scratch(self, name: str, nbytes: int) -> str:
        """Make sure that the scratch buffer `name` holds `nbytes`, and return `name`."""
        self.limits.check_buffer(f"the buffer of {name}", nbytes)
        self.scratch.add(name)
        self.sizes[name] = max(self.sizes.get(name, 0), nbytes)
        return name

    def launch(self, stage: Stage, span: Span, invocations: int, **writes: tuple[str, int]) -> None:
        """Add a launch. Each of `writes` is a slot's buffer, and the first byte written there."""
        page = self.limits.page_bytes
        pages = [
            (slot, buffer, offset)
            for slot, buffer in stage.reads.items()
            for offset in range(0, self.sizes[buffer], page)
        ]
        pages += [(slot, buffer, start - start % page) for slot, (buffer, start) in writes.items()]
        if len(pages) > self.limits.bindings:
            raise LimitError(
                f"the arrays need {len(pages)} bindings of {page:,} bytes, but the adapter allows "
                f"{self.limits.bindings} (max-storage-buffers-per-shader-stage); "
                "pass a smaller batch or tile"
            )
        constants = (*stage.constants.items(), ("PAGE_WORDS", page // WORD))
        shader = Shader(stage.files, constants, tuple(slot for slot, _, _ in pages))
        bindings = tuple(
            Binding(buffer, offset, min(buffer_size(self.sizes[buffer]) - offset, page))
            for _, buffer, offset in pages
        )
        parameters = np.array([*span, *stage.geometry], np.uint32)
        self.launches.append(
            Launch(shader, parameters, bindings, -(-invocations // WORKGROUP_SIZE))
        )


def spans(cells: int, most: int) -> Iterator[Span]:
    """Cut `cells` into spans of `most`."""
    return (Span(first, min(most, cells - first)) for first in range(0, cells, most))
