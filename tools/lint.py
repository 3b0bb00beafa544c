"""Runs every linter, or rewrites sources in the project's format. Called by ./dev."""

import argparse
import subprocess
import sys
from pathlib import Path

import clang_tidy
import include_rules

ROOT = Path(__file__).resolve().parent.parent
CPP_SUFFIXES = {".c", ".cpp", ".h", ".hpp"}


def project_files(paths: list[str]) -> list[Path]:
    """The files under `paths` that git tracks or would track."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths]
    listing = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    return sorted({ROOT / name for name in listing.split("\0") if (ROOT / name).is_file()})


def passes(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.run([*command, *files], cwd=ROOT, check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, help="the folder with compile_commands.json")
    parser.add_argument("--format", action="store_true", help="rewrite instead of checking")
    parser.add_argument("paths", nargs="*")
    arguments = parser.parse_args()

    files = project_files(arguments.paths)
    cpp = [file for file in files if file.suffix in CPP_SUFFIXES]
    python = [file for file in files if file.suffix in {".py", ".pyi"}]
    if arguments.format:
        return int(not (passes(["clang-format", "-i"], cpp) and passes(["ruff", "format", "-q"], python)))

    stubbed = {file.with_suffix(".py") for file in python if file.suffix == ".pyi"}
    typed = [file for file in python if not file.is_relative_to(ROOT / "tests") and file not in stubbed]
    results = {
        "clang-format": passes(["clang-format", "--dry-run", "--Werror"], cpp),
        "ruff format": passes(["ruff", "format", "--check", "-q"], python),
        "ruff": passes(["ruff", "check", "-q"], python),
        "mypy": passes(["mypy", "--no-error-summary"], typed),
        "include rules": include_rules.check(ROOT, cpp),
        "clang-tidy": clang_tidy.check(arguments.build, cpp),
    }
    for name, passed in results.items():
        print(f"{name}: {'ok' if passed else 'FAILED'}")
    return int(not all(results.values()))


if __name__ == "__main__":
    sys.exit(main())
