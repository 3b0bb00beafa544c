"""Small files that ask for too much are refused by name, in a process that may take 1 GiB."""

import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper
from small_models import parse


def filled(*shape):
    sizes = ", ".join(map(str, shape))
    return parse(f"g () => (y) <int64[{len(shape)}] shape = {{{sizes}}}> {{ y = ConstantOfShape(shape) }}")


def nested_functions(depth, calls):
    """Each function calls the next `calls` times."""
    model = parse("g (float[1] x) => (y) { y = test.F0(x) }")
    for level in range(depth + 1):
        op, domain = (f"F{level + 1}", "test") if level < depth else ("Neg", "")
        nodes = [helper.make_node(op, [f"v{i}"], [f"v{i + 1}"], domain=domain) for i in range(calls)]
        model.functions.append(
            helper.make_function("test", f"F{level}", ["v0"], [f"v{calls}"], nodes, model.opset_import)
        )
    return model


def sparse(length):
    model = parse("g () => (y) { y = Neg(w) }")
    values, indices = numpy_helper.from_array(np.ones(1, "f"), "w"), numpy_helper.from_array(np.array([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [length]))
    return model


CASES = {
    "rank": (filled(*[1] * 13), "at most 12"),
    "elements": (filled(2**21, 2**21), "past the limit"),
    "overflow": (filled(2**62, 2**62), "past the limit"),
    "memory": (filled(2**31), "could not allocate 8589934592 bytes"),
    "nesting": (nested_functions(500, 1), "nest more than 128 deep"),
    "nodes": (nested_functions(40, 2), "unfolds to more than"),
    "sparse": (sparse(2**33), "unfolds to more than"),
}


@pytest.mark.parametrize(("model", "cause"), CASES.values(), ids=CASES)
def test_refusal_under_a_cap(model, cause, tmp_path):
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    done = subprocess.run(
        [Path(os.environ["TICKGRAPH_BUILD"], "bin/tickgraph"), "bench", tmp_path / "model.onnx"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
        check=False,
    )
    assert done.returncode == 1
    assert cause in done.stderr
