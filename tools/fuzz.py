"""Builds one libFuzzer program, gives it small files to start from, and runs it.

    ./dev build && ./dev exec python tools/fuzz.py READER [LIBFUZZER OPTIONS]

The corpus grows in build/fuzz/corpus/READER, and an input that fails is kept in build/fuzz/findings.
"""

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "fuzz"
PACKAGE = ROOT / "build" / "release" / "python"
LARGEST_SEED = 8192
OPTIONS = (f"-max_len={LARGEST_SEED}", "-max_total_time=600", "-timeout=20", "-malloc_limit_mb=1024")


def onnx_seeds() -> Iterator[bytes]:
    """ONNX's own cases. Inputs after the first get their test values as defaults, so that axes are valid."""
    for folder in sorted(Path(onnx.__file__).parent.glob("backend/test/data/node/*")):
        model = onnx.load(folder / "model.onnx")
        for number, port in enumerate(model.graph.input):
            if number > 0 and port.type.HasField("tensor_type"):
                tensor = onnx.load_tensor(folder / "test_data_set_0" / f"input_{number}.pb")
                tensor.name = port.name
                model.graph.initializer.append(tensor)
        yield model.SerializeToString()


def samediff_seeds() -> Iterator[bytes]:
    """The real files, and those that the tests write."""
    shared = Path(os.environ.get("TICKGRAPH_TEST_DATA", ROOT.parent / "shared"))
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "PYTHONPATH": str(PACKAGE), "TICKGRAPH_TEST_KEEP": folder}
        subprocess.run(["pytest", "-q", ROOT / "tests/graph/samediff"], env=environment, check=True)
        for path in [*shared.glob("samediff/*/*.fb"), *Path(folder).iterdir()]:
            yield path.read_bytes()


def tg_seeds() -> Iterator[bytes]:
    sys.path.insert(0, str(PACKAGE))
    import tickgraph

    with tempfile.TemporaryDirectory() as folder:
        for source in [*onnx_seeds(), *samediff_seeds()]:
            with contextlib.suppress(tickgraph.Error):
                tickgraph.Model(source).save(Path(folder, "seed.tg"))
                yield Path(folder, "seed.tg").read_bytes()


def record_seeds() -> Iterator[bytes]:
    return (path.read_bytes() for path in ROOT.glob("tests/**/*.tgrun"))


def numpy_seeds() -> Iterator[bytes]:
    for dtype in ["<f4", ">f8", "<i8", "?", "<f2", "<U3", "S2"]:
        array = np.arange(6).reshape(2, 3).astype(dtype)
        for version in [(1, 0), (2, 0), (3, 0)]:
            np.lib.format.write_array(file := io.BytesIO(), array.T if version[0] == 2 else array, version)
            yield file.getvalue()
        for save in [np.savez, np.savez_compressed]:
            save(file := io.BytesIO(), x=array)
            yield file.getvalue()


READERS = {
    "tg": ("fuzz_model", tg_seeds),
    "onnx": ("fuzz_model", onnx_seeds),
    "samediff": ("fuzz_model", samediff_seeds),
    "record": ("fuzz_record", record_seeds),
    "numpy": ("fuzz_numpy", numpy_seeds),
}


def seeded_corpus(reader: str) -> Path:
    corpus = BUILD / "corpus" / reader
    if not corpus.exists():
        seeds = [seed for seed in READERS[reader][1]() if len(seed) <= LARGEST_SEED]
        corpus.mkdir(parents=True)
        for number, seed in enumerate(seeds):
            (corpus / f"seed{number}").write_bytes(seed)
    return corpus


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("reader", choices=READERS)
    parser.add_argument("options", nargs=argparse.REMAINDER, help=f"added to {' '.join(OPTIONS)}")
    arguments = parser.parse_args()
    program = READERS[arguments.reader][0]
    subprocess.run(
        [ROOT / "dev", "build", program], env={**os.environ, "TICKGRAPH_PRESET": "fuzz"}, check=True
    )
    (BUILD / "findings").mkdir(exist_ok=True)
    options = [*OPTIONS, f"-artifact_prefix={BUILD}/findings/{arguments.reader}-", *arguments.options]
    return subprocess.run(
        [BUILD / "lib" / program, *options, seeded_corpus(arguments.reader)], check=False
    ).returncode


if __name__ == "__main__":
    sys.exit(main())
