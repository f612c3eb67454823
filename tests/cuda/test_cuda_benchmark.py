"""The GPU benchmark's own logic, on the stand-in and torch's CPU kernels. No time is judged."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[2]))

from benchmarks import cuda as benchmark


@pytest.fixture(autouse=True)
def one_short_round(monkeypatch):
    monkeypatch.setattr(benchmark, "_ROUNDS", 1)
    monkeypatch.setattr(benchmark, "_TURN_SECONDS", 0)


def small_problems():
    kinds = {
        (task.operation, task.channels_last, task.rank, *task.options): task
        for task in benchmark.problems(0)
        if task.dtype == "float32"
    }
    return [replace(task, batch=1, channels=2, size=(14,) * task.rank) for task in kinds.values()]


def test_every_kind_of_case_agrees_with_torch_and_is_reported(emulated):
    rows = [benchmark.measure(task, emulated, "cpu", with_cudnn=False) for task in small_problems()]
    assert {benchmark.table_line(row).count("|") for row in rows} == {9}
    assert benchmark.summary(rows).startswith("Over torch")


def test_a_disagreement_stops_the_run(emulated, monkeypatch):
    task = next(task for task in small_problems() if task.operation == "max_pool")
    monkeypatch.setattr(benchmark.co, "max_pool", benchmark.co.min_pool)
    with pytest.raises(AssertionError, match="disagree"):
        benchmark.measure(task, emulated, "cpu", with_cudnn=False)


def test_the_summary_takes_geometric_means_and_only_large_copies():
    rows = [
        benchmark.Row("large", 2**30, {"conv_ops": 2, "torch": 16, "copy": 1}),
        benchmark.Row("small", 2**10, {"conv_ops": 2, "torch": 4, "copy": 0.01}),
    ]
    assert "4.00x" in benchmark.summary(rows) and "least 50%" in benchmark.summary(rows)
