#!/usr/bin/env bash
# Build the core and the CUDA plugin with the tools already installed, then test and time them on a
# GPU. It uses no network and leaves the environment as it was. Arguments go to the benchmark.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
python=${PYTHON:-python3}
[[ $python != */* || $python == /* ]] || python=$PWD/$python
reports=${REPORTS:-$root/output/gpu}
mkdir -p "$reports"
reports=$(cd "$reports" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

export PYTHONUNBUFFERED=1 XLA_PYTHON_CLIENT_PREALLOCATE=false

# Without a GPU every test would skip, and that must not look like success.
"$python" - <<'PYTHON'
import sys

try:
    import cupy

    cupy.cuda.runtime.getDeviceCount()
except (ImportError, RuntimeError) as error:
    sys.exit(f"This needs CuPy and an NVIDIA GPU: {error}")
PYTHON

"$python" -m pip install --no-index --no-deps --no-build-isolation --target "$work/site" \
    "$root" "$root/conv_ops_cuda"

# Away from the sources, only the packages just built can be imported.
cp -r "$root"/{README.md,pyproject.toml,benchmarks,docs,examples,tests} "$work"
cd "$work"
export PYTHONPATH=$work/site${PYTHONPATH:+:$PYTHONPATH}
"$python" -c 'import conv_ops as co
with co.use_backend("cuda"):
    print(co.__file__, co.max_pool([1.0, 2.0], 2))'

# Time on a GPU is scarce, so a step that fails does not stop the others.
failed=()
step() {
    local name=$1
    shift
    "$@" 2>&1 | tee "$reports/$name" || failed+=("$name")
}

# Most of the time goes in compiling kernels, which every core can share.
gpu_tests=(env OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 "$python" -m pytest -m gpu)
gpu_tests+=(--numprocesses=logical --dist=worksteal)
mapfile -t others < <(grep -rl --include='test_*.py' --exclude-dir=cuda 'mark\.gpu' tests)
step tests.log "${gpu_tests[@]}" --maxprocesses=16 tests/cuda "${others[@]}"
step benchmarks.md "$python" -m benchmarks.cuda "$@"
if command -v compute-sanitizer >/dev/null; then
    for tool in memcheck racecheck; do
        step "$tool.log" compute-sanitizer --tool "$tool" --error-exitcode 1 \
            --target-processes all "${gpu_tests[@]}" --maxprocesses=8 \
            tests/cuda/test_cuda_conformance.py -k exact_allocations
    done
else
    echo "compute-sanitizer is not installed, so its checks did not run."
fi

if ((${#failed[@]})); then
    echo "Failed; see ${failed[*]} in $reports" >&2
    exit 1
fi
echo "Passed. The reports are in $reports"
