"""Compile a program with NVRTC.

CuPy's own compiler always passes `-ftz=true`, which would turn subnormal numbers into zeros.
"""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

KERNELS = Path(__file__).parent / "kernels"


class Binary(NamedTuple):
    """Code that the driver can load, and what the compiler said of it."""

    code: bytes
    log: str


def why_no_compiler() -> str | None:
    """Return why NVRTC cannot be loaded, or None."""
    try:
        _call("Version")
    except (ImportError, RuntimeError) as error:
        return f"NVRTC cannot be loaded ({error})"
    return None


def build(source: str, architecture: int, *options: str) -> Binary:
    """Compile `source` for a compute capability such as 90."""
    (known,) = _call("GetSupportedArchs")
    # For a GPU that NVRTC does not know, the driver finishes the job from PTX.
    target = max((number for number in known if number <= architecture), default=architecture)
    prefix, form = ("sm", "CUBIN") if target == architecture else ("compute", "PTX")
    flags = [flag.encode() for flag in (f"-arch={prefix}_{target}", "-std=c++17", *options)]
    names, texts = _files()
    (program,) = _call("CreateProgram", source.encode(), b"conv_ops.cu", len(names), texts, names)
    try:
        (status,) = _nvrtc().nvrtcCompileProgram(program, len(flags), flags)
        log = _fetch("ProgramLog", program).rstrip(b"\0").decode()
        if status:
            raise RuntimeError(f"NVRTC could not compile a conv_ops kernel:\n{log}\n{source}")
        return Binary(_fetch(form, program), log)
    finally:
        _call("DestroyProgram", program)


def _nvrtc() -> Any:
    return import_module("cuda.bindings.nvrtc")


def _call(name: str, *arguments: Any) -> list[Any]:
    status, *results = getattr(_nvrtc(), f"nvrtc{name}")(*arguments)
    if status:
        raise RuntimeError(f"nvrtc{name} failed with {status!r}")
    return results


def _fetch(what: str, program: Any) -> bytes:
    buffer = bytearray(*_call(f"Get{what}Size", program))
    _call(f"Get{what}", program, buffer)
    return bytes(buffer)


@cache
def _files() -> tuple[list[bytes], list[bytes]]:
    paths = sorted(KERNELS.glob("*.cu*"))
    return [path.name.encode() for path in paths], [path.read_bytes() for path in paths]
