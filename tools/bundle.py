"""Makes a folder that runs the CLI, the tests and the GPU benchmark on a machine with no package access.

The binaries are stripped, and find the libraries of the build environment beside themselves. CUDA, OpenCL and
the C library come from that machine.
"""

import argparse
import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BINARIES = ("bin/tickgraph", "lib/libtickgraph*.so*", "lib/test_*", "lib/time_models", "lib/gpu_memory")
EXAMPLES = ("bin/cuda_streaming", "bin/streaming", "bin/cancel", "bin/silero_stream", "bin/profile_overhead")
BENCHMARKS = ("bin/tickgraph_bench", "bin/allocator_bench")
SOURCE_FILES = (
    "bench/workloads.py",
    "bench/cpu/timing.py",
    "bench/gpu/**/*.py",
    "tests/backends/cuda/*.py",
    "tests/graph/onnx/peer/samples/*.txt",
    "tests/graph/version_1/quantized.*",
)
ONNX_CASES = "share/newest-onnx/cases"
# Its loader knows the machine's own drivers.
HOST_LIBRARY = "libOpenCL.so"

RUN_GPU_TESTS = """#!/bin/sh
# Runs the tests that use a GPU. Arguments go in front of each, as in: ./run-gpu-tests compute-sanitizer
cd "$(dirname "$0")" || exit
export TICKGRAPH_TEST_DATA="$PWD/shared" TICKGRAPH_TEST_DEVICE="${TICKGRAPH_TEST_DEVICE:-cuda}"
export TICKGRAPH_ONNX_CASES="$PWD/onnx-cases"
status=0
for suite in cuda compiler runtime samediff onnx; do
  "$@" "lib/test_$suite" || status=1
done
[ ! -d onnx-cases ] || "$@" lib/test_onnx_conformance '[optimized]' || status=1
[ ! -d onnx-cases ] || [ ! -x lib/test_onnx_peer ] || "$@" lib/test_onnx_peer '[half]' || status=1
exit $status
"""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def carry(source: Path, copy: Path, bundle: Path, libraries: Path) -> None:
    """Copies a binary, and those that it needs from `libraries`."""
    if copy.exists():
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    output_of("strip", "--strip-unneeded", "-o", copy, source)
    output_of("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", copy)
    for name in output_of("patchelf", "--print-needed", copy).split():
        if (libraries / name).exists() and not name.startswith(HOST_LIBRARY):
            carry(libraries / name, bundle / "lib" / name, bundle, libraries)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bundle", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--without", nargs="+", default=[], metavar="PATTERN", help="binaries to leave out")
    parser.add_argument("--no-archive", action="store_true", help="do not also make bundle.tar.xz")
    parser.add_argument("--no-cases", action="store_true", help="leave out ONNX's conformance cases")
    options = parser.parse_args()

    bundle = options.build / "bundle"
    shutil.rmtree(bundle, ignore_errors=True)
    libraries = Path(os.environ["TICKGRAPH_ENV"]) / "lib"
    for binary in (
        path for pattern in BINARIES + EXAMPLES + BENCHMARKS for path in options.build.glob(pattern)
    ):
        if not any(binary.match(pattern) for pattern in options.without):
            carry(binary, bundle / binary.relative_to(options.build), bundle, libraries)
    for file in (path for pattern in SOURCE_FILES for path in ROOT.glob(pattern)):
        copy = bundle / file.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    shared = Path(os.environ.get("TICKGRAPH_TEST_DATA", ROOT.parent / "shared"))
    for name in ("models", "samediff", "faults"):
        if (shared / name).is_dir():
            shutil.copytree(shared / name, bundle / "shared" / name)
    if not options.no_cases:
        shutil.copytree(libraries.parent / ONNX_CASES, bundle / "onnx-cases")
    (bundle / "run-gpu-tests").write_text(RUN_GPU_TESTS)
    (bundle / "run-gpu-tests").chmod(0o755)

    print(bundle)
    if not options.no_archive:
        print(shutil.make_archive(str(bundle), "xztar", options.build, bundle.name))


if __name__ == "__main__":
    main()
