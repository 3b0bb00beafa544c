"""Checks that each folder includes only what docs/architecture.md allows it."""

import re
from pathlib import Path

INCLUDE = re.compile(r"^\s*#\s*include\s*[<\"]([^>\"]+)[>\"]", re.MULTILINE)

# A folder may include itself and the layers before its own, but no other folder of its own layer.
LAYERS = [
    ("schemas",),
    ("base",),
    ("memory",),
    ("graph",),
    ("program",),
    ("compiler", "backends"),
    ("runtime",),
]
DEPTHS = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}
PUBLIC_HEADER = re.compile(r"runtime/api/[^/]+\.(h|hpp)$")
FRONT_ENDS = ("cli/", "python/", "ort/", "examples/")
BACK_END = re.compile(r"backends/([^/]+)/")
BACK_END_REGISTRY = "backends/registry.cpp"
SHARED_BACK_END = "gpu"
IMPORTER = re.compile(r"graph/(onnx|samediff)/")
OS_LAYER = "base/os/"
OS_HEADER = re.compile(r"(sys/.*|(dlfcn|fcntl|link|malloc|poll|pthread|sched|spawn|unistd)\.h)$")


def may_include_back_end(source: str, name: str) -> bool:
    own = BACK_END.match(source)
    return source == BACK_END_REGISTRY if own is None else name in (own[1], SHARED_BACK_END)


def may_include_own(source: str, header: str) -> bool:
    """Both are paths from the project's root."""
    if PUBLIC_HEADER.match(source) or source.startswith(FRONT_ENDS):
        return PUBLIC_HEADER.match(header) is not None
    folder, other = source.split("/")[0], header.split("/")[0]
    if folder not in DEPTHS:
        return True
    if back_end := BACK_END.match(header):
        return may_include_back_end(source, back_end[1])
    if source.startswith("graph/compositions/") and IMPORTER.match(header):
        return False
    return other == folder or DEPTHS.get(other, len(LAYERS)) < DEPTHS[folder]


def may_include(source: str, header: str) -> bool:
    """`header` is spelled as in the #include."""
    if header.startswith("tickgraph/"):
        return may_include_own(source, header.removeprefix("tickgraph/"))
    if source.split("/")[0] not in DEPTHS:
        return True
    # A relative path would get around the rules.
    return ".." not in header and (source.startswith(OS_LAYER) or OS_HEADER.match(header) is None)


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
