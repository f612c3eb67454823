import inspect
import os
import signal
import subprocess
import sys

import pytest


@pytest.fixture
def isolated(tmp_path):
    """Run a self-contained function in a new interpreter, and return what it prints."""

    def run(function, *arguments, timeout=120, **variables):
        script = tmp_path / "program.py"
        call = f"if __name__ == '__main__':\n    {function.__name__}(*{arguments!r})\n"
        script.write_text(f"{inspect.getsource(function)}\n{call}")
        ours = ("CONV_OPS_", "OMP_", "GOMP_")
        settings = {key: value for key, value in os.environ.items() if not key.startswith(ours)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            [sys.executable, script], env=settings | variables, start_new_session=True, **pipes
        ) as process:
            try:
                output, errors = process.communicate(timeout=timeout)
            finally:
                if process.poll() is None:
                    # A hung grandchild must go too.
                    os.killpg(process.pid, signal.SIGKILL)
        assert process.returncode == 0, output + errors
        return output.strip()

    return run
