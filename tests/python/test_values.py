import contextlib
import functools
import gc
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import tickgraph
from onnx import TensorProto, helper
from small_models import COUNTER, RUNNING_SUM, identity, parse
from tickgraph._dlpack import cuda_capsule
from tickgraph.backend import run_node

X = np.arange(6, dtype=np.float32).reshape(2, 3)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def echo(type_proto, value):
    return tickgraph.Session(identity(type_proto)).run({"x": value})["y"]


@pytest.mark.parametrize(
    "dtype",
    [*map(np.dtype, "?bBhHiIlLqefd"), ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4],
    ids=str,
)
def test_every_type_comes_back(dtype):
    x = X.astype(dtype)
    model = identity(helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), [2, 3]))
    session = tickgraph.Session(model)
    assert session.inputs[0].dtype == x.dtype
    y = session.run({"x": x})["y"]
    assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.shape, x.tobytes())


@pytest.mark.parametrize("kind", [object, str])
def test_strings_are_object_arrays(kind):
    y = echo(helper.make_tensor_type_proto(TensorProto.STRING, [1, 3]), np.array([["a", "", "é\0z"]], kind))
    assert (y.dtype, y.tolist()) == (object, [["a", "", "é\0z"]])


def test_strings_that_repeat_or_end_alike_keep_their_text():
    words = [f"{number % 7}{'é' * (number % 2)} same" for number in range(600)] + ["", ""]
    y = echo(helper.make_tensor_type_proto(TensorProto.STRING, None), np.array(words, object))
    assert y.tolist() == words


def test_sequences_are_lists_and_an_empty_optional_is_none():
    tensor = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
    sequence = helper.make_sequence_type_proto(tensor)
    assert [item.tolist() for item in echo(sequence, [X, X[0]])] == [X.tolist(), X[0].tolist()]
    assert echo(sequence, []) == []
    assert echo(helper.make_optional_type_proto(tensor), None) is None
    assert echo(helper.make_optional_type_proto(tensor), X).tolist() == X.tolist()


@pytest.mark.parametrize(
    "sample",
    [
        X.T,
        X[:, ::-2],
        X[:0],
        np.broadcast_to(X[0], (4, 3)),
        X.astype(">f4"),
        np.frombuffer(b"\0" + X.tobytes(), "f4", offset=1)[None],
    ],
    ids=["transposed", "reversed", "empty", "broadcast", "big-endian", "unaligned"],
)
def test_any_layout_is_accepted(sample):
    outputs = tickgraph.Session(RUNNING_SUM).run({"total": sample, "sample": sample})
    np.testing.assert_array_equal(outputs["twice"], 4 * sample)


@pytest.mark.parametrize("sample", [X, X.T, X[1:, 1:]], ids=["dense", "transposed", "offset"])
def test_dlpack_goes_in_and_out(sample):
    outputs = tickgraph.Session(RUNNING_SUM).run({"total": OnlyDLPack(sample), "sample": sample})
    np.testing.assert_array_equal(np.from_dlpack(outputs["next_total"]), 2 * sample)


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack])
def test_bound_arrays_are_shared_and_kept_alive(wrap):
    session = tickgraph.Session(RUNNING_SUM)
    sample, twice = X.copy(), np.zeros(8, np.float32)
    session.bind_input("total", wrap(X + 1))
    session.bind_input("sample", wrap(sample))
    session.bind_output("twice", wrap(twice))
    gc.collect()
    sample[:] = 10
    result = session.run()["twice"]
    assert np.shares_memory(result, twice)
    np.testing.assert_array_equal(result, 2 * (X + 11))
    with pytest.raises(tickgraph.Error, match=r"input 'sample'.*contiguous"):
        session.bind_input("sample", wrap(X.T))


def test_a_read_only_tensor_is_read_and_never_written():
    session = tickgraph.Session(RUNNING_SUM)
    content = X.tobytes()
    frozen = OnlyDLPack(np.frombuffer(content, np.float32).reshape(X.shape))
    for write in (lambda: session.bind_output("twice", frozen), lambda: session.copy(X + 1, frozen)):
        with pytest.raises(tickgraph.InvalidArgumentError, match="read-only"):
            write()
    session.bind_input("total", frozen)
    np.testing.assert_array_equal(session.run({"sample": frozen})["twice"], 4 * X)
    assert content == X.tobytes()


