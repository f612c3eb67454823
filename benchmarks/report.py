"""Results as Markdown and JSON."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict

from .results import FLOOR_GOAL, LEAST_SPEEDUP, PEER_GOAL, FamilyResult, Result

_LEGEND = f"""\
Speedup is the fastest peer's time over conv_ops's. The floor is the time to read the input once
and fill a new output once. A family's mean is geometric, and no case may fall below
{LEAST_SPEEDUP}x. "Each case" asks every case for {PEER_GOAL:g}x, or a time within {FLOOR_GOAL}x of
the floor; the gap is how much faster a case that has neither must get. A time marked ~ comes from
a short probe, which put that peer far behind the fastest."""


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.{2 if value < 10 else 1}f}x"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table that also reads well in a terminal."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _label(result: Result) -> str:
    return result.label + " DISTURBED" * result.disturbed


def line(result: Result) -> str:
    """One case, for the progress log."""
    peer = f"{ratio(result.speedup)} {result.fastest_peer or 'no peer'}"
    floor = f"{ratio(result.over_floor)} floor"
    return f"{duration(result.ours):>9} {peer:>19} {floor:>13}  {_label(result)}"


def summary(families: Sequence[FamilyResult]) -> str:
    """A row per family, then whatever was skipped or failed."""
    header = ["Family", "Cases", "Speedup", "Worst", "Goal", "Met", "Over floor", "Floor allows"]
    rows = [
        [
            family.name,
            str(len(family.results)),
            *map(ratio, (family.mean, family.worst)),
            f"{family.goal:g}x" if family.goal else "each case",
            "yes" if family.is_met else "no",
            *map(ratio, (family.over_floor, family.floor_allows)),
        ]
        for family in families
        if not family.skipped
    ]
    notes = [f"- Skipped {family.name}: {family.skipped}" for family in families if family.skipped]
    for family in families:
        if family.left_out:
            notes.append(f"- Left out {family.left_out} cases of {family.name}; --all runs them.")
        notes += [f"- FAILED {label}: {reason}" for label, reason in family.failures.items()]
    if disturbed := sum(result.disturbed for family in families for result in family.results):
        notes.append(f"- Other processes were busy during {disturbed} case(s), marked DISTURBED.")
    return "\n\n".join(filter(None, [table(header, rows), "\n".join(notes)]))


def cases(results: Iterable[Result], *, gaps: bool) -> str:
    """A row per case."""
    header = ["Case", "conv_ops", "Speedup", "Floor", "Over floor", *["Gap"] * gaps, "Peers"]
    rows = []
    for result in results:
        peers = ", ".join(
            f"{name} {'~' * (name in result.probed)}{duration(seconds)}"
            for name, seconds in sorted(result.peers.items(), key=lambda item: item[1])
        )
        gap = [ratio(result.gap) if result.is_miss else ""] * gaps
        ours = [duration(result.ours), ratio(result.speedup)]
        floor = [duration(result.floor), ratio(result.over_floor)]
        rows.append([_label(result), *ours, *floor, *gap, peers])
    return table(header, rows)


def by_gap(families: Sequence[FamilyResult]) -> list[Result]:
    """Every case, furthest from its goal first. Those with only the floor to go by come last."""
    results = [result for family in families for result in family.results]
    return sorted(results, key=lambda result: (not result.peers, -result.gap))


def heading(title: str, setting: Mapping[str, str]) -> str:
    return f"# {title}\n\n" + "\n".join(f"- {key}: {value}" for key, value in setting.items())


def markdown(families: Sequence[FamilyResult], setting: Mapping[str, str], *, ranked: bool) -> str:
    """The whole report: cases by family, or `ranked` in one table."""
    parts = [heading("conv_ops benchmarks", setting), _LEGEND, summary(families)]
    if ranked:
        parts += ["## Cases by gap, those with no peer last", cases(by_gap(families), gaps=True)]
    else:
        for family in (family for family in families if family.results):
            parts += [f"## {family.name}", cases(family.results, gaps=family.goal is None)]
            means = [f"{name} {ratio(mean)}" for name, mean in family.mean_by_peer.items()]
            parts += [f"Mean speedup over each peer: {', '.join(means)}."] * (len(means) > 1)
    return "\n\n".join(parts) + "\n"


def as_json(families: Sequence[FamilyResult], setting: Mapping[str, str]) -> str:
    """Every time, in seconds, with the ratios that the tables show."""

    def record(value: object, *derived: str) -> dict[str, object]:
        return asdict(value) | {name: getattr(value, name) for name in derived}  # type: ignore[call-overload]

    records = [
        record(family, "mean", "mean_by_peer", "worst", "is_met")
        | {"results": [record(r, "speedup", "over_floor", "gap") for r in family.results]}
        for family in families
    ]
    return json.dumps({"setting": setting, "families": records}, indent=1) + "\n"
