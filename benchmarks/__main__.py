"""Check conv_ops's results, then time it beside its peers and the memory floor."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from . import chart, families, machine, report, runner
from .measure import FULL, QUICK


def main(arguments: Sequence[str]) -> int:
    """Return 1 if a case was wrong or raised. A missed goal is reported, and is no error."""
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--threads", type=int, default=machine.threads(), help="for every library (default: all)")
    add("--only", metavar="PATTERN", help="a regular expression for 'family' or 'family: case'")
    add("--seed", type=int, default=0, help="draws the fresh shapes (default: 0)")
    add("--quick", action="store_true", help="shorter turns, and only a probe of slow peers")
    add("--output", type=Path, default=Path("output"), help="the folder to write to")
    options = parser.parse_args(arguments)
    machine.use_threads(options.threads)
    every = [family for topic in families.topics() for family in topic.FAMILIES]
    selection = runner.select(every, options.seed, options.only)
    results = runner.run(selection, QUICK if options.quick else FULL)
    setting = {
        "Command": shlex.join(["python", "-m", "benchmarks", *arguments])
    } | machine.describe()
    options.output.mkdir(parents=True, exist_ok=True)
    stem = options.output / "benchmarks"
    stem.with_suffix(".md").write_text(report.markdown(results, setting, ranked=False), "utf-8")
    stem.with_suffix(".json").write_text(report.as_json(results, setting), "utf-8")
    chart.save(results, setting["Processor"], stem.with_suffix(".png"))
    print(f"\n{report.summary(results)}\n\nWrote {stem}.md, .json and .png")
    return int(any(family.failures for family in results))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
