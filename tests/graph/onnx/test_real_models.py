"""Real exports against ONNX Runtime. Set TICKGRAPH_TEST_REAL_MODELS=1 to download, export and run them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

if not os.environ.get("TICKGRAPH_TEST_REAL_MODELS"):
    pytest.skip(
        "real models need TICKGRAPH_TEST_REAL_MODELS=1, and gigabytes of downloads", allow_module_level=True
    )

import onnx
import onnxruntime
import tickgraph

FETCH = Path(__file__).parents[3] / "tools" / "fetch_models.py"
random = np.random.default_rng(0)


def fetch(name):
    return subprocess.check_output([sys.executable, FETCH, name], text=True).strip()


class Pair:
    """One model in both runtimes."""

    def __init__(self, model):
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = 1
        # Without this, x86 processors that lack VNNI saturate sums of 8-bit products.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self.peer = onnxruntime.InferenceSession(model, options)
        self.ours = tickgraph.Session(model, device=os.environ.get("TICKGRAPH_TEST_DEVICE", "cpu"))

    def run(self, inputs):
        names = [output.name for output in self.peer.get_outputs()]
        return self.ours.run(inputs), dict(zip(names, self.peer.run(None, inputs), strict=True))

    def check(self, inputs):
        actual, expected = self.run(inputs)
        assert list(actual) == list(expected)
        for name, wanted in expected.items():
            # Rounding errors grow with the largest numbers in a tensor.
            atol = 1e-4 * max(1, np.abs(wanted).max())
            np.testing.assert_allclose(actual[name], wanted, rtol=1e-3, atol=atol, err_msg=name, strict=True)
        return actual


def normal(*shape):
    return random.standard_normal(shape, dtype=np.float32)


def sentences(batch, length):
    ids = random.integers(1000, 20000, (batch, length))
    mask = np.ones_like(ids)
    mask[1:, -3:] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("resnet50", [(1, 3, 224, 224), (2, 3, 160, 192)]),
        ("vit", [(1, 3, 224, 224), (2, 3, 224, 224)]),
        ("whisper_encoder", [(1, 80, 3000), (2, 80, 3000)]),
    ],
)
def test_models_of_one_input(name, shapes):
    pair = Pair(fetch(name))
    for shape in shapes:
        pair.check({pair.ours.inputs[0].name: normal(*shape)})


def test_minilm():
    pair = Pair(fetch("minilm"))
    for shape in [(1, 128), (3, 17)]:
        pair.check(sentences(*shape))


def test_minilm_int8_matches_between_its_quantisers():
    """A last bit that differs before a quantiser can become a whole step after it, and grows from layer to
    layer, also between ONNX Runtime's own optimisation levels. So each quantiser gets the same input in both.
    """
    model = onnx.load(fetch("minilm_int8"))
    quantisers = [node for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"]
    cuts = [node.input[0] for node in quantisers]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in cuts)
    whole = Pair(model.SerializeToString())
    for node in quantisers:
        node.input[0] += "/given"
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(node.input[0], onnx.TensorProto.FLOAT, None)
        )
    pieces = Pair(model.SerializeToString())
    for shape in [(1, 128), (3, 17)]:
        inputs = sentences(*shape)
        _, expected = whole.run(inputs)
        pieces.check(inputs | {name + "/given": expected[name] for name in cuts})


def test_minilm_int8_is_as_close_to_the_float_model():
    exact, quantised = Pair(fetch("minilm")), Pair(fetch("minilm_int8"))
    for shape in [(1, 128), (3, 17)]:
        inputs = sentences(*shape)
        (truth,) = exact.peer.run(None, inputs)
        ours, theirs = (np.linalg.norm(side["last_hidden_state"] - truth) for side in quantised.run(inputs))
        assert ours < 1.1 * theirs


def test_whisper_decoder():
    pair = Pair(fetch("whisper_decoder"))
    for batch, length in [(1, 4), (2, 11)]:
        tokens = random.integers(0, 50000, (batch, length))
        pair.check({"input_ids": tokens, "encoder_hidden_states": normal(batch, 1500, 384)})


def test_piper_without_noise():
    pair = Pair(fetch("piper"))
    for length in [21, 58]:
        phonemes = random.integers(3, 120, (1, length))
        scales = np.array([0, 1, 0], np.float32)
        pair.check({"input": phonemes, "input_lengths": np.array([length]), "scales": scales})


def test_distilgpt2_generates_the_same_32_tokens():
    pair = Pair(fetch("distilgpt2"))
    caches = [port.name for port in pair.ours.inputs if port.name.startswith("past_key_values")]
    for batch, length in [(1, 5), (2, 12)]:
        tokens = random.integers(0, 50000, (batch, length))
        past = {name: np.zeros((batch, 12, 0, 64), np.float32) for name in caches}
        for step in range(32):
            total = length + step
            actual, expected = pair.run(
                {
                    "input_ids": tokens,
                    "attention_mask": np.ones((batch, total), np.int64),
                    "position_ids": np.tile(np.arange(total - tokens.shape[1], total), (batch, 1)),
                    "use_cache_branch": np.array([step > 0]),
                    **past,
                }
            )
            # Logits reach 150, and each runtime's are up to 2e-4 from those of float64.
            np.testing.assert_allclose(
                actual["logits"], expected["logits"], rtol=1e-3, atol=4e-4, strict=True
            )
            tokens = actual["logits"][:, -1:].argmax(-1)
            np.testing.assert_array_equal(tokens, expected["logits"][:, -1:].argmax(-1))
            past = {name: actual[name.replace("past_key_values", "present")] for name in caches}
            if step < 2:
                assert [node.branch for node in pair.ours.node_states() if node.op == "If"] == [step]
