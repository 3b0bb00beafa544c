"""Each scenario runs in an interpreter of its own, so that its children can exit as programs do."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import tickgraph
from small_models import COUNTER, FOREVER, RUNNING_SUM, parse

SQUARE = parse("g (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }")
TWICE = parse("g (float[n] x) => (float[n] y) { y = test.Twice(x) }")


def in_child(body):
    """The child leaves through the interpreter's whole exit, unless `body` ends it sooner."""
    if (child := os.fork()) == 0:
        signal.alarm(60)
        body()
        sys.exit()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def check_square(session, size=256):
    inputs = {"x": np.ones((size, size), np.float32)}
    assert (session.run(inputs)["y"] == size).all()
    session.start(inputs)
    assert (session.wait()["y"] == size).all()


def warmed_sessions():
    for threads in (1, 2, 5):
        sessions = [tickgraph.Session(SQUARE, threads=threads)]
        check_square(sessions[0])

        def run(sessions=sessions, threads=threads):
            check_square(sessions[0])
            check_square(sessions[0], 300)
            # This thread, the helpers, and the one that `start` made.
            assert len(os.listdir("/proc/self/task")) >= threads + 1
            in_child(lambda: check_square(sessions[0]))

        in_child(run)
        in_child(sessions.clear)
        in_child(lambda: None)
        check_square(sessions[0])


def bindings_and_fed_state():
    session = tickgraph.Session(RUNNING_SUM)
    session.bind_input("sample", np.ones((1, 1), np.float32))
    session.feed_back("next_total", "total", np.zeros((1, 1), np.float32))
    session.run()

    def second_run():
        assert session.run()["twice"] == 4

    in_child(second_run)
    second_run()


def a_run_that_was_started():
    sessions = [tickgraph.Session(COUNTER, profile=True)]
    sessions[0].start(FOREVER)

    def wait():
        with pytest.raises(tickgraph.CancelledError, match="before this process was forked"):
            sessions[0].wait()
        assert sessions[0].run({"limit": 3}) == {"count": 3}
        sessions[0].start({"limit": 4})
        assert sessions[0].wait() == {"count": 4}

    for body in (wait, sessions.clear, lambda: None):
        in_child(body)
    sessions[0].cancel()
    with pytest.raises(tickgraph.CancelledError, match="cancelled at"):
        sessions[0].wait()


def locks_that_another_thread_holds():
    """A shape rule is called under the engine's lock, and a log handler under the log's too."""
    parent, arrived, go_on = os.getpid(), threading.Semaphore(0), threading.Semaphore(0)

    def pause(place):
        if os.getpid() == parent and threading.current_thread() is other and place not in paused:
            paused.add(place)
            arrived.release()
            go_on.acquire()

    def infer(inputs, attributes):
        pause("shape rule")
        return inputs

    other, paused = None, set()
    twice = tickgraph.CustomOp("test", "Twice", infer, lambda inputs, attributes: [2 * inputs[0]])
    model = tickgraph.Model(TWICE, custom_ops=[twice])
    busy, idle = tickgraph.Session(model), tickgraph.Session(model)
    idle.run({"x": [1, 2]})
    logging.getLogger("tickgraph").setLevel(logging.INFO)
    logging.getLogger("tickgraph").addFilter(lambda record: pause("log"))
    tickgraph.set_log_level(logging.INFO)

    def run():
        assert idle.run({"x": [1, 2, 3]})["y"].tolist() == [2, 4, 6]
        with pytest.raises(tickgraph.InvalidArgumentError, match="when this process was forked"):
            busy.run({"x": [1]})

    other = threading.Thread(target=busy.run, args=({"x": [1] * 5},), daemon=True)
    other.start()
    for _ in range(2):
        assert arrived.acquire(timeout=60)
        in_child(run)
        go_on.release()
    other.join()


def threads_that_keep_busy():
    model, done = tickgraph.Model(SQUARE), threading.Event()
    session = tickgraph.Session(model, threads=2)
    check_square(session)

    def churn():
        own = tickgraph.Session(model, threads=2)
        while not done.is_set():
            for size in range(2, 40):
                check_square(own, size)
                own.trim()
            check_square(tickgraph.Session(SQUARE), 3)

    def run():
        check_square(session, 150)
        check_square(tickgraph.Session(SQUARE), 4)
        os._exit(0)

    others = [threading.Thread(target=churn, daemon=True) for _ in range(2)]
    for thread in others:
        thread.start()
    for _ in range(40):
        time.sleep(0.001)
        in_child(run)
    assert all(thread.is_alive() for thread in others)
    done.set()
    for thread in others:
        thread.join()


def ctrl_c_in_a_child_of_another_thread():
    session, statuses = tickgraph.Session(COUNTER), []

    def fork():
        if (child := os.fork()) == 0:
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            start = time.monotonic()
            try:
                session.run(FOREVER, timeout=30)
            finally:
                os._exit(time.monotonic() - start >= 30)
        statuses.append(os.waitpid(child, 0)[1])

    thread = threading.Thread(target=fork)
    thread.start()
    thread.join()
    assert statuses == [0]


def a_gpu_session(device):
    model = tickgraph.Model(SQUARE)
    session = tickgraph.Session(model, device)
    check_square(session, 8)
    held = [session, session.run({"x": np.ones((8, 8), np.float32)}, keep_on_device=True)["y"]]
    del session

    def refused():
        for use in (held[0].run, held[0].trim, held[1].numpy, lambda: tickgraph.Session(model, device)):
            with pytest.raises(tickgraph.DeviceError, match="does not survive a fork"):
                use()
        assert [each.name for each in tickgraph.devices() if each.available and device in each.name] == []
        check_square(tickgraph.Session(model))

    for body in (refused, held.clear, lambda: None):
        in_child(body)
    check_square(held[0], 8)
    assert (held[1].numpy() == 8).all()


def play(scenario, *arguments):
    command = [sys.executable, "-W", "ignore", __file__, scenario.__name__, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "scenario",
    [
        warmed_sessions,
        bindings_and_fed_state,
        a_run_that_was_started,
        locks_that_another_thread_holds,
        threads_that_keep_busy,
        ctrl_c_in_a_child_of_another_thread,
    ],
)
def test_a_child_survives(scenario):
    play(scenario)


@pytest.mark.parametrize("device", ["cuda", "opencl"])
def test_a_child_is_refused_its_parents_gpu(device):
    if not any(each.available and each.name.startswith(device) for each in tickgraph.devices()):
        pytest.skip(f"no {device} device")
    play(a_gpu_session, device)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
