"""Choose cases, and measure them with a progress bar."""

import re
import zlib
from collections.abc import Iterable, Sequence

import numpy as np
from tqdm import tqdm

from . import report
from .case import Case, Family
from .measure import Effort, WrongResultError, measure
from .results import FamilyResult

Selection = Sequence[tuple[Family, list[Case]]]


def select(families: Iterable[Family], seed: int, only: str | None = None) -> Selection:
    """The cases whose family name, or "family: label", matches the regular expression `only`.

    A family's fresh shapes depend on the seed and its name, so that `only` repeats a row.
    """
    chosen = []
    for family in families:
        rng = np.random.default_rng([seed, zlib.crc32(family.name.encode())])
        if only is None or re.search(only, family.name):
            chosen.append((family, [] if family.why_unavailable() else list(family.cases(rng))))
        elif not family.why_unavailable():
            cases = [c for c in family.cases(rng) if re.search(only, f"{family.name}: {c.label}")]
            chosen += [(family, cases)] * bool(cases)
    return chosen


def run(selection: Selection, effort: Effort, most: int | None = None) -> list[FamilyResult]:
    """Measure the cases, or the `most` of each family, evenly spaced.

    A case that is wrong or raises is recorded, and the rest still run.
    """
    outcomes = []
    samples = [_evenly_spaced(cases, most or len(cases)) for _, cases in selection]
    with tqdm(total=sum(map(len, samples)), unit="case", disable=None) as bar:
        for (family, every), cases in zip(selection, samples, strict=True):
            skipped, left_out = family.why_unavailable(), len(every) - len(cases)
            outcome = FamilyResult(family.name, family.goal, skipped=skipped, left_out=left_out)
            outcomes.append(outcome)
            bar.write(family.name)
            for case in cases:
                try:
                    outcome.results.append(measure(case, effort))
                    bar.write(report.line(outcome.results[-1]))
                except Exception as error:
                    kind = (
                        "wrong result" if type(error) is WrongResultError else type(error).__name__
                    )
                    outcome.failures[case.label] = f"{kind}: {' '.join(str(error).split())[:300]}"
                    bar.write(f"   FAILED {case.label}: {outcome.failures[case.label]}")
                bar.update()
    return outcomes


def _evenly_spaced(cases: list[Case], most: int) -> list[Case]:
    places = np.linspace(0, len(cases) - 1, min(most, len(cases)))
    return [cases[round(place)] for place in places]
