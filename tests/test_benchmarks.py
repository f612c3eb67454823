"""The benchmark harness runs, and refuses a wrong result. No test here depends on a time."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

# The harness is not installed. It goes last, so that an installed conv_ops is the one tested.
sys.path.append(str(Path(__file__).parents[1]))

from benchmarks import __main__ as command
from benchmarks import calls, families, machine, runner, sweep, timing
from benchmarks.case import Case, Contender, Contest, Family
from benchmarks.floor import floor, touched
from benchmarks.interfaces import INTERFACES, case
from benchmarks.measure import QUICK, WrongResultError, check, measure
from benchmarks.problem import problem
from benchmarks.results import FamilyResult, Result


@pytest.fixture
def run_main(monkeypatch, tmp_path):
    """Run the command with no pauses, and without changing this process's thread counts."""
    monkeypatch.setattr(timing, "pause", lambda: None)
    monkeypatch.setattr(machine, "use_threads", lambda count: None)
    return lambda *arguments: command.main([*arguments, "--quick", "--output", str(tmp_path)])


def spoiled(contest, spoil):
    return replace(contest, ours=Contender("conv_ops", lambda: spoil(contest.ours.run())))


def with_last_value(value):
    def spoil(result):
        result.flat[-1] = value(result.flat[-1])
        return result

    return spoil


def test_a_run_writes_the_table_the_times_and_the_chart(run_main, tmp_path):
    assert run_main("--only", "^tiny input: max_pool 1x3x8x8") == 0
    (family,) = json.loads((tmp_path / "benchmarks.json").read_text())["families"]
    (result,) = family["results"]
    assert result["peers"].keys() == {"NumPy", "torch", "onnxruntime"}
    assert result["speedup"] == min(result["peers"].values()) / result["ours"]
    assert result["label"] in (tmp_path / "benchmarks.md").read_text("utf-8")
    assert (tmp_path / "benchmarks.png").read_bytes().startswith(b"\x89PNG")


def test_a_wrong_result_fails_the_run_and_gets_no_time(run_main, monkeypatch, tmp_path):
    monkeypatch.setattr(calls.co, "max_pool", calls.co.min_pool)
    assert run_main("--only", "^tiny input: (max_pool|im2col) 1x3x8x8") == 1
    (family,) = json.loads((tmp_path / "benchmarks.json").read_text())["families"]
    assert [result["label"] for result in family["results"]] == ["im2col 1x3x8x8 k2 s2"]
    assert "wrong result" in family["failures"]["max_pool 1x3x8x8 k2 s2"]
    assert not family["is_met"]


def test_a_pattern_that_matches_nothing_lists_the_families(run_main):
    with pytest.raises(SystemExit, match=r"matches nothing.*large windows"):
        run_main("--only", "no such family")


@pytest.mark.parametrize(
    ("operation", "spoil"),
    [
        ("max_pool", with_last_value(lambda value: np.nextafter(value, np.float32(2)))),
        ("avg_pool", with_last_value(lambda value: value + 1e-3)),
        ("avg_pool", with_last_value(lambda value: np.nan)),
        ("im2col", lambda result: result.swapaxes(2, 3)),
        ("col2im", lambda result: result[..., 1:]),
    ],
)
def test_a_slightly_wrong_result_is_refused(operation, spoil):
    contest = case(problem(operation, (2, 3, 9, 11), 3, 2, 1)).build()
    check(contest)
    with pytest.raises(WrongResultError):
        measure(Case("spoiled", lambda: spoiled(contest, spoil)), QUICK)


def test_a_case_with_no_peer_is_still_checked():
    contest = case(problem("adaptive_max_pool", (1, 2, 9, 11), 5, data="uint8")).build()
    assert not contest.peers
    check(contest)
    with pytest.raises(WrongResultError, match="expected"):
        check(spoiled(contest, np.invert))
    with pytest.raises(WrongResultError, match="no peer"):
        check(Contest(contest.ours, peers=[]))


@pytest.mark.parametrize("interface", INTERFACES)
def test_every_interface_agrees_with_its_peers(interface):
    name = "col2im" if interface == "Chainer" else "max_pool"
    contest = case(problem(name, (2, 3, 9, 11), 3, 2, 1), interface).build()
    assert contest.peers
    check(contest)


@pytest.mark.parametrize("operation", sorted(set(sweep.OPERATIONS)))
def test_random_problems_agree_with_their_peers(operation):
    rng = np.random.default_rng(list(operation.encode()))
    for _ in range(8):
        check(case(sweep.random_problem(operation, rng, cells=1500)).build())


def test_the_seed_alone_decides_the_cases():
    def labels(seed, only=None):
        chosen = runner.select(families.every_family() + sweep.sweep(30, seed), seed, only)
        return [each.label for _, cases in chosen for each in cases]

    assert labels(1) == labels(1) != labels(2)
    assert set() < set(labels(1, "channels-last")) < set(labels(1))


def test_a_long_family_is_thinned_from_first_to_last_and_says_so(monkeypatch):
    monkeypatch.setattr(runner, "measure", lambda each, effort: Result(each.label, 1.0, {}))
    family = Family("long", lambda rng: [Case(str(index), None) for index in range(9)])
    (outcome,) = runner.run(runner.select([family], seed=0), QUICK, most=3)
    assert [result.label for result in outcome.results] == ["0", "4", "8"]
    assert outcome.left_out == 6


def test_an_unavailable_family_is_skipped_with_its_reason():
    family = Family("gpu", lambda rng: 1 / 0, why_unavailable=lambda: "no device")
    (outcome,) = runner.run(runner.select([family], seed=0), QUICK)
    assert (outcome.skipped, outcome.is_met) == ("no device", False)


@pytest.mark.parametrize("size", [1, 63, 64, 200, 1001])
def test_the_floor_reads_and_writes_every_byte(size, monkeypatch):
    monkeypatch.setattr(machine, "threads", lambda: 3)
    source = np.zeros(size + 5, np.uint8)[5:]
    for contender in floor([source], [source, np.empty(777)]):
        seen, outputs = contender.run()
        assert not seen
        assert [np.count_nonzero(output == 1) for output in outputs] == [size, 777 * 8]
        for position in range(size):
            source[position] = 1
            assert contender.run()[0]
            source[position] = 0


def test_the_floor_skips_only_whole_cache_lines():
    def share(**options):
        strided = problem("max_pool", (1, 16, 64, 64), 2, 4, **options)
        (image,) = calls.inputs(strided)
        return touched(strided, image).size / image.size

    assert share() == 1 / 2
    assert share(channels_last=True) == 1 / 4


@pytest.mark.parametrize(
    ("peer", "least", "is_miss"),
    [(2.1, 0.1, False), (1.1, 0.8, False), (1.9, 0.7, True), (0.8, 1.0, True)],
)
def test_a_case_must_double_its_peer_or_near_the_floor(peer, least, is_miss):
    result = Result("case", 1.0, {"fast": peer, "slow": 9.0}, least)
    assert result.is_miss == is_miss
    assert FamilyResult("family", None, [result]).is_met != is_miss


def test_a_family_goal_is_a_geometric_mean_with_no_loss():
    def family(goal, *speedups):
        return FamilyResult("", goal, [Result("", 1.0, {"peer": each}) for each in speedups])

    assert family(2.9, 1, 9).is_met
    assert not family(3.1, 1, 9).is_met
    assert not family(2, 0.8, 100).is_met
