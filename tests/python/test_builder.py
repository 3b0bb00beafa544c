import numpy as np
import pytest
import small_models
import tickgraph


def test_ops_branches_and_loops():
    graph = tickgraph.Builder("collatz")
    start = graph.input("start", np.int64, ())

    def step(_trip, carried):
        (n,) = carried
        (after,) = graph.if_else((n % 2).equal(0), lambda: [n / 2], lambda: [3 * n + 1], "is_even")
        return tickgraph.Trip([after], after > 1, [after])

    graph.output("path", graph.loop(None, start > 1, [start], step, "until_one")[1])
    session = tickgraph.Session(graph.finish())
    assert session.run({"start": 6})["path"].tolist() == [3, 10, 5, 16, 8, 4, 2, 1]
    states = {state.name: state for state in session.node_states()}
    assert (states["until_one"].trips, states["is_even"].branch_counts) == (8, [2, 6])


def test_attributes_constants_and_defaults():
    graph = tickgraph.Builder()
    x = graph.input("x", np.float32, ["rows", 3], default=[[1, 5, 3]])
    values, places = graph.add_many("TopK", [np.eye(1, dtype=np.float32) @ x, [2]], 2, {"largest": False})
    graph.output("values", values + 0.5)
    graph.output("places", graph.add("Cast", [places], {"to": np.int32}))
    model = graph.finish()
    assert (model.inputs[0].shape, model.inputs[0].has_default) == (("rows", 3), True)
    outputs = tickgraph.Session(model).run()
    np.testing.assert_array_equal(outputs["values"], np.array([[1.5, 3.5]], np.float32), strict=True)
    np.testing.assert_array_equal(outputs["places"], np.array([[0, 2]], np.int32), strict=True)


def test_a_called_model_keeps_its_nodes_in_each_call(tmp_path):
    counter = tickgraph.Model(small_models.COUNTER)
    graph = tickgraph.Builder()

    def step(trip, carried):
        return tickgraph.Trip([carried[0] + graph.call(counter, {"limit": trip}, "inner")["count"]])

    first = graph.call(counter, {"limit": 100}, "outer")["count"]
    graph.output("total", graph.loop(graph.input("trips", np.int64, ()), None, [first], step)[0])
    graph.finish().save(tmp_path / "calls.tg")
    session = tickgraph.Session(tmp_path / "calls.tg")
    assert session.run({"trips": 4})["total"] == 106
    states = session.node_states()
    called = [state for state in states if state.op == "Loop" and state.parent is not None]
    assert [(states[state.parent].name, state.executions, state.trips) for state in called] == [
        ("outer", 1, 100),
        ("inner", 4, 6),
    ]


def test_a_called_model_brings_its_custom_ops():
    twice = tickgraph.CustomOp(
        "test", "Twice", lambda inputs, _: [inputs[0]], lambda inputs, _: [inputs[0] * 2]
    )
    inner = tickgraph.Builder()
    inner.output("y", inner.add(twice, [inner.input("x", np.float32)]))
    outer = tickgraph.Builder()
    outer.output("y", outer.call(inner.finish(), {"x": [1, 2]})["y"])
    assert tickgraph.Session(outer.finish()).run()["y"].tolist() == [2, 4]


def test_mistakes_are_named():
    graph = tickgraph.Builder()
    x = graph.input("x", np.int64, ())
    counter = tickgraph.Model(small_models.COUNTER)
    for mistake, complaint in [
        (lambda: graph.call(counter, {}), "'limit'"),
        (lambda: graph.call(counter, {"limit": x, "limt": x}), "'limt'"),
        (lambda: graph.add("Sofmax", [x]), "no such op"),
        (lambda: graph.add("Neg", x), "expected a list of edges"),
        (lambda: tickgraph.Builder().output("y", x), "another builder"),
        (lambda: bool(x > 0), "use Builder.if_else"),
    ]:
        with pytest.raises(tickgraph.InvalidArgumentError, match=complaint):
            mistake()
    with pytest.raises(ZeroDivisionError):
        graph.if_else(x > 0, lambda: [1 / 0], lambda: [x])
