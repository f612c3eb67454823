"""Which backend runs a call, and that the call cache never confuses two calls."""

import asyncio
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count, permutations

import numpy as np
import pytest

import conv_ops as co
from conv_ops._plugins import registry
from conv_ops._replay import fingerprint

X = np.float32([1, 4, 2, 3])
NUMBERS = count()


class Marker(co.Backend):
    """Fills float32 max pools with its own mark."""

    priority = -1

    def __init__(self, reason=None):
        self.mark = 100 + next(NUMBERS)
        self.name, self.reason = f"marker{self.mark}", reason
        self.operations = {"max_pool": ()}

    def unavailable(self):
        return self.reason

    def declines(self, request):
        return None if request.dtype == np.float32 else "it takes float32 only"

    def prepare(self, request):
        return lambda x, out: out.fill(self.mark)


@pytest.fixture
def install(monkeypatch):
    def install(**options):
        marker = Marker(**options)
        monkeypatch.setitem(registry.installed(), marker.name, marker)
        return marker

    return install


def mark(**options):
    return co.max_pool(X, 2, **options)[0]


def run_python(code, folder="", **environment):
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path, **environment}
    command = [sys.executable, "-c", "import conv_ops as co\n" + textwrap.dedent(code)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_backends_are_listed_best_first():
    records = {record.name: record for record in co.backends()}
    assert records["cpu"][1:] == ("cpu", 10, True, None)
    assert records["reference"][1:] == ("cpu", 0, True, None)
    priorities = [record.priority for record in records.values()]
    assert priorities == sorted(priorities, reverse=True)


def test_the_argument_beats_the_context_and_contexts_nest(install):
    outer, inner = install(), install()
    for _ in range(2):  # The second round is answered from the call cache.
        with co.use_backend(outer.name):
            assert (mark(), mark(backend=inner.name)) == (outer.mark, inner.mark)
            with co.use_backend(inner.name):
                assert mark() == inner.mark
            with co.use_backend(None):
                assert mark() == 4
            assert mark() == outer.mark
        assert mark() == 4


def test_the_context_ends_with_an_exception(install):
    with pytest.raises(ZeroDivisionError), co.use_backend(install().name):
        raise ZeroDivisionError
    assert mark() == 4


def test_the_context_is_local_to_a_thread(install):
    markers, together = [install(), install()], threading.Barrier(2)

    def work(marker):
        with co.use_backend(marker.name):
            together.wait(60)
            found = mark()
            together.wait(60)
        return found

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, markers)) == [marker.mark for marker in markers]


def test_the_context_is_local_to_a_task(install):
    markers = [install(), install()]

    async def work(marker):
        with co.use_backend(marker.name):
            await asyncio.sleep(0)
            return mark()

    async def both():
        return await asyncio.gather(*map(work, markers))

    assert asyncio.run(both()) == [marker.mark for marker in markers]


def test_a_named_backend_that_cannot_run_raises_with_the_reason(install):
    name, absent = install().name, install(reason="no such device")
    for call, reason in [
        (lambda: co.avg_pool(X, 2, backend=name), "does not implement avg_pool"),
        (lambda: mark(return_indices=True, backend=name), "does not support indices"),
        (lambda: co.max_pool([1, 2], 2, backend=name), "float32 only"),
    ]:
        with pytest.raises(co.UnsupportedError, match=reason):
            call()
    with pytest.raises(co.BackendError, match="no such device"):
        mark(backend=absent.name)
    with pytest.raises(co.BackendError, match="no such device"), co.use_backend(absent.name):
        pass
    assert (absent.name, "cpu", -1, False, "no such device") in co.backends()


PLUGINS = {
    "cannot_import": "import a_module_that_is_missing",
    "exits": "raise SystemExit(3)",
    "has_no_hook": "",
    "hook_raises": "@co.hookimpl\ndef conv_ops_backends(): return 1 / 0",
    "returns_junk": "@co.hookimpl\ndef conv_ops_backends(): return ['junk']",
    "takes_a_name": """
        class Impostor(co.Backend):
            name, priority = "cpu", 99
        @co.hookimpl
        def conv_ops_backends(): return [Impostor()]
    """,
    "works": """
        class Sevens(co.Backend):
            name, priority, operations = "sevens", 99, {"max_pool": ()}
            def declines(self, request): return None if request.dtype == "f8" else "not float64"
            def prepare(self, request): return lambda x, out: out.fill(7)
        class Absent(Sevens):
            name, priority = "absent", 100
            def unavailable(self): raise OSError("no driver")
        @co.hookimpl
        def conv_ops_backends(): return [Sevens(), Absent()]
    """,
}


@pytest.fixture
def plugins(tmp_path):
    """A folder that holds a distribution with each of `PLUGINS` as an entry point."""
    for name, source in PLUGINS.items():
        (tmp_path / f"{name}.py").write_text("import conv_ops as co\n" + textwrap.dedent(source))
    info = tmp_path / "samples-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: samples\nVersion: 1\n")
    lines = ["[conv_ops]", *(f"{name} = {name}" for name in PLUGINS)]
    (info / "entry_points.txt").write_text("\n".join(lines))
    return tmp_path


