"""Checks that each folder includes only the folders that docs/architecture.md allows it."""

import re
from pathlib import Path

INCLUDE = re.compile(r"^\s*#\s*include\s*<tickgraph/([^>]+)>", re.MULTILINE)

LAYERS = ["schemas/", "base/", "memory/", "graph/", "runtime/"]
PUBLIC_HEADER = re.compile(r"runtime/api/[^/]+$")
FRONT_ENDS = ("cli/", "python/", "examples/")
BACK_ENDS = ["runtime/cpu/", "runtime/cuda/", "runtime/opencl/"]


def may_include(source: str, header: str) -> bool:
    is_public = PUBLIC_HEADER.match(source) is not None and source.endswith((".h", ".hpp"))
    if is_public or source.startswith(FRONT_ENDS):
        return PUBLIC_HEADER.match(header) is not None
    for depth, layer in enumerate(LAYERS):
        if source.startswith(layer):
            others = tuple(folder for folder in BACK_ENDS if not source.startswith(folder))
            crosses = source.startswith(tuple(BACK_ENDS)) and header.startswith(others)
            return header.startswith(tuple(LAYERS[: depth + 1])) and not crosses
    return True


def check(root: Path, files: list[Path]) -> bool:
    faults = [
        f"{source} may not include {header}"
        for file in files
        for source in [file.relative_to(root).as_posix()]
        for header in INCLUDE.findall(file.read_text())
        if not may_include(source, header)
    ]
    for fault in faults:
        print(fault)
    return not faults
