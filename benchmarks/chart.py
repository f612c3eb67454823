"""The chart: each family's speedup, with its cases, its goal and what the floor allows."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from .report import ratio
from .results import FamilyResult

_MET, _MISSED = "#5b9bd5", "#f0a35e"


def save(families: Sequence[FamilyResult], subtitle: str, path: Path) -> None:
    families = [family for family in families if family.mean]
    figure = Figure(figsize=(10, 1.7 + 0.3 * len(families)), layout="constrained")
    axes = figure.subplots()
    for row, family in enumerate(families):
        colour, label = (
            (_MET, "mean, goal met") if family.is_met else (_MISSED, "mean, goal missed")
        )
        axes.barh(row, (family.mean or 1) - 1, 0.7, left=1, color=colour, label=label)
        rows = [row] * len(family.speedups)
        axes.plot(family.speedups, rows, ".", color="#333333", markersize=4, label="one case")
        if family.goal:
            axes.plot(family.goal, row, "|", color="#c00000", markersize=15, mew=2, label="goal")
        if family.floor_allows:
            axes.plot(
                family.floor_allows, row, "d", color="#2e7d32", mfc="none", label="memory floor"
            )
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.use_sticky_edges = False
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 2000 else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("Speed relative to the fastest peer (right of 1x, conv_ops is faster)")
    axes.set_yticks(range(len(families)), [family.name for family in families])
    axes.set_ylim(len(families) - 0.4, -0.6)
    means = axes.secondary_yaxis("right")
    means.set_yticks(range(len(families)), [ratio(family.mean) for family in families])
    axes.grid(axis="x", alpha=0.3)
    axes.set_axisbelow(True)
    axes.set_title(subtitle, fontsize=10)
    handles, labels = axes.get_legend_handles_labels()
    legend = dict(sorted(zip(labels, handles, strict=True), key=lambda pair: pair[0]))
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=130)
