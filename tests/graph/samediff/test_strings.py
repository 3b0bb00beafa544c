"""The two layouts of stored strings."""

import numpy as np
import pytest
import tickgraph
from flat_graph import CONSTANT, FlatGraph, flat_array

UTF8 = 50


def java(offsets):
    return np.array([len(offsets) - 1, *offsets], ">i8").tobytes()


def native(offsets):
    return np.array(offsets, "<i8").tobytes()


def read(shape, payload):
    graph = FlatGraph()
    array = flat_array(np.zeros(shape, np.uint8)) | {1: np.frombuffer(payload, np.uint8), 2: np.int8(UTF8)}
    graph.node(
        "identity", graph.variable("words", np.uint8, CONSTANT, {2: np.int8(UTF8), 4: array}), name="y"
    )
    return graph.session().run()["y"].tolist()


@pytest.mark.parametrize("header", [java, native])
@pytest.mark.parametrize("words", ["one", "", ["", "a" * 300], [["é", ""], ["two", "three"]]])
def test_both_layouts_are_read(header, words):
    encoded = [word.encode() for word in np.ravel(words)]
    assert read(np.shape(words), header(np.cumsum([0, *map(len, encoded)])) + b"".join(encoded)) == words


@pytest.mark.parametrize("header", [java, native])
@pytest.mark.parametrize("offsets", [[0, 2, 1], [0, 1, 4], [0, -1, 3], [0, 3], [0]])
def test_offsets_must_fit_the_text(header, offsets):
    with pytest.raises(tickgraph.InvalidModelError, match="strings are damaged"):
        read((2,), header(offsets) + b"abc")
