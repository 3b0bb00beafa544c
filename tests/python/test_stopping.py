"""Timeouts, cancel and Ctrl-C inside compilation and inside one step."""

import logging
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tickgraph
from onnx import TensorProto, helper, numpy_helper
from small_models import parse

random = np.random.default_rng(0)


def uniform(*shape):
    return random.random(shape, np.float32)


def one_node(op, inputs, **attributes):
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), None)
        for name, value in inputs.items()
    ]
    node = helper.make_node(op, list(inputs), ["y"], "long", **attributes)
    graph = helper.make_graph([node], "g", ports, [helper.make_empty_tensor_value_info("y")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def boxes(count):
    corners = np.arange(count, dtype=np.float32)[None, :, None] + np.array([0, 0, 0.5, 0.5], np.float32)
    return {"boxes": corners, "scores": uniform(1, 1, count), "most": np.array([count])}


def lstm(steps):
    return {"x": uniform(steps, 1, 1), "w": uniform(1, 2048, 1), "r": uniform(1, 2048, 512) / 512}


# An op, its attributes, its inputs for a size, and a size at which it takes seconds.
LONG_STEPS = {
    "suppression": ("NonMaxSuppression", {}, boxes, 200_000),
    "determinant": ("Det", {}, lambda n: {"x": uniform(n, n)}, 3000),
    "matmul": ("MatMul", {}, lambda n: dict.fromkeys("ab", uniform(n, n)), 5000),
    "convolution": ("Conv", {}, lambda n: {"x": uniform(1, 1, 40 * n), "w": uniform(64, 1, n)}, 8000),
    "double matmul": ("MatMul", {}, lambda n: dict.fromkeys("ab", random.random((n, n))), 2500),
    "recurrence": ("LSTM", {"hidden_size": 512}, lstm, 20_000),
    "region pooling": (
        "RoiAlign",
        {"sampling_ratio": 200},
        lambda n: {
            "x": uniform(1, 1, 4, 4),
            "regions": np.tile(np.float32([0, 0, 3, 3]), (n, 1)),
            "images": np.zeros(n, np.int64),
        },
        400_000,
    ),
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", LONG_STEPS)
def test_a_timeout_stops_one_long_step(name, threads):
    op, attributes, inputs_of, size = LONG_STEPS[name]
    small = inputs_of(5)
    session = tickgraph.Session(one_node(op, small, **attributes), threads=threads)
    expected = session.run(small)["y"]
    with pytest.raises(tickgraph.DeadlineError, match="'long'"):
        session.run(inputs_of(size), timeout=0.1)
    assert not session.node_states()[0].executed
    np.testing.assert_array_equal(session.run(small)["y"], expected)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_timeout_stops_one_fused_kernel(threads):
    model = parse("""g (float[n, 1] a, float[1, n] b) => (y) {
        sums = Add(a, b)
        waves = Sin(sums)
        y = ReduceSum(waves)
    }""")
    session = tickgraph.Session(model, threads=threads)
    with pytest.raises(tickgraph.DeadlineError):
        session.run({"a": uniform(200_000, 1), "b": uniform(1, 200_000)}, timeout=0.1)
    assert session.run({"a": [[0], [0]], "b": [[0, 1]]})["y"] == pytest.approx(2 * np.sin(1))


@pytest.mark.parametrize("in_halves", [False, True])
def test_ctrl_c_stops_one_long_step(in_halves):
    inputs = boxes(200_000)
    session = tickgraph.Session(one_node("NonMaxSuppression", inputs))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        if in_halves:
            session.start(inputs)
            session.wait()
        else:
            session.run(inputs)
    signal.signal(signal.SIGINT, previous)
    assert not session.node_states()[0].executed


def layers(count):
    """Has constants to fold, weights to pack and kernels to fuse."""
    nodes, weights = [], []
    for i in range(count):
        weights.append(numpy_helper.from_array(uniform(64, 64) - 0.5, f"w{i}"))
        nodes += [
            helper.make_node("Tanh", [f"w{i}"], [f"folded{i}"]),
            helper.make_node("MatMul", [f"x{i}", f"folded{i}"], [f"product{i}"]),
            helper.make_node("Sin", [f"product{i}"], [f"wave{i}"]),
            helper.make_node("Softmax", [f"wave{i}"], [f"x{i + 1}"]),
        ]
    first, last = (helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, [2, 64]) for i in (0, count))
    graph = helper.make_graph(nodes, "layers", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


@pytest.mark.parametrize("device", ["cpu", "cuda", "opencl"])
def test_a_stop_anywhere_in_compiling_leaves_the_session_usable(device, tmp_path, caplog):
    if not any(each.available and each.name.startswith(device) for each in tickgraph.devices()):
        pytest.skip(f"no {device} device")
    model, inputs = layers(200 if device == "cpu" else 3), {"x0": uniform(2, 64)}
    session = tickgraph.Session(model, device, cache_folder=tmp_path)
    stops, results = 0, None
    caplog.set_level(logging.INFO, "tickgraph")
    tickgraph.set_log_level(logging.INFO)
    try:
        while results is None:
            try:
                results = session.run(inputs, timeout=1e-3 * 1.3**stops)
            except tickgraph.DeadlineError:
                stops += 1
                assert stops > 1 or "compiled" not in caplog.text
    finally:
        tickgraph.set_log_level(None)
    assert stops > 0
    assert "compiled" in caplog.text
    for name, expected in tickgraph.Session(model).run(inputs).items():
        np.testing.assert_allclose(results[name], expected, rtol=1e-4)


def test_a_run_can_be_stopped_while_another_session_compiles():
    arrived, go_on = threading.Event(), threading.Event()

    def infer(inputs, attributes):
        arrived.set()
        assert go_on.wait(60)
        return inputs

    same = tickgraph.CustomOp("test", "Same", infer, lambda inputs, attributes: inputs)
    model = tickgraph.Model(parse("g (float[n] x) => (float[n] y) { y = test.Same(x) }"), custom_ops=[same])
    compiling, waiting = tickgraph.Session(model), tickgraph.Session(model)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(compiling.run, {"x": [1]})
        assert arrived.wait(60)
        with pytest.raises(tickgraph.DeadlineError):
            waiting.run({"x": [2]}, timeout=0.05)
        waiting.start({"x": [2]})
        waiting.cancel()
        with pytest.raises(tickgraph.CancelledError):
            waiting.wait()
        go_on.set()
        assert first.result()["y"] == [1]
    assert waiting.run({"x": [2]})["y"] == [2]
