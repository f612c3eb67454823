"""What a benchmark is made of: families of cases, each a contest between contenders."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Contender:
    """One way to do a job. Give several the same name, and that library's fastest way counts.

    `run` is what is timed, so it allocates its result and waits for any device. `to_numpy` is not
    timed: it turns that result into an array or a tuple of them, in the order that conv_ops gives.
    """

    name: str
    run: Callable[[], Any]
    to_numpy: Callable[[Any], Any] = lambda result: result
    slack: float = 0  # An absolute difference to allow, for a peer that rounds another way.


@dataclass(frozen=True)
class Contest:
    """conv_ops, its peers and the floor, on the same data.

    The result of `ours` must equal that of every peer and of `expected`, which is not timed; one
    of them is needed. `tolerance` is a share of the largest value; None goes by the dtype.
    """

    ours: Contender
    peers: Sequence[Contender]
    floor: Sequence[Contender] = ()
    expected: Callable[[], Any] | None = None
    tolerance: float | None = None


@dataclass(frozen=True)
class Case:
    """A row of the table. Its data exists only from `build` until the row is measured."""

    label: str
    build: Callable[[], Contest]


@dataclass(frozen=True)
class Family:
    """Cases that share a goal: the geometric mean of the fastest peer's time over ours.

    With no `goal`, each case must reach twice the fastest peer or come within 1.3x of the floor.
    `cases` yields the fixed shapes, then fresh ones drawn from the generator that it is given.
    `why_unavailable` returns a reason when the family cannot run here, such as a missing GPU.
    """

    name: str
    cases: Callable[[np.random.Generator], Iterable[Case]]
    goal: float | None = None
    why_unavailable: Callable[[], str | None] = lambda: None
