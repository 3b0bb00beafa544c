"""The examples that need no download."""

import os
from pathlib import Path

import numpy as np
import pytest
import small_exports
import speculative
import tickgraph
import transducer
from small_exports import WEIGHTS, greedy, logits_after


def test_speculative_decoding_gives_the_large_models_tokens(tmp_path, monkeypatch, device):
    large = tickgraph.Model(small_exports.plain(tmp_path / "large") / "model.onnx")
    with monkeypatch.context() as patch:
        patch.setitem(WEIGHTS, "head", np.round(WEIGHTS["head"]))
        small = tickgraph.Model(small_exports.plain(tmp_path / "small") / "model.onnx")
    session = tickgraph.Session(speculative.speculative_decoding(large, small), device)
    tokens = session.run({"prompt": [5, 9, 2], "max_new_tokens": 30})["tokens"]
    assert tokens.tolist() == greedy(logits_after, [5, 9, 2], 30)
    trips = {state.name: state.trips for state in session.node_states()}
    assert 0 < trips["accept"] < trips["draft"] == speculative.DRAFTS * trips["rounds"]
    assert 30 <= trips["accept"] + trips["rounds"] <= 30 + speculative.DRAFTS


def test_transducer(capsys):
    model = Path(os.environ.get("TICKGRAPH_TEST_DATA", "../shared"), "models/openutau_g2p_rnnt/model.onnx")
    if not model.exists():
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"the test data {model} is missing")
    transducer.main(str(model), "graph")
    assert capsys.readouterr().out == "graph: g r ae f, with phonemes and blanks [4, 5]\n"
