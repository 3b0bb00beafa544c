import pickle

import numpy as np
import pytest
import tickgraph
from small_models import parse

MODEL = parse("""
repeated (float[n] x) => (float[m] y) {
    [mine] r = test.Repeat <times = 2, offset = float[1] {10}> (x)
    y = Neg(r)
}""")


def infer(inputs, attributes):
    dtype, (length,) = inputs[0]
    return [(dtype, [length * attributes["times"][0]])]


def compute(inputs, attributes):
    return [np.repeat(inputs[0], attributes["times"][0]) + attributes["offset"]]


def session_with(compute):
    op = tickgraph.CustomOp("test", "Repeat", infer, compute)
    return tickgraph.Session(tickgraph.Model(MODEL, custom_ops=[op]))


def test_an_imported_model_uses_the_op_at_any_length_and_pickles_with_it():
    with pytest.raises(tickgraph.UnsupportedError, match="Repeat"):
        tickgraph.Model(MODEL)
    session = pickle.loads(pickle.dumps(session_with(compute)))
    assert session.run({"x": [1]})["y"].tolist() == [-11, -11]
    session.start({"x": [1, 2]})
    assert session.wait()["y"].tolist() == [-11, -11, -12, -12]


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (lambda inputs, attributes: attributes["absent"], "(?s)mine.*KeyError: 'absent'"),
        (lambda inputs, attributes: inputs, r"mine.*must be float32 of shape \(2,\)"),
        (lambda inputs, attributes: None, "mine.*one for each output"),
    ],
)
def test_a_fault_of_the_op_fails_the_run_and_names_the_node(broken, message):
    with pytest.raises(tickgraph.RunError, match=message):
        session_with(broken).run({"x": [1]})


def test_ctrl_c_inside_the_op_stays_what_it_is():
    def interrupted(inputs, attributes):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        session_with(interrupted).run({"x": [1]})
