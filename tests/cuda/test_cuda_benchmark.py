"""The GPU benchmark's own logic, on the stand-in and torch's CPU kernels. No time is judged."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import conv_ops as co

sys.path.append(str(Path(__file__).parents[2]))

from benchmarks.cuda import measure, problems, report


@pytest.fixture
def device(emulated, monkeypatch):
    monkeypatch.setattr(measure, "_ROUNDS", 1)
    monkeypatch.setattr(measure, "_TURN_SECONDS", 0)
    return measure.Device(
        emulated, "cpu", lambda x: emulated.asarray(x.numpy()), lambda x: torch.from_numpy(x.get())
    )


def small_problems():
    kinds = {
        (task.operation, task.channels_last, task.rank, *task.options): task
        for task in problems.standard(0)
        if task.dtype == "float32"
    }
    return [replace(task, batch=1, channels=2, size=(14,) * task.rank) for task in kinds.values()]


def test_every_kind_of_case_agrees_with_torch_and_is_reported(device):
    rows = [measure.measure(task, device, with_cudnn=False) for task in small_problems()]
    assert all("torch" in row.seconds for row in rows)
    lines = [*report.HEADER.splitlines(), *map(report.table_line, rows)]
    assert {line.count("|") for line in lines} == {10}


def test_a_drawn_case_needs_no_peer(device, monkeypatch):
    monkeypatch.setattr(problems, "_SWEEP_CELLS", (2000, 3000))
    rows = [measure.measure(task, device, with_peers=False) for task in problems.drawn(3, 0)]
    assert "| All | 3 |  |  |  |" in report.summary(rows)


def test_a_disagreement_stops_the_run(device, monkeypatch):
    task = next(task for task in small_problems() if task.operation == "max_pool")
    monkeypatch.setattr(co, "max_pool", co.min_pool)
    with pytest.raises(AssertionError, match="disagree"):
        measure.measure(task, device, with_cudnn=False)


def test_a_peer_that_is_wrong_is_named(device, monkeypatch):
    task = next(task for task in small_problems() if task.operation == "max_pool")
    monkeypatch.setattr(measure.cudnn, "pooling", lambda _, x, __: lambda: co.min_pool(x, 2))
    task = replace(task, kernel=(2, 2), padding=(0, 0))
    assert "(cuDNN is wrong)" in report.table_line(measure.measure(task, device))


def test_the_summary_takes_geometric_means_and_only_large_copies():
    task = small_problems()[0]
    rows = [
        report.Row(task, 2**30, {"tensor": 2, "torch": 16, "copy": 1}),
        report.Row(task, 2**10, {"tensor": 2, "torch": 4, "copy": 0.01}),
    ]
    assert report.summary(rows).endswith("| All | 2 | 4.00x (2.00x) |  | 50% (50%) |")