def test_the_best_able_backend_runs_and_a_broken_plugin_costs_one_warning(plugins):
    code = """
        import warnings
        with warnings.catch_warnings(record=True, action="always") as caught:
            for _ in range(2):
                assert co.max_pool([1.0, 2.0], 2) == 7
                assert co.max_pool([1, 2], 2) == co.sum_pool([1.0, 1.0], 2) == 2
            reasons = {record.name: record.reason for record in co.backends()}
        assert "a_module_that_is_missing" in reasons["cannot_import"]
        assert "no driver" in reasons["absent"]
        print(*sorted(str(warning.message).split("'")[1] for warning in caught))
    """
    assert run_python(code, plugins).split() == sorted(PLUGINS.keys() - {"works"})


def test_the_environment_names_the_default_backend(plugins):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        print(co.max_pool([1.0, 2.0], 2), co.max_pool([1.0, 2.0], 2, backend="sevens"))
        print(ThreadPoolExecutor().submit(co.max_pool, [1.0, 2.0], 2).result())
    """
    assert run_python(code, plugins, CONV_OPS_BACKEND="reference").split() == [
        "[2.]",
        "[7.]",
        "[2.]",
    ]


def test_a_misspelt_environment_backend_is_an_error():
    code = """
        try:
            co.max_pool([1, 2], 2)
        except co.BackendError as error:
            print(error)
    """
    assert "'cup' is not installed" in run_python(code, CONV_OPS_BACKEND="cup")


def test_equal_values_of_different_types_have_different_keys():
    values = [
        2,
        2.0,
        "2",
        (2,),
        ((2,),),
        (2, 2),
        np.int64(2),
        np.float32(2),
        1,
        True,
        1.0,
        0,
        False,
    ]
    values += [0.0, -0.0, None, (), "", ("a", "b"), ("ab", ""), float, np.float32, np.dtype("f4")]
    values += [(np.int64(2),), ((2,), 2), (2, (2,)), np.dtype("i8"), int]
    keys = [fingerprint(value) for value in values]
    assert None not in keys
    assert len(set(keys)) == len(values)


def test_a_cached_call_does_not_excuse_a_bad_one(backend):
    for name, good, bad in [
        ("kernel", 2, 2.0),
        ("kernel", 1, True),
        ("kernel", (2,), (2.0,)),
        ("kernel", np.int64(2), np.float64(2)),
        ("padding", 0, False),
        ("return_indices", True, 1),
        ("channels_last", False, 0),
    ]:
        for x in (X, X, X.tolist()):
            co.max_pool(x, **{"kernel": 2, name: good}, backend=backend)
            with pytest.raises(TypeError, match=name):
                co.max_pool(x, **{"kernel": 2, name: bad}, backend=backend)


def test_the_cache_tells_pad_values_apart(backend):
    for value in [0, 0.0, -0.0, 0, np.float32(-0.0), 1, 2**64, 2**65, np.nan, -np.nan] * 2:
        padded = co.im2col(X, 1, padding=1, pad_value=value, backend=backend)
        assert padded[0, 0].tobytes() == np.float32(value).tobytes()


def test_the_cache_tells_arrays_of_one_shape_apart(backend):
    forms = [X, X.astype(">f4"), X.astype("i4"), X.astype("u4"), np.repeat(X, 2)[::2]]
    for pair in permutations(forms, 2):
        for x in pair:
            result = co.max_pool(x, 2, backend=backend)
            assert (result.tolist(), result.dtype) == ([4, 3], x.dtype.newbyteorder("="))
    for unit in ("M8[s]", "M8[D]", "S8", "U2"):
        assert co.im2col(np.zeros(4, unit), 2, backend=backend).dtype == unit
    assert co.max_pool(np.ma.masked_equal(X, 4), 2, backend=backend).tolist() == [1, 3]


def test_the_cache_sees_arguments_change_in_place(backend):
    for kernel in ([2], np.array([2])):
        assert co.max_pool(X, kernel, backend=backend).tolist() == [4, 3]
        kernel[0] = 4
        assert co.max_pool(X, kernel, backend=backend).tolist() == [4]


def test_each_cached_call_returns_its_own_arrays(backend):
    results = [co.max_pool(X * n, 2, return_indices=True, backend=backend) for n in (1, -1, 2)]
    assert [values.tolist() for values, _ in results] == [[4, 3], [-1, -2], [8, 6]]
    assert [indices.tolist() for _, indices in results] == [[1, 3], [0, 2], [1, 3]]


def test_threads_share_the_caches_as_they_fill_and_empty(backend):
    def right(size):
        x = np.arange(size, dtype=np.float32)
        return all(co.max_pool(x, size, backend=backend) == size - 1 for _ in range(2))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(right, range(1, 1200)))
