"""WGSL source: the files in `shaders/`, behind generated constants and buffer accessors."""

from collections.abc import Iterator
from enum import IntFlag, auto
from importlib.resources import files
from typing import NamedTuple

WORKGROUP_SIZE = 128
#: The most taps or partial states that one invocation merges.
FAN = 128

READ_SLOTS = ("table", "values", "weights", "indices", "image", "norms", "partials")
WRITE_SLOTS = ("result", "winners", "states", "tally")


class Option(IntFlag):
    """Switches that reducers read at run time, so that they share a pipeline."""

    OMIT_NAN = auto()
    SMALLEST = auto()
    ABSOLUTE = auto()
    EMPTY_IS_ZERO = auto()
    AVERAGE = auto()
    COUNT_TAPS = auto()
    DISCOUNT_NANS = auto()


class Shader(NamedTuple):
    """All that a pipeline depends on. Sizes and geometry are not among it."""

    files: tuple[str, ...]
    constants: tuple[tuple[str, int], ...]
    #: The slot of each storage binding. A buffer too large for one binding has one for each page.
    slots: tuple[str, ...]

    def source(self) -> str:
        """Return the whole WGSL module."""
        constants = {
            "WORKGROUP_SIZE": WORKGROUP_SIZE,
            "FAN": FAN,
            **{name: option.value for name, option in Option.__members__.items()},
            **{f"HAS_{slot.upper()}": slot in self.slots for slot in READ_SLOTS + WRITE_SLOTS},
            **dict(self.constants),
        }
        lines = [f"const {name} = {_literal(value)};" for name, value in constants.items()]
        for slot in READ_SLOTS + WRITE_SLOTS:
            bindings = [number for number, name in enumerate(self.slots, 1) if name == slot]
            lines += (_reader if slot in READ_SLOTS else _writer)(slot, bindings)
        folder = files(__package__) / "shaders"
        lines += [(folder / f"{name}.wgsl").read_text() for name in ("common", *self.files)]
        return "\n".join(lines)


def _literal(value: int) -> str:
    return str(value).lower() if isinstance(value, bool) else f"{value}u"


def _declaration(binding: int, access: str, item: str) -> str:
    return f"@group(0) @binding({binding}) var<storage, {access}> page{binding}: array<{item}>;"


def _reader(slot: str, bindings: list[int]) -> Iterator[str]:
    """Define `load_<slot>`, which reads any word of the buffer."""
    for binding in bindings:
        yield _declaration(binding, "read", "u32")
    yield f"fn load_{slot}(word: u32) -> u32 {{"
    for page, binding in reversed(list(enumerate(bindings))[1:]):
        yield f"if word >= {page}u * PAGE_WORDS {{ return page{binding}[word % PAGE_WORDS]; }}"
    yield f"return page{bindings[0]}[word]; }}" if bindings else "return 0u; }"


def _writer(slot: str, bindings: list[int]) -> Iterator[str]:
    """Define `store_<slot>` or `raise_tally`, which write to the one page that a launch binds."""
    verb, item, statement = "store", "u32", "page{}[word % PAGE_WORDS] = value;"
    if slot == "tally":
        verb, item, statement = "raise", "atomic<u32>", "atomicMax(&page{}[word], value);"
    for binding in bindings:
        yield _declaration(binding, "read_write", item)
    yield f"fn {verb}_{slot}(word: u32, value: u32) {{"
    yield from map(statement.format, bindings)
    yield "}"
