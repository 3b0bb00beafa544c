"""Times tickgraph beside ONNX Runtime's C++ API, in one process and in alternating bursts.

    ./dev bench [NAME...]

NAME is a group, or part of a case's name; --list shows them. Outputs are compared before anything is timed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from cpu import cases, report
from cpu.cases import Case, Files


def race(program: Path, case: Case, files: Files, seconds: float) -> dict[str, float]:
    """Each side's median in microseconds."""
    models = [files.own_model or files.model, files.model if case.has_peer else "-"]
    command = [program, case.mode, case.threads, seconds, case.tolerance, *models, *files.data]
    printed = subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE).stdout
    return {side: time / case.repeats for side, time in json.loads(printed).items()}


def measure(build: Path, case: Case, arguments: argparse.Namespace) -> report.Row:
    with tempfile.TemporaryDirectory() as scratch:
        files = case.prepare(Path(scratch))
        times = race(build / "bin" / "tickgraph_bench", case, files, arguments.seconds)
    return report.Row(case, times["tickgraph"], times.get("onnxruntime"))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--list", action="store_true", help="print the groups and cases")
    parser.add_argument("--threads", type=int, nargs="+", help="in place of each case's own counts")
    parser.add_argument("--seconds", type=float, default=2, help="of timing for each case")
    return parser.parse_intermixed_args()


def select(arguments: argparse.Namespace) -> list[Case]:
    chosen = [
        case
        for case in cases.all_cases(arguments.build / "bin" / "tickgraph")
        if not arguments.names or any(name == case.group or name in case.name for name in arguments.names)
    ]
    if arguments.threads:
        return [
            replace(case, threads=count)
            for case in chosen
            if case.threads == 1
            for count in arguments.threads
        ]
    return chosen


def main() -> int:
    arguments = parse_arguments()
    chosen = select(arguments)
    if not chosen:
        sys.exit("no case has such a name: see ./dev bench --list")
    if arguments.list:
        print(*dict.fromkeys(f"{case.group:14}{case.name}" for case in chosen), sep="\n")
        return 0
    if not cases.SHARED.exists():
        print(f"skipping the small models: there is no {cases.SHARED}", file=sys.stderr)
    rows = []
    failed = False
    print(report.HEADING)
    for case in chosen:
        try:
            rows.append(measure(arguments.build, case, arguments))
            print(report.line(rows[-1]), flush=True)
        except cases.MissingModelError as missing:
            print(f"{case.name}: skipped, until you run {missing}", file=sys.stderr)
        except subprocess.CalledProcessError:
            print(f"{case.name}: FAILED", file=sys.stderr)
            failed = True
    print(*report.summary(rows), sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
