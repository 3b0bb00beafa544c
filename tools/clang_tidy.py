"""Runs clang-tidy, skipping each file that passed before with the same content, headers and flags."""

import functools
import hashlib
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

INCLUDE = re.compile(r'^\s*#\s*include\s*(?:<(tickgraph/[^>]+)>|"([^"]+)")', re.MULTILINE)


@functools.cache
def included_files(file: Path, include_folder: Path) -> list[Path]:
    """The project's own headers that `file` names."""
    named = (
        include_folder / angled if angled else file.parent / quoted
        for angled, quoted in INCLUDE.findall(file.read_text())
    )
    return [header.resolve() for header in named if header.is_file()]


def fingerprint(file: Path, include_folder: Path, settings: str) -> str:
    sources = [file]
    for source in sources:
        sources.extend(header for header in included_files(source, include_folder) if header not in sources)
    digest = hashlib.sha256(settings.encode())
    for source in sources:
        digest.update(source.read_bytes())
    return digest.hexdigest()


def check(root: Path, build: Path, files: list[Path]) -> bool:
    """Checks those of `files` that the build compiles. Headers are checked through them."""
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    passed = Path(os.environ["TICKGRAPH_CACHE"]) / "clang-tidy"
    passed.mkdir(parents=True, exist_ok=True)
    version = subprocess.run(["clang-tidy", "--version"], check=True, capture_output=True, text=True).stdout
    settings = version + (root / ".clang-tidy").read_text()

    def check_file(file: Path) -> bool:
        flags = commands[file].replace(str(root), "")
        mark = passed / fingerprint(file, build / "include", settings + flags)
        if mark.exists():
            return True
        command = ["clang-tidy", "--quiet", "-p", str(build), str(file)]
        result = subprocess.run(command, check=False, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
            return False
        mark.touch()
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = list(pool.map(check_file, [file for file in files if file in commands]))
    return all(outcomes)
