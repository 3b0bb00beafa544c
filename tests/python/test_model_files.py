"""Where a model's weights may lie, and what becomes of them when their files change."""

import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import tickgraph
from small_models import parse

WEIGHTS = np.arange(4096, dtype=np.float32)
MODEL = 'g (float[4096] x) => (y) <float[4096] w = ["location": "{}"]> {{ y = Add(x, w) }}'
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 16384\n"


def model_bytes(location="model.onnx_data"):
    return parse(MODEL.format(location)).SerializeToString()


def put(path, content):
    """Writes bytes, or links to a string."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content) if isinstance(content, bytes) else path.symlink_to(content)
    return path


def check_weights(model):
    np.testing.assert_array_equal(tickgraph.Session(model).run({"x": WEIGHTS})["y"], 2 * WEIGHTS)


def cache(hub, name, content, etag, shared=True):
    """Stores a file as Hugging Face's cache does, and gives its path in the snapshot."""
    repository = hub / "models--owner--name"
    if shared:
        put(hub / "blobs" / etag[:2] / etag, content)
    put(repository / "blobs" / etag, f"../../blobs/{etag[:2]}/{etag}" if shared else content)
    return put(repository / "snapshots/main" / name, "../" * (2 + name.count("/")) + f"blobs/{etag}")


@pytest.mark.parametrize("folder", ["", "onnx/"])
@pytest.mark.parametrize("data_is_shared", [False, True])
@pytest.mark.parametrize("model_is_shared", [False, True])
def test_hugging_faces_cache(tmp_path, folder, model_is_shared, data_is_shared):
    cache(tmp_path, folder + "model.onnx_data", WEIGHTS.tobytes(), "bb22", data_is_shared)
    check_weights(cache(tmp_path, folder + "model.onnx", model_bytes(), "aa11", model_is_shared))


@pytest.mark.parametrize("location", ["../../blobs/bb22", "../../../blobs/bb/bb22", "link", "second_link"])
def test_nothing_leads_out_of_the_cache(tmp_path, location):
    hub = tmp_path / "hub"
    model = cache(hub, "model.onnx", model_bytes(location), "aa11")
    cache(hub, "model.onnx_data", WEIGHTS.tobytes(), "bb22")
    private = str(put(hub / "token", WEIGHTS.tobytes()))
    put(model.parent / "link", private)
    cache(hub, "second_link", private, "cc33")
    with pytest.raises(tickgraph.InvalidModelError, match="outside the model's folder"):
        tickgraph.Model(model)


def test_a_link_named_blobs_does_not_stand_for_the_shared_store(tmp_path):
    put(tmp_path / "private/token", WEIGHTS.tobytes())
    put(tmp_path / "download/blobs", "../private")
    put(tmp_path / "download/inner/blobs/real", model_bytes("blobs/token"))
    with pytest.raises(tickgraph.InvalidModelError, match="outside the model's folder"):
        tickgraph.Model(put(tmp_path / "download/model.onnx", "inner/blobs/real"))


@pytest.mark.parametrize("size", [2, 4096])
def test_a_git_lfs_pointer_is_named_even_if_it_is_long_enough(tmp_path, size):
    put(tmp_path / "data", LFS_POINTER)
    model = parse(MODEL.format("data").replace("4096", str(size)))
    with pytest.raises(tickgraph.InvalidModelError, match="'data' is a Git LFS pointer"):
        tickgraph.Model(put(tmp_path / "model.onnx", model.SerializeToString()))


@pytest.mark.parametrize("name", ["model.onnx", "model.tg"])
def test_copied_weights_outlive_their_files(tmp_path, name):
    put(tmp_path / "model.onnx_data", WEIGHTS.tobytes())
    tickgraph.Model(put(tmp_path / "model.onnx", model_bytes())).save(tmp_path / "model.tg")
    model = tickgraph.Model(tmp_path / name, copy_weights=True)
    for file in tmp_path.iterdir():
        file.write_bytes(bytes(file.stat().st_size))
    check_weights(model)
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    check_weights(model)


RESIDENT_AFTER_A_RUN = """
import pathlib, re, sys, numpy, tickgraph
status = pathlib.Path("/proc/self/status")
resident = lambda: 1024 * int(re.findall(r"VmRSS:\\s*(\\d+)", status.read_text())[0])
before = resident()
session = tickgraph.Session(sys.argv[1])
pathlib.Path(sys.argv[1]).write_bytes(b"")
assert (session.run({"x": numpy.ones((1, 4096), "float32")})["y"] == 4096).all()
print(resident() - before)
"""


@pytest.mark.parametrize("has_scratch_folder", [True, False])
def test_weights_inside_a_model_are_resident_once_and_outlive_its_file(tmp_path, has_scratch_folder):
    kind = subprocess.check_output(["stat", "--file-system", "--format=%T", tmp_path], text=True).strip()
    if has_scratch_folder and (kind == "tmpfs" or shutil.disk_usage(tmp_path).free < 5 << 30):
        pytest.skip("the temporary folder is in memory or short of room")
    weights = np.ones((4096, 6144), np.float32)
    model = parse("g (float[1, 4096] x) => (y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    path = put(tmp_path / "model.onnx", model.SerializeToString())
    environment = os.environ | {"TMPDIR": str(tmp_path if has_scratch_folder else tmp_path / "missing")}
    grown = int(subprocess.check_output([sys.executable, "-c", RESIDENT_AFTER_A_RUN, path], env=environment))
    assert round(grown / weights.nbytes) == (1 if has_scratch_folder else 2)
    assert list(tmp_path.iterdir()) == [path]
