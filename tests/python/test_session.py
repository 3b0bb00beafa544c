import logging
import pickle
import signal
import subprocess
import sys
import threading
import time
import wave
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import tickgraph
import tickgraph.backend
from small_models import COUNTER, FOREVER, RUNNING_SUM

ONE = np.ones((1, 1), np.float32)
ONES = {"total": ONE, "sample": ONE}


def test_a_session_describes_its_model_and_keeps_the_order_of_outputs():
    session = tickgraph.Session(RUNNING_SUM.SerializeToString())
    assert session.inputs[1] == tickgraph.Port(
        "sample", np.dtype("float32"), ("n", None), False, False, False
    )
    assert list(session.run(ONES)) == [port.name for port in session.outputs] == ["twice", "next_total"]
    assert session.run(ONES, ["next_total"]) == {"next_total": 2}


def test_node_states_have_times_only_when_profiled():
    session = tickgraph.Session(COUNTER)
    session.run({"limit": 4})
    loop, _, add = session.node_states()
    assert (loop.op, loop.trips, loop.branch, loop.outer_ns) == ("Loop", 4, None, None)
    assert (add.path, add.executions, add.parent) == ("0/body/1", 4, loop.id)
    session.run({"limit": 4}, profile=True)
    assert session.node_states()[0].outer_ns > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tickgraph.Session("missing.onnx"), "missing.onnx"),
        (lambda: tickgraph.Session(b"not a model"), "."),
        (lambda: tickgraph.Session(3), "path or bytes"),
        (lambda: tickgraph.Session(COUNTER, device="abacus"), "abacus"),
        (lambda: tickgraph.Session(COUNTER, threads=0), "threads"),
        (lambda: tickgraph.Session(COUNTER, memory_limit=-1), "memory_limit"),
        (lambda: tickgraph.Session(COUNTER).run([1]), "dict"),
        (lambda: tickgraph.Session(COUNTER).run({}), "limit"),
        (lambda: tickgraph.Session(COUNTER).run({"limt": 1}), "'limt'.*'limit'"),
        (lambda: tickgraph.Session(COUNTER).run({"limit": 1}, "count"), "list"),
        (lambda: tickgraph.Session(COUNTER).run({"limit": 1}, timeout=-1), "timeout"),
        (lambda: tickgraph.Session(COUNTER).wait(), "no run"),
        (lambda: tickgraph.Session(RUNNING_SUM).run({**ONES, "total": np.ones((1, 1))}), "total.*float64"),
    ],
)
def test_every_mistake_is_a_tickgraph_error(call, message):
    with pytest.raises(tickgraph.Error, match=message):
        call()


def test_a_timeout_stops_a_loop():
    session = tickgraph.Session(COUNTER)
    with pytest.raises(tickgraph.DeadlineError):
        session.run(FOREVER, timeout=0.2)
    assert session.node_states()[0].trips > 0
    assert session.run({"limit": 2})["count"] == 2


def test_other_threads_go_on_during_a_run_and_may_only_cancel_it():
    session = tickgraph.Session(COUNTER)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(session.run, FOREVER, timeout=60)
        with pytest.raises(tickgraph.Error, match="in use"):
            while not run.done():
                time.sleep(0.1)
                session.reset()
        while not run.done():
            session.cancel()
        assert isinstance(run.exception(), tickgraph.CancelledError)


@pytest.mark.parametrize("in_halves", [False, True])
def test_ctrl_c_stops_a_run(in_halves):
    session = tickgraph.Session(COUNTER)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        if in_halves:
            session.start(FOREVER, timeout=60)
            session.wait()
        else:
            session.run(FOREVER, timeout=60)
    signal.signal(signal.SIGINT, previous)
    assert session.node_states()[0].trips > 0
    session.start({"limit": 3})
    assert session.wait() == {"count": 3}


