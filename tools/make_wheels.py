"""Makes dist/: a manylinux wheel for each Python, checked by auditwheel, and the source archive.

Each Python is installed on first use, into the user's cache.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "dist"
VERSIONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
PLATFORM = "manylinux_2_28_x86_64"


def python_of(version: str, conda: str) -> Path:
    prefix = Path(os.environ["TICKGRAPH_CACHE"], f"python-{version}")
    python = prefix / "bin/python"
    if not (prefix / "bin/auditwheel").exists():
        create = [conda, "create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", prefix, f"python={version}", "pip"], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "build", "auditwheel"], check=True)
    return python


def make_wheel(python: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([python, "-m", "build", "--wheel", "--outdir", scratch, ROOT], check=True)
        (wheel,) = Path(scratch).glob("*.whl")
        subprocess.run([python, ROOT / "tools/private_versions.py", wheel], check=True)
        repair = ["repair", "--plat", PLATFORM, "--only-plat"]
        subprocess.run([python, "-m", "auditwheel", *repair, "--wheel-dir", DIST, wheel], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev wheel", description=__doc__)
    parser.add_argument("conda", help=argparse.SUPPRESS)
    parser.add_argument("versions", nargs="*", metavar="PYTHON", help=f"default: {' '.join(VERSIONS)}")
    options = parser.parse_args()
    pythons = [python_of(version, options.conda) for version in options.versions or VERSIONS]
    for python in pythons:
        make_wheel(python)
    subprocess.run([pythons[0], "-m", "build", "--sdist", "--outdir", DIST, ROOT], check=True)


if __name__ == "__main__":
    main()
