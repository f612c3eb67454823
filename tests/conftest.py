"""Fixtures and rules for the whole suite."""

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU; the only kind of test that may skip")
    config.addinivalue_line("markers", "large: needs minutes or gigabytes; see `make test-large`")
    config.addinivalue_line("markers", "resources: measures time or memory; no sanitizer runs it")


@pytest.fixture(params=["cpu", "reference"])
def backend(request):
    """The name of each built-in backend in turn."""
    return request.param


@pytest.fixture
def cupy():
    """CuPy, for a test marked gpu; it skips unless the CUDA backend can run."""
    import conv_ops

    reasons = {one.name: one.reason for one in conv_ops.backends()}
    if reason := reasons.get("cuda", "the CUDA plugin is not installed"):
        pytest.skip(reason)
    import cupy

    return cupy


def _fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"only a test marked gpu may skip, but: {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("gpu") else _fail_if_skipped(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
