"""The examples do what they say, run as a user runs them."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_resnet_recognises_the_cat():
    assert "cat" in output_of("resnet18.py").splitlines()[0]


def test_resnet_matches_torch():
    report = output_of("resnet18_against_torch.py")
    assert float(re.search(r"logits: (\S+)", report)[1]) < 1e-3


def test_the_cnn_learns_the_digits():
    assert float(re.search(r"([\d.]+)%", output_of("digits_cnn.py"))[1]) > 97


def test_the_tiled_filter_needs_no_more_memory_for_ten_times_the_area(tmp_path):
    report = output_of("tiled_filter.py", tmp_path / "vessels.png")
    small, large = map(int, re.findall(r"(\d+) MB", report))
    assert large - small < 20  # The larger photograph is 60 MB, and its result 20 MB.
    picture = np.asarray(Image.open(tmp_path / "vessels.png"))
    assert 0.01 < np.mean(picture[:, picture.shape[1] // 2 :] > 100) < 0.3
