"""Runs the groups whose engines each have a process of their own. Each prints a table of its own."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from clients import race as clients
from cpu import cases
from generation import race as generation
from quantized import race as quantized

# Each module has GROUP, THREADS, HEADING, CASES and `measure`: a case's text, and whether its results agree.
Chosen = dict[ModuleType, list[Any]]


def select(names: list[str]) -> Chosen:
    chosen = {
        group: [
            case
            for case in group.CASES
            if not names or any(name == group.GROUP or name in case.name for name in names)
        ]
        for group in (quantized, generation, clients)
    }
    return {group: found for group, found in chosen.items() if found}


def listing(chosen: Chosen) -> Iterator[str]:
    return (f"{group.GROUP:14}{case.name}" for group, found in chosen.items() for case in found)


def passes(group: ModuleType, case: Any, threads: int, seconds: float, build: Path) -> bool:
    try:
        text, agrees = group.measure(case, threads, seconds, build)
    except cases.MissingModelError as missing:
        print(f"{case.name}: skipped, until you run {missing}", file=sys.stderr)
        return True
    except subprocess.CalledProcessError:
        print(f"{case.name}: FAILED", file=sys.stderr)
        return False
    print(text if agrees else f"{text}   FAILED: the results are too far from the peer's", flush=True)
    return bool(agrees)


def run(chosen: Chosen, threads: list[int] | None, seconds: float, build: Path) -> bool:
    outcomes = []
    for group, found in chosen.items():
        print(group.HEADING)
        outcomes += [
            passes(group, case, count, seconds, build) for case in found for count in threads or group.THREADS
        ]
    return all(outcomes)
