"""Lets pip build a wheel on a fresh machine: scikit-build-core, with the toolchain that ./dev sets up."""

import os
import subprocess
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import build_sdist

__all__ = ["build_sdist", "build_wheel", "prepare_metadata_for_build_wheel"]

ROOT = Path(__file__).resolve().parent.parent
# These isolate pip's build, and would hide pip itself from ./dev.
ISOLATION = ("PYTHONPATH", "PYTHONNOUSERSITE")


def toolchain_variables() -> dict[str, str]:
    """A checkout with no .env uses one in the user's cache, which outlasts pip's temporary clone."""
    link = ROOT / ".env"
    borrowed = not os.path.lexists(link)
    if borrowed:
        link.symlink_to(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tickgraph", "env"))
    outer = {name: value for name, value in os.environ.items() if name not in ISOLATION}
    try:
        listing = subprocess.check_output(["bash", ROOT / "dev", "exec", "env", "-0"], env=outer)
    finally:
        if borrowed:
            link.unlink()
    return dict(os.fsdecode(entry).split("=", 1) for entry in listing.split(b"\0") if entry)


def use_toolchain() -> None:
    os.environ.update(toolchain_variables())
    os.environ["CMAKE_EXECUTABLE"] = str(Path(os.environ["TICKGRAPH_ENV"], "bin", "cmake"))
    os.environ.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: dict[str, Any] | None = None
) -> str:
    use_toolchain()
    return build.prepare_metadata_for_build_wheel(metadata_directory, config_settings)


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    use_toolchain()
    return build.build_wheel(wheel_directory, config_settings, metadata_directory)
