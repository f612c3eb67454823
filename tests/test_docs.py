"""Every example in the README, the docs and the public docstrings runs."""

import doctest
import re
import textwrap
from pathlib import Path

import pytest

import conv_ops as co
from conv_ops import testing

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^( *)(`{3,})([^\n`]*)\n(.*?)^\1\2 *$", re.MULTILINE | re.DOTALL)


def python_blocks(page):
    """Yield each block's code, compiled with the page's line numbers, and if it needs a GPU."""
    text = page.read_text(encoding="utf-8")
    for fence in FENCE.finditer(text):
        labels = re.findall(r"\w+", fence[3])
        if labels[:1] in (["python"], ["py"]):
            source = "\n" * text.count("\n", 0, fence.start(4)) + textwrap.dedent(fence[4])
            yield compile(source, page, "exec"), "gpu" in labels


def run(page, with_gpu):
    namespace = {"__name__": "__main__"}
    for code, needs_gpu in python_blocks(page):
        if with_gpu or not needs_gpu:
            exec(code, namespace)


def pages(needs_gpu):
    chosen = [page for page in PAGES if any(gpu == needs_gpu for _, gpu in python_blocks(page))]
    return [pytest.param(page, id=page.relative_to(ROOT).as_posix()) for page in chosen]


@pytest.mark.parametrize("page", pages(needs_gpu=False))
def test_page(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    run(page, with_gpu=False)


@pytest.mark.gpu
@pytest.mark.parametrize("page", pages(needs_gpu=True))
def test_page_with_its_gpu_blocks(page, monkeypatch):
    reasons = {record.name: record.reason for record in co.backends()}
    if reason := reasons.get("cuda", "the cuda plugin is not installed"):
        pytest.skip(reason)
    monkeypatch.chdir(ROOT)
    run(page, with_gpu=True)


def test_blocks_share_a_namespace_and_fail_at_their_own_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nn = 1\n```\n```sh\nexit\n```\n```{.python .gpu}\nn = 2\n```\n"
        "- item\n\n    ```python\n    assert n == 1\n    ```\n"
    )
    run(page, with_gpu=False)
    with pytest.raises(AssertionError) as failure:
        run(page, with_gpu=True)
    assert failure.traceback[-1].lineno + 1 == 13


@pytest.mark.parametrize("module", [co, testing])
def test_docstring_examples(module):
    runner, finder = doctest.DocTestRunner(), doctest.DocTestFinder()
    namespace = {name: getattr(module, name) for name in module.__all__}
    for name, value in {module.__name__: module, **namespace}.items():
        for example in finder.find(value, name, globs=dict(namespace)):
            runner.run(example)
    assert runner.tries > runner.failures == 0
