"""Check conv_ops's results, then time it beside its peers and the memory floor."""

import argparse
import json
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from . import chart, conditions, families, machine, report, runner
from .measure import FULL, QUICK
from .sweep import sweep

_WORST_SHOWN = 15
_MOST_PER_FAMILY = 10


def main(arguments: Sequence[str]) -> int:
    """Return 1 if a case was wrong or raised. A missed goal is reported, and is no error."""
    options = _parser().parse_args(arguments)
    machine.use_threads(options.threads)
    setting = {"Command": f"`{shlex.join(['python', '-m', 'benchmarks', *arguments])}`"}
    setting |= machine.describe()
    print(report.heading("conv_ops benchmarks", setting), end="\n\n")
    return (_run_conditions if options.conditions else _run_cases)(options, setting)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--sweep", type=_count, metavar="N", help="rank N random calls by their gap to the goal")
    add("--conditions", action="store_true", help="start-up, 10x size, threads and busy cores")
    add = parser.add_argument
    add("--threads", type=_count, default=machine.threads(), help="for every library (%(default)s)")
    add("--only", type=_pattern, metavar="PATTERN", help="a regex, for 'family' or 'family: case'")
    add("--all", action="store_true", help=f"go past {_MOST_PER_FAMILY} cases in a family")
    add("--seed", type=int, default=0, help="draws the fresh shapes (%(default)s)")
    add("--quick", action="store_true", help="shorter turns, and only a probe of slow peers")
    add("--output", type=Path, default="output", metavar="FOLDER", help="for reports (%(default)s)")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None


def _run_cases(options: argparse.Namespace, setting: dict[str, str]) -> int:
    is_sweep = options.sweep is not None
    every = sweep(options.sweep, options.seed) if is_sweep else families.every_family()
    selection = runner.select(every, options.seed, options.only)
    if not selection:
        sys.exit(_no_match(options.only, [family.name for family in every]))
    options.output.mkdir(parents=True, exist_ok=True)
    most = None if is_sweep or options.all or options.only else _MOST_PER_FAMILY
    results = runner.run(selection, QUICK if options.quick else FULL, most)
    stem = options.output / ("sweep" if is_sweep else "benchmarks")
    stem.with_suffix(".md").write_text(report.markdown(results, setting, ranked=is_sweep), "utf-8")
    stem.with_suffix(".json").write_text(report.as_json(results, setting), "utf-8")
    subtitle = "{Processor}; threads: {Threads}; {Instruction set}".format_map(setting)
    chart.save(results, subtitle, stem.with_suffix(".png"))
    print(f"\n{report.summary(results)}")
    if is_sweep:
        ranked = report.by_gap(results)
        misses = [result for result in ranked if result.is_miss]
        print(f"\n{len(misses)} of {len(ranked)} cases miss their goal.")
        for miss in misses[:_WORST_SHOWN]:
            print(f"gap {report.ratio(miss.gap):>6} {report.line(miss)}")
    print(f"\nWrote {stem}.md, .json and .png")
    return int(any(family.failures for family in results))


def _run_conditions(options: argparse.Namespace, setting: dict[str, str]) -> int:
    names = [name for name in conditions.SECTIONS if re.search(options.only or "", name)]
    if not names:
        sys.exit(_no_match(options.only, list(conditions.SECTIONS)))
    options.output.mkdir(parents=True, exist_ok=True)
    parts, records = [report.heading("conv_ops under real conditions", setting)], []
    for name in names:
        section = conditions.SECTIONS[name]()
        table = report.table(list(section.rows[0]), [list(row.values()) for row in section.rows])
        parts.append(f"## {section.title}\n\n{section.note}\n\n{table}")
        records.append(section._asdict())
        print(parts[-1], end="\n\n", flush=True)
    stem = options.output / "conditions"
    stem.with_suffix(".md").write_text("\n\n".join(parts) + "\n", "utf-8")
    stem.with_suffix(".json").write_text(json.dumps({"setting": setting, "sections": records}))
    print(f"Wrote {stem}.md and .json")
    return 0


def _no_match(pattern: str, names: Sequence[str]) -> str:
    return f"--only {pattern!r} matches nothing; choose from: {'; '.join(names)}"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
