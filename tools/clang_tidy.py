"""Runs clang-tidy, skipping each file that passed before with the same content, headers and flags."""

import functools
import hashlib
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(r'^\s*#\s*include\s*(?:<(tickgraph/[^>]+)>|"([^"]+)")', re.MULTILINE)
# Parsing these takes nearly half of a file's time, so it is done once. The flags must agree on both sides.
STANDARD_HEADERS = """algorithm array atomic chrono cmath condition_variable filesystem fstream functional map
    memory mutex numeric optional ranges span sstream string thread unordered_map variant vector"""
SHARED_FLAGS = ["-O0", "-fPIC", "-fvisibility=hidden", "-fvisibility-inlines-hidden"]


@functools.cache
def included_files(file: Path, include_folder: Path) -> list[Path]:
    """The project's own files that `file` names."""
    named = (
        folder / (angled or quoted)
        for angled, quoted in INCLUDE.findall(file.read_text())
        for folder in ([include_folder] if angled else [file.parent, ROOT])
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


def precompile_standard_headers(build: Path) -> Path:
    header = build / "standard_headers.h"
    header.write_text("".join(f"#include <{name}>\n" for name in STANDARD_HEADERS.split()))
    result = header.with_suffix(".pch")
    compiler = ["clang", "--no-default-config", "--driver-mode=g++", "-std=c++20", *SHARED_FLAGS]
    subprocess.run(
        [*compiler, "-fpch-instantiate-templates", "-x", "c++-header", header, "-o", result], check=True
    )
    return result


def check(build: Path, files: list[Path]) -> bool:
    """Checks those of `files` that the build compiles, each with its batch and its headers."""
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    passed = Path(os.environ["TICKGRAPH_CACHE"]) / "clang-tidy"
    passed.mkdir(parents=True, exist_ok=True)
    version = subprocess.run(["clang-tidy", "--version"], check=True, capture_output=True, text=True).stdout
    settings = version + (ROOT / ".clang-tidy").read_text()
    precompiled = [
        *SHARED_FLAGS,
        "-Wno-unknown-warning-option",
        "-include-pch",
        precompile_standard_headers(build),
    ]

    def check_file(file: Path) -> bool:
        flags = commands[file].replace(str(ROOT), "")
        mark = passed / fingerprint(file, build / "include", settings + flags)
        if mark.exists():
            return True
        extra = [f"--extra-arg={flag}" for flag in precompiled if file.suffix != ".c"]
        command = [
            "clang-tidy",
            "--quiet",
            f"--config-file={ROOT / '.clang-tidy'}",
            *extra,
            "-p",
            str(build),
            str(file),
        ]
        result = subprocess.run(command, check=False, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
            return False
        mark.touch()
        return True

    def is_asked_for(unit: Path) -> bool:
        sources = included_files(unit, build / "include") if unit.parent.name == "Unity" else [unit]
        return not set(sources).isdisjoint(files)

    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))))
    with ThreadPoolExecutor(jobs) as pool:
        outcomes = list(pool.map(check_file, filter(is_asked_for, commands)))
    return all(outcomes)
