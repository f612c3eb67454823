"""The tables of a run, as Markdown."""

from collections.abc import Collection, Sequence
from statistics import geometric_mean
from typing import NamedTuple

from ..problem import Problem

_NAMES = ("CuPy", "tensor", "torch", "cuDNN", "copy")
# Several times any GPU's cache, so that memory sets the pace.
_LARGE_BYTES = 192 << 20

HEADER = (
    "| Case | MiB | On CuPy, us | On tensors | torch | cuDNN | Copy | Over torch | Of copy |\n"
    + "|---" * 9
    + "|"
)


class Row(NamedTuple):
    """One problem's bytes read and written, and each contender's seconds per call."""

    task: Problem
    traffic: int
    seconds: dict[str, float]
    #: The peers whose values differ from both conv_ops's and those of torch on the CPU.
    wrong: Collection[str] = ()

    def over(self, name: str) -> float:
        """How many times as fast as `name` conv_ops is, on tensors."""
        return self.seconds[name] / self.seconds["tensor"]


def table_line(row: Row) -> str:
    """Return a row of the table of cases."""
    times = [f"{row.seconds[name] * 1e6:.1f}" if name in row.seconds else "" for name in _NAMES]
    over_torch = f"{row.over('torch'):.2f}x" if "torch" in row.seconds else ""
    ratios = over_torch, f"{row.over('copy'):.0%}"
    label = row.task.label + "".join(f" ({name} is wrong)" for name in row.wrong)
    return _line(label, f"{row.traffic / 2**20:.0f}", *times, *ratios)


def summary(rows: Sequence[Row]) -> str:
    """Return each function's geometric means, with the worst case in brackets."""
    functions = dict.fromkeys(row.task.operation for row in rows)
    groups = {name: [row for row in rows if row.task.operation == name] for name in functions}
    lines = [_line("Function", "Cases", "Over torch", "Over cuDNN", "Of copy, large inputs")]
    lines.append("|---" * 5 + "|")
    for name, group in {**groups, "All": rows}.items():
        large = [row for row in group if row.traffic >= _LARGE_BYTES]
        over = (_mean(group, peer, "{:.2f}x") for peer in ("torch", "cuDNN"))
        lines.append(_line(name, str(len(group)), *over, _mean(large, "copy", "{:.0%}")))
    return "\n".join(lines)


def _mean(rows: Sequence[Row], name: str, form: str) -> str:
    ratios = [row.over(name) for row in rows if name in row.seconds]
    return f"{form} ({form})".format(geometric_mean(ratios), min(ratios)) if ratios else ""


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