def test_a_tensor_that_exports_a_copy_cannot_be_bound():
    session = tickgraph.Session(RUNNING_SUM)
    copying = OnlyDLPack(X)
    copying.__dlpack__ = functools.partial(X.__dlpack__, copy=True)
    for bind, name in ((session.bind_input, "total"), (session.bind_output, "twice")):
        with pytest.raises(tickgraph.InvalidArgumentError, match="gives a copy"):
            bind(name, copying)
    np.testing.assert_array_equal(session.run({"total": copying, "sample": X})["twice"], 4 * X)


def test_a_tensor_on_another_device_is_refused_before_it_is_asked_for():
    elsewhere = SimpleNamespace(__dlpack__=None, __dlpack_device__=lambda: (2, 1))
    with pytest.raises(tickgraph.InvalidArgumentError, match="on cuda:1, but the session is on cpu"):
        tickgraph.Session(RUNNING_SUM).run({"total": elsewhere, "sample": X})


def test_pytorch_is_asked_on_the_tensors_own_device(monkeypatch):
    current = [0]

    @contextlib.contextmanager
    def device(index):
        current.append(index)
        yield
        current.pop()

    class Tensor:
        def __dlpack__(self, stream, max_version):
            return current[-1], stream

    cuda = SimpleNamespace(current_device=lambda: current[-1], device=device)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=cuda))
    assert cuda_capsule(Tensor(), 1, 77) == (1, 77)
    assert current == [0]


def test_pytorch_tensors_go_in_and_out():
    torch = pytest.importorskip("torch")
    session = tickgraph.Session(RUNNING_SUM)
    sample, twice = torch.from_numpy(X).T, torch.zeros(3, 2)
    session.bind_output("twice", twice)
    assert torch.equal(
        torch.from_dlpack(session.run({"total": sample, "sample": sample})["next_total"]), 2 * sample
    )
    assert torch.equal(twice, 4 * sample)
    halves = echo(helper.make_tensor_type_proto(TensorProto.BFLOAT16, None), sample.bfloat16())
    assert (halves.dtype, halves.tolist()) == (ml_dtypes.bfloat16, X.T.tolist())


def test_a_read_only_array_is_no_output():
    with pytest.raises(tickgraph.Error, match="writable"):
        tickgraph.Session(RUNNING_SUM).bind_output("twice", np.frombuffer(bytes(24), np.float32))


def test_a_run_keeps_no_input_and_its_results_last():
    session = tickgraph.Session(RUNNING_SUM)
    references = sys.getrefcount(X)
    first = session.run({"total": X, "sample": X})["twice"]
    session.run({"total": X + 1, "sample": X})
    with pytest.raises(tickgraph.Error):
        session.run({"total": X})
    assert sys.getrefcount(X) == references
    del session
    assert not first.flags.owndata
    np.testing.assert_array_equal(first, 4 * X)


def test_a_default_holds_unless_a_run_overrides_it():
    session = tickgraph.Session(
        parse("scaled (float[3] x, float factor = {2}) => (float[3] y) { y = Mul(x, factor) }")
    )
    assert [port.has_default for port in session.inputs] == [False, True]
    for given, factor in [({}, 2), ({"factor": 5}, 5), ({}, 2)]:
        assert session.run({"x": X[0]} | given)["y"].tolist() == [0, factor, 2 * factor]


@pytest.mark.parametrize(
    "dtype", [ml_dtypes.int4, ml_dtypes.int2, ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e5m2]
)
def test_narrow_types_mean_what_ml_dtypes_means(dtype):
    x = np.array([-2, -1, 0, 1], np.float32)
    narrow = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    (down,) = run_node(helper.make_node("Cast", ["x"], ["y"], to=narrow), [x])
    (up,) = run_node(helper.make_node("Cast", ["x"], ["y"], to=TensorProto.FLOAT), [x.astype(dtype)])
    assert (down.dtype, down.tobytes(), up.tolist()) == (dtype, x.astype(dtype).tobytes(), x.tolist())


def test_python_numbers_take_the_declared_type():
    assert tickgraph.Session(RUNNING_SUM).run({"total": [[1]], "sample": [[0.5]]})["twice"].tolist() == [[3]]
    session = tickgraph.Session(COUNTER)
    assert session.run({"limit": 3})["count"] == session.run({"limit": np.int64(3)})["count"] == 3
    for bad in (2.5, 2**70, "many", object(), np.float32(3), np.array(3j)):
        with pytest.raises(tickgraph.InvalidArgumentError, match="limit"):
            session.run({"limit": bad})
