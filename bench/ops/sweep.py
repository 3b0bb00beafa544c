"""Times single ops beside ONNX Runtime, in their common types and at several shapes.

    ./dev bench ops [PATTERN...]

A PATTERN is a regular expression for the start of a case's name, such as `Reduce`, `Add ` or `.* f64`.
Both sides run on one thread, are called from Python, and are timed by that thread's processor time.
Outputs are compared first. docs/op-sweep.md has the method.
"""

import argparse
import importlib
import re
import statistics
import sys
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import onnxruntime
from cpu import report
from cpu.timing import median_times
from onnxruntime.capi import onnxruntime_pybind11_state as peer_errors
from ops import arithmetic, classical, contrib, layers, movement
from ops.case import Array, Case

OP_TABLE = Path(__file__).resolve().parents[2] / "docs" / "ops.md"
# A case is reported as slow if it takes this many times the peer's time.
SLOW = 1.5
BURSTS = 3
# ONNX Runtime's sigmoid is accurate only in absolute terms.
PEER_ERROR = 1e-6
# Of a deviation. The mean of 10,000 draws is off by a hundredth of one.
SAMPLING_ERROR = 0.05


def all_cases() -> list[Case]:
    return [case for family in (arithmetic, movement, layers, classical, contrib) for case in family.cases()]


def ops_without_case(cases: list[Case]) -> list[str]:
    covered = {case.op for case in cases}
    covered.update(op for case in cases for op in re.findall(r"= (\w+)", case.graph or ""))
    imported = re.findall(
        r"^\| ([A-Z]\w+) \| (?:native|host|partly|handles)", OP_TABLE.read_text(), re.MULTILINE
    )
    return sorted(set(imported) - covered)


def agrees(case: Case, ours: Array, theirs: Array) -> bool:
    if ours.shape != theirs.shape:
        return False
    if theirs.dtype == object:
        return bool(ours.tolist() == theirs.tolist())
    if ours.dtype != theirs.dtype:
        return False
    found, expected = ours.astype(float), theirs.astype(float)
    if case.is_random:
        error = max(abs(found.mean() - expected.mean()), abs(found.std() - expected.std()))
        return bool(error <= SAMPLING_ERROR * expected.std())
    if theirs.dtype.kind != "f":
        return bool(np.all(np.abs(found - expected) <= case.levels))
    largest = np.abs(expected).max(initial=0)
    return bool(np.allclose(found, expected, case.tolerance, PEER_ERROR + case.tolerance * largest / 10))


def measure(tickgraph: ModuleType, case: Case, seconds: float) -> list[float]:
    """Our time and the peer's. Raises ValueError if the results differ."""
    model, inputs = case.build()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    theirs = partial(onnxruntime.InferenceSession(model, options).run, None, inputs)
    ours = partial(tickgraph.Session(model).run, inputs)
    for found, expected in zip(ours().values(), theirs(), strict=True):
        if not agrees(case, found, expected):
            raise ValueError("the results differ")
    return median_times([ours, theirs], seconds, BURSTS)


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench ops", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", type=re.compile, metavar="PATTERN")
    parser.add_argument("--list", action="store_true", help="print the cases, and the ops that have none")
    parser.add_argument("--seconds", type=float, default=0.1, help="of timing for each case")
    arguments = parser.parse_intermixed_args(words)
    if not arguments.seconds > 0:
        parser.error("--seconds must be above 0")
    return arguments


def summarize(ratios: list[tuple[float, str]]) -> None:
    slow = sorted(pair for pair in ratios if pair[0] < 1 / SLOW)
    mean = report.factor(statistics.geometric_mean(ratio for ratio, _ in ratios))
    print(f"\n{len(ratios)} cases: geometric mean {mean}; {len(slow)} take over {SLOW} times the peer's time")
    for ratio, name in slow:
        print(f"{report.factor(ratio):>9}  {name}")


def main(build: Path, words: list[str]) -> int:
    arguments = parse_arguments(words)
    cases = all_cases()
    patterns = arguments.patterns
    chosen = [case for case in cases if not patterns or any(pattern.match(case.name) for pattern in patterns)]
    if not chosen:
        sys.exit("no case has such a name: see ./dev bench ops --list")
    if arguments.list:
        print(*(case.name for case in chosen), sep="\n")
        print("\nOps with no case:", *ops_without_case(cases))
        return 0

    sys.path.insert(0, str(build / "python"))
    tickgraph = importlib.import_module("tickgraph")
    print(f"{'tickgraph':>10}{'peer':>10}{'ratio':>9}")
    ratios = []
    failed = False
    for case in chosen:
        try:
            ours, theirs = measure(tickgraph, case, arguments.seconds)
        except peer_errors.NotImplemented:
            print(f"{'the peer has no kernel':>29}  {case.name}")
        except Exception as error:
            print(f"{'FAILED':>29}  {case.name}: {error}", flush=True)
            failed = True
        else:
            ratios.append((theirs / ours, case.name))
            times = f"{report.duration(ours):>10}{report.duration(theirs):>10}"
            print(f"{times}{report.factor(theirs / ours):>9}  {case.name}", flush=True)
    if ratios:
        summarize(ratios)
    return int(failed)