def test_a_session_pickles_without_its_file(tmp_path):
    onnx.save(RUNNING_SUM, tmp_path / "sum.onnx")
    pickled = pickle.dumps(tickgraph.Session(tmp_path / "sum.onnx", profile=True))
    (tmp_path / "sum.onnx").unlink()
    session = pickle.loads(pickled)
    assert session.run(ONES)["twice"] == 4
    assert session.node_states()[0].outer_ns is not None


def test_silero_streams_with_its_state_fed_back(shared_models):
    folder = shared_models / "silero_vad"
    with wave.open(str(folder / "speech_16k.wav")) as recording:
        samples = np.frombuffer(recording.readframes(-1), "<i2") / np.float32(32768)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (64, 0)), 576)[::512]
    expected = np.loadtxt(folder / "speech_16k_probs.csv", delimiter=",", skiprows=1)[:, 1]

    session = tickgraph.Session(folder / "model.onnx")
    session.feed_back("stateN", "state", np.zeros((2, 1, 128), np.float32))
    for _ in range(2):
        results = [session.run({"input": window[None], "sr": 16000}) for window in windows]
        assert list(results[0]) == ["output"]
        np.testing.assert_allclose([result["output"].item() for result in results], expected, 1e-3, 1e-4)
        session.reset()


def test_the_log_goes_to_logging_once_asked_for(caplog):
    caplog.set_level(logging.DEBUG, "tickgraph")
    tickgraph.Session(COUNTER).run({"limit": 1})
    assert not caplog.records
    tickgraph.set_log_level(logging.DEBUG)
    tickgraph.Session(COUNTER).run({"limit": 1})
    tickgraph.set_log_level(None)
    assert caplog.records


def test_a_host_that_exits_with_live_objects_hears_nothing(tmp_path):
    onnx.save(COUNTER, tmp_path / "counter.onnx")
    script = f"""
import numpy, tickgraph
session = tickgraph.Session("{tmp_path}/counter.onnx")
session.cycle = session
kept = session.run({{"limit": 1}})
session.bind_input("limit", numpy.array(2**62))
session.start()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_host_exits_while_its_daemon_threads_run(tmp_path):
    onnx.save(COUNTER, tmp_path / "counter.onnx")
    script = f"""
import threading, time, tickgraph
def serve(limit):
    session = tickgraph.Session("{tmp_path}/counter.onnx")
    session.run({{"limit": 1}})
    ready.wait()
    while True:
        session.run({{"limit": limit}})
ready = threading.Barrier(4)
for limit in (1, 10**5, 2**62):
    threading.Thread(target=serve, args=[limit], daemon=True).start()
ready.wait()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_the_allocator_serves_the_application_under_the_limit():
    session = tickgraph.Session(RUNNING_SUM, memory_limit=1 << 20)
    buffer = session.allocate(np.float32, (50, 2))
    session.copy(np.arange(100, dtype=np.float32), buffer)
    assert buffer[49].tolist() == [98, 99]
    assert session.memory().by_shape[np.dtype("float32"), 100] >= 400
    assert session.memory().by_holder["application", None] >= 400
    with pytest.raises(tickgraph.OutOfMemoryError):
        session.allocate(np.float32, [1 << 20])
    del buffer
    assert session.memory().cached_bytes >= 400
    session.trim()
    assert session.memory().cached_bytes == 0


def test_the_onnx_backend_runs_models_and_nodes():
    outputs = tickgraph.backend.run_model(RUNNING_SUM, [ONE, 2 * ONE])
    assert (outputs[0], outputs["next_total"]) == (6, 3)
    assert tickgraph.backend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [ONE]) == (-1,)
    assert tickgraph.backend.supports_device("CPU")
    assert not tickgraph.backend.supports_device("CUDA:99")
    with pytest.raises(tickgraph.Error, match="expected the 2 inputs"):
        tickgraph.backend.prepare(RUNNING_SUM).run([ONE])
