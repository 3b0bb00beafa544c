"""Reading a loop's rows while it runs, and compiling ahead."""

import logging

import numpy as np
import pytest
import small_models
import tickgraph

DEVICES = [device.name for device in tickgraph.devices() if device.available]
SQUARES = small_models.parse("""
squares (int64 limit, int64 divisor) => (int64 sum, int64[n] numbers, int64[n] squares) <int64 zero = {0}> {
    sum, numbers, squares = Loop(limit, , zero)
        <body = body (int64 trip, bool go, int64 before)
            => (bool on, int64 after, int64 number, int64 square) {
            on = Identity(go)
            left = Sub(divisor, trip)
            number = Div(trip, left)
            square = Mul(trip, trip)
            after = Add(before, square)
        }>
}""")


@pytest.mark.parametrize("device", DEVICES)
def test_rows_come_in_order_and_then_the_results(device):
    rows = tickgraph.Session(SQUARES, device).stream({"limit": 3, "divisor": 9}, streamed="squares")
    assert [next(rows) for _ in range(3)] == [0, 1, 4]
    with pytest.raises(StopIteration) as end:
        next(rows)
    assert (end.value.value["sum"], end.value.value["squares"].tolist()) == (5, [0, 1, 4])


@pytest.mark.parametrize("device", DEVICES)
def test_leaving_early_cancels_an_endless_run(device):
    session = tickgraph.Session(SQUARES, device)
    for square in session.stream({"limit": 2**62, "divisor": -1}, ["squares"]):
        if square == 25:
            break
    assert 6 <= session.node_states()[0].trips <= 9
    assert session.run({"limit": 3, "divisor": 9})["sum"] == 5


def test_a_failure_comes_after_the_rows_before_it():
    rows = tickgraph.Session(SQUARES).stream({"limit": 9, "divisor": 3})
    assert [next(rows) for _ in range(3)] == [0, 0, 2]
    with pytest.raises(tickgraph.RunError, match="zero"):
        next(rows)


def test_only_a_stacked_output_is_streamed():
    with pytest.raises(tickgraph.InvalidArgumentError, match="'sum'"):
        next(tickgraph.Session(SQUARES).stream({"limit": 1, "divisor": 3}, streamed="sum"))
    with pytest.raises(tickgraph.InvalidArgumentError, match="stack"):
        next(tickgraph.Session(small_models.COUNTER).stream({"limit": 1}))


@pytest.mark.parametrize("device", DEVICES)
def test_prepare_compiles_and_leaves_fed_state_alone(device, caplog):
    session = tickgraph.Session(small_models.RUNNING_SUM, device)
    ones = np.ones((2, 3), np.float32)
    session.feed_back("next_total", "total", ones)
    caplog.set_level(logging.INFO, "tickgraph")
    tickgraph.set_log_level(logging.INFO)
    try:
        session.prepare({"sample": (2, 3)})
        assert any(message.startswith("compiled") for message in caplog.messages)
        assert not any(state.executed for state in session.node_states())
        caplog.clear()
        np.testing.assert_array_equal(session.run({"sample": ones})["twice"], 4 * ones)
    finally:
        tickgraph.set_log_level(None)
    assert not caplog.messages


def test_prepare_runs_no_loop_and_names_what_it_lacks():
    tickgraph.Session(small_models.COUNTER).prepare(small_models.FOREVER, timeout=60)
    with pytest.raises(tickgraph.InvalidArgumentError, match="'sample'"):
        tickgraph.Session(small_models.RUNNING_SUM).prepare({"total": (2, 3)})
