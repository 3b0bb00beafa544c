"""Uses tickgraph as an outsider does: installed, with the system's compiler and Python."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLCHAIN = Path(sys.prefix)
OUTSIDE = {
    name: value
    for name, value in os.environ.items()
    if name not in ("CC", "CXX", "PYTHONPATH", "TICKGRAPH_ENV")
} | {"PATH": os.pathsep.join(path for path in os.get_exec_path() if not Path(path).is_relative_to(TOOLCHAIN))}


def output_of(*command, **variables):
    return subprocess.check_output(command, env=OUTSIDE | variables, cwd="/", text=True)


def system_tool(name):
    return shutil.which(name, path=OUTSIDE["PATH"]) or pytest.skip(f"the system has no {name}")


def check_is_self_contained(prefix):
    for binary in [*prefix.glob("**/*.so*"), prefix / "bin/tickgraph"]:
        assert str(TOOLCHAIN) not in output_of("ldd", binary), binary


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output_of(
        TOOLCHAIN / "bin/cmake", "--install", os.environ["TICKGRAPH_BUILD"], "--prefix", folder / "first"
    )
    return (folder / "first").rename(folder / "moved")


def test_the_library_exports_its_interface_and_needs_only_the_system(prefix):
    library = prefix / "lib/libtickgraph.so"
    names = output_of(system_tool("nm"), "-D", "--defined-only", "-j", library).split()
    assert "tg_session_run" in names
    assert [name for name in names if not name.startswith("tg_")] == []
    needed = output_of(TOOLCHAIN / "bin/patchelf", "--print-needed", library).split()
    system = {"libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "ld-linux-x86-64"}
    assert {name.split(".")[0] for name in needed} <= system
    check_is_self_contained(prefix)


def test_silero_builds_with_find_package_and_matches(prefix, shared_models, tmp_path):
    cmake = TOOLCHAIN / "bin/cmake"
    options = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={TOOLCHAIN}/bin/ninja", f"-DCMAKE_PREFIX_PATH={prefix}"]
    output_of(cmake, "-S", ROOT / "examples/silero", "-B", tmp_path, *options, CXX=system_tool("g++"))
    output_of(cmake, "--build", tmp_path)
    folder = shared_models / "silero_vad"
    printed = output_of(tmp_path / "silero_stream", folder / "model.onnx", folder / "speech_16k.wav").split()
    expected = np.loadtxt(folder / "speech_16k_probs.csv", delimiter=",", skiprows=1)[:, 1]
    assert len(printed) == 312
    np.testing.assert_allclose(np.array(printed, float), expected, rtol=1e-3, atol=1e-4)


def test_a_c_program_builds_with_pkg_config(prefix, tmp_path):
    query = [TOOLCHAIN / "bin/pkg-config", "--cflags", "--libs", "tickgraph"]
    flags = output_of(*query, PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig")).split()
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    output_of(
        system_tool("gcc"), *strict, ROOT / "examples/c_interface.c", *flags, "-o", tmp_path / "example"
    )
    output_of(Path(os.environ["TICKGRAPH_BUILD"], "bin/branch_and_loop"), tmp_path / "collatz.tg")
    assert "111 steps" in output_of(tmp_path / "example", tmp_path / "collatz.tg")


@pytest.mark.skipif(
    "TICKGRAPH_SLOW_TESTS" not in os.environ, reason="pip's build needs TICKGRAPH_SLOW_TESTS=1"
)
def test_pip_installs_the_last_commit_into_a_clean_environment(shared_models, tmp_path):
    output_of(system_tool("python3"), "-m", "venv", tmp_path)
    output_of(tmp_path / "bin/pip", "install", f"git+file://{ROOT}")
    check_is_self_contained(next(tmp_path.glob("lib/*/site-packages/tickgraph")))
    script = f"""
import numpy, tickgraph
session = tickgraph.Session("{shared_models}/mnist/model.onnx")
print(session.run({{"Input3": numpy.zeros((1, 1, 28, 28), "f4")}})[session.outputs[0].name].shape)
"""
    assert output_of(tmp_path / "bin/python", "-c", script) == "(1, 10)\n"
    output_of(tmp_path / "bin/tickgraph", "check", shared_models / "ppocr_cls")
