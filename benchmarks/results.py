"""Measured times, and how they stand against the goals."""

from dataclasses import dataclass, field
from statistics import geometric_mean

LEAST_SPEEDUP = 0.9
PEER_GOAL = 2.0
FLOOR_GOAL = 1.3


@dataclass(frozen=True)
class Result:
    """Seconds per call for one case.

    `probed` names the peers too slow to be timed in full. `disturbed` is whether other processes
    were busy meanwhile, which can make a threaded call many times slower.
    """

    label: str
    ours: float
    peers: dict[str, float]
    floor: float | None = None
    probed: list[str] = field(default_factory=list)
    disturbed: bool = False

    @property
    def fastest_peer(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def speedup(self) -> float | None:
        """The fastest peer's time over ours."""
        return min(self.peers.values()) / self.ours if self.peers else None

    @property
    def over_floor(self) -> float | None:
        """Our time over the floor's."""
        return self.ours / self.floor if self.floor else None

    @property
    def gap(self) -> float:
        """How many times faster the case must get to meet the nearer goal and lose to no peer."""
        goals = [PEER_GOAL / self.speedup] if self.speedup else []
        goals += [self.over_floor / FLOOR_GOAL] if self.over_floor else []
        return max(min(goals, default=0), LEAST_SPEEDUP / self.speedup if self.speedup else 0)

    @property
    def is_miss(self) -> bool:
        return self.gap > 1


@dataclass(frozen=True)
class FamilyResult:
    """A family's results. `failures` maps a case's label to why it was not timed."""

    name: str
    goal: float | None
    results: list[Result] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    skipped: str | None = None
    left_out: int = 0

    @property
    def speedups(self) -> list[float]:
        return [result.speedup for result in self.results if result.speedup]

    @property
    def mean(self) -> float | None:
        return _mean(self.speedups)

    @property
    def mean_by_peer(self) -> dict[str, float]:
        """The mean speedup over each peer that did every case."""
        return {
            name: geometric_mean(result.peers[name] / result.ours for result in self.results)
            for name in sorted({name for result in self.results for name in result.peers})
            if all(name in result.peers for result in self.results)
        }

    @property
    def worst(self) -> float | None:
        return min(self.speedups, default=None)

    @property
    def over_floor(self) -> float | None:
        return _mean([result.over_floor for result in self.results if result.over_floor])

    @property
    def floor_allows(self) -> float | None:
        """The mean speedup of a kernel that sat on the floor."""
        ratios = [(result.speedup, result.over_floor) for result in self.results]
        return _mean([speedup * over for speedup, over in ratios if speedup and over])

    @property
    def is_met(self) -> bool:
        if self.failures or not self.results:
            return False
        if self.goal is None:
            return not any(result.is_miss for result in self.results)
        return (self.mean or 0) >= self.goal and (self.worst or 0) >= LEAST_SPEEDUP


def _mean(ratios: list[float]) -> float | None:
    return geometric_mean(ratios) if ratios else None
