"""Runs CTest, then lists what the tests skipped and why. Called by ./dev."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

# How Catch2 and pytest's `-rs` report a skip.
SKIP = re.compile(
    r"SKIPPED:\nexplicitly with message:\n((?:  .*\n)+)|^SKIPPED \[\d+\] \S+ (.*)$", re.MULTILINE
)


def main(build: Path, arguments: list[str]) -> int:
    jobs = str(len(os.sched_getaffinity(0)))
    command = ["ctest", "--test-dir", str(build), "--output-on-failure", "--no-tests=error", "-j", jobs]
    status = subprocess.run([*command, *arguments], check=False).returncode
    log = build / "Testing" / "Temporary" / "LastTest.log"
    skips = SKIP.findall(log.read_text(errors="replace")) if log.exists() else []
    for reason, count in Counter(" ".join("".join(skip).split()) for skip in skips).items():
        print(f"skipped {count}: {reason}")
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
