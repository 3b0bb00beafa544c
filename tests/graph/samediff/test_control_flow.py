"""Frames, control dependencies and TensorArrays, in forms that no real file has."""

import numpy as np
import pytest
import tickgraph
from flat_graph import FlatGraph


class Flow(FlatGraph):
    def loop(self, name, starts, invariants, condition, body):
        """TensorFlow's while loop. Both functions take the variables and then the invariants."""
        frame = [self.new_value().id]
        seen = [self.logic("Enter", value, integers=frame) for value in invariants]
        merges = [self.logic("Merge", self.logic("Enter", start, integers=frame)) for start in starts]
        goes_on = self.logic("LoopCond", condition(*merges, *seen), name=name)
        switches = [self.logic("Switch", merge, goes_on, outputs=2) for merge in merges]
        results = body(*(self.node("identity", switch[1]) for switch in switches), *seen)
        for merge, result in zip(merges, results, strict=True):
            self.nodes[merge.id][6].append(self.logic("NextIteration", result).pair())
        return [self.logic("Exit", switch[0]) for switch in switches]

    def count(self, name, limit, start, step, *invariants):
        """Applies `step(i, value, *invariants)` for each i below the limit."""
        return self.loop(
            name,
            [self.node("multiply", limit, 0), start],
            [limit, *invariants],
            lambda i, _, limit, *__: self.node("less", i, limit),
            lambda i, value, _, *seen: [self.node("add", i, 1), step(i, value, *seen)],
        )[1]


def states(session):
    return {state.name: state for state in session.node_states()}


@pytest.fixture(params=[True, False], ids=["optimized", "unoptimized"])
def optimize(request):
    return request.param


def test_loops_nest_and_hold_conditionals(optimize):
    flow = Flow()

    def inner(j, total):
        odd = flow.node("equals", flow.node("floormod", j, 2), 1)
        gate = flow.logic("Switch", total, odd, outputs=2, name="gate")
        return flow.logic("Merge", gate[0], flow.node("add", gate[1], j, name="grow"))

    n = flow.placeholder("n", np.int64)
    flow.node(
        "identity", flow.count("outer", n, 0, lambda i, sum: flow.count("inner", i, sum, inner)), name="y"
    )
    session = flow.session(optimize)
    for n in [6, 0, 1, 9]:
        visits = [j for i in range(n) for j in range(i)]
        odd = [j for j in visits if j % 2]
        assert session.run({"n": np.array(n)}, ["y"])["y"] == sum(odd)
        state = states(session)
        assert (state["outer"].trips, state["inner"].trips) == (n, len(visits))
        assert state["gate"].branch_counts == [len(visits) - len(odd), len(odd)]
        assert (state["grow"].executions, state["grow"].active) == (len(odd), bool(odd))


def test_a_loop_may_lie_on_the_dead_side(optimize):
    flow = Flow()
    gate = flow.logic("Switch", 5, flow.placeholder("p", bool), outputs=2, name="gate")
    doubled = flow.count("loop", gate[1], gate[1], lambda _, value: flow.node("add", value, value))
    flow.logic("Merge", gate[0], flow.node("identity", doubled, name="inside"), name="y")
    session = flow.session(optimize)
    for p in [True, False, True]:
        assert session.run({"p": np.array(p)}, ["y"])["y"] == (160 if p else 5)
        assert states(session)["loop"].active == p
    with pytest.raises(tickgraph.RunError, match=r"'gate' \(Switch"):
        session.run({"p": np.array(False)}, ["inside"])


def test_control_dependencies_pick_constants_and_guard_assertions(optimize):
    flow = Flow()
    p = flow.placeholder("p", bool)
    gate = flow.logic("Switch", p, p, outputs=2)
    flow.node("identity", gate[0], name="no")
    flow.node("identity", gate[1], name="yes")
    flow.node("Assert", flow.placeholder("fine", bool), name="check", after=["yes"])
    checked = flow.node("identity", 2.0, after=["check"])
    flow.logic("Merge", flow.constant(1.0, after="no"), checked, name="y")
    session = flow.session(optimize)
    assert session.run({"p": np.array(False), "fine": np.array(False)}) == {"y": 1}
    assert session.run({"p": np.array(True), "fine": np.array(True)}) == {"y": 2}
    with pytest.raises(tickgraph.RunError, match=r"'check'.*assertion failed"):
        session.run({"p": np.array(True), "fine": np.array(False)})


def test_tensor_arrays_pass_through_a_loop(optimize):
    flow = Flow()
    x = flow.placeholder("x", np.float32, (-1, 2))
    n = flow.node("size_at", x, integers=[0])
    source, target = (flow.node("create_list", 1, outputs=2) for _ in range(2))
    filled = flow.node("scatter_list", source, flow.node("range", n), x, source[1])

    def step(i, token, source, filled, target):
        row = flow.node("read_list", source, i, filled)
        return flow.node("write_list", target, i, flow.node("multiply", row, i), token)

    written = flow.count("loop", n, target[1], step, source, filled, target)
    flow.node("stack_list", target, written, name="all")
    flow.node("gather_list", target, [2, 1], written, name="some")
    flow.node("size_list", target, written, name="size")
    session = flow.session(optimize)
    for rows in [3, 2000]:
        x = np.arange(2 * rows, dtype=np.float32).reshape(rows, 2)
        expected = x * np.arange(rows)[:, None]
        outputs = session.run({"x": x}, ["all", "some", "size"])
        np.testing.assert_allclose(outputs["all"], expected)
        np.testing.assert_array_equal(outputs["some"], expected[[2, 1]])
        assert outputs["size"] == rows


def test_a_tensor_array_is_split_and_names_a_bad_read():
    flow = Flow()
    array = flow.node("tensorarrayv3", 2, outputs=2)
    token = flow.node("tensorarraysplitv3", array, np.arange(5.0), [2, 3], array[1])
    flow.node("tensorarrayreadv3", array, flow.placeholder("i", np.int64), token, name="read")
    session = flow.session()
    np.testing.assert_array_equal(session.run({"i": np.array(1)})["read"], [2, 3, 4])
    with pytest.raises(tickgraph.RunError, match="'read'"):
        session.run({"i": np.array(2)})


def test_broken_wiring_is_refused():
    def refusal(build):
        flow = Flow()
        build(flow)
        with pytest.raises(tickgraph.InvalidModelError) as caught:
            flow.session()
        return str(caught.value)

    def cycle(flow):
        first = flow.node("add", 1)
        flow.nodes[first.id][6].append(flow.node("identity", first).pair())

    assert "depends on its own result" in refusal(cycle)
    assert "1:0 does not exist" in refusal(lambda flow: flow.node("identity", flow.new_value()))
    assert "belongs to no loop" in refusal(lambda flow: flow.logic("Exit", 1))
    assert "names no frame" in refusal(lambda flow: flow.logic("Enter", 1))
    assert "neither a LoopCond nor an Exit" in refusal(lambda flow: flow.logic("Enter", 1, integers=[1]))
    assert "expected 2 input(s), got 1" in refusal(lambda flow: flow.logic("Switch", 1))
