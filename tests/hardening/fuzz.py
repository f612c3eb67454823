"""Fuzz the public functions and the C interface: `python -m tests.hardening.fuzz COUNT [FIRST]`."""

import sys
from random import Random

from conv_ops._cpu import isa

from . import fuzz_capi, fuzz_functions


def check_seed(seed):
    """Check the call that `seed` draws, and return whether it gave a value."""
    rng, active = Random(seed), isa.active()
    isa.select(rng.choice(isa.NAMES))
    try:
        return (fuzz_functions if seed % 4 else fuzz_capi).check_call(rng)
    except BaseException as error:
        error.add_note(f"To repeat it: python -m tests.hardening.fuzz 1 {seed}")
        raise
    finally:
        isa.select(active)


def main(count, first=0):
    values = sum(map(check_seed, range(first, first + count)))
    print(f"{count} calls: {values} gave the right value, and the rest a clear error")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
