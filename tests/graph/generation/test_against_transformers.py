"""Real and seeded exports against transformers. Set TICKGRAPH_TEST_REAL_MODELS=1 to download and run them."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

if not os.environ.get("TICKGRAPH_TEST_REAL_MODELS"):
    pytest.skip(
        "real models need TICKGRAPH_TEST_REAL_MODELS=1, and gigabytes of downloads", allow_module_level=True
    )

import fetch_models
import log_mel
import tickgraph

DEVICE = os.environ.get("TICKGRAPH_TEST_DEVICE", "cpu")
SPEECH = Path(os.environ.get("TICKGRAPH_TEST_DATA", "../shared"), "models/silero_vad/speech_16k.wav")
SEARCHES = [{}, {"repetition_penalty": 1.3}, {"num_beams": 3}, {"num_beams": 4, "length_penalty": 0.5}]


def check(folder, source, requests, scratch, *architecture):
    np.save(scratch / "requests.npy", requests)
    python = fetch_models.tool("optimum-cli", fetch_models.EXPORT_PACKAGES).with_name("python")
    script = Path(__file__).with_name("transformers_peer.py")
    output = subprocess.check_output([python, script, source, scratch / "requests.npy", *architecture])
    session = tickgraph.Session(folder, device=DEVICE)
    for request, expected in zip(requests, json.loads(output), strict=True):
        options = {name: value for name, value in request.items() if np.ndim(value) < 2}
        assert session.run(request)["tokens"].tolist() == expected, options


def check_real(name, inputs, scratch):
    requests = [each | search | {"max_new_tokens": 40} for each in inputs for search in SEARCHES]
    check(fetch_models.fetch(name).parent, fetch_models.SOURCES[name].repository, requests, scratch)


def padded(rows, side):
    """The tokens and the mask. transformers penalises padding too, so a row pads with its own token."""
    longest = max(map(len, rows))
    widths = [(longest - len(row), 0) if side == "left" else (0, longest - len(row)) for row in rows]
    tokens = [np.pad(row, width, "edge") for row, width in zip(rows, widths, strict=True)]
    mask = [np.pad(np.ones_like(row), width) for row, width in zip(rows, widths, strict=True)]
    return np.array(tokens), np.array(mask)


def tokenized(name, texts, side):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(fetch_models.fetch(name).with_name("tokenizer.json"))).compile()
    return padded([tokenizer.encode(text).ids for text in texts], side)


@pytest.mark.parametrize("name", ["smollm2", "smollm2_gqa", "distilgpt2_folder"])
def test_language_model(name, tmp_path):
    chat = "<|im_start|>user\nName a colour.<|im_end|>\n<|im_start|>assistant\n"
    alone, _ = tokenized(name, ["The history of the bicycle begins"], "left")
    batch, mask = tokenized(name, [chat, "Two and two make", "A"], "left")
    check_real(name, [{"prompt": alone}, {"prompt": batch, "prompt_mask": mask}], tmp_path)


def test_t5(tmp_path):
    texts = [
        "translate English to German: The house is wonderful, and the garden is large.",
        "cola sentence: Hi.",
    ]
    inputs = []
    for batch in (texts[:1], texts):
        ids, mask = tokenized("t5_small", batch, "right")
        inputs.append(
            {"prompt": np.zeros((len(batch), 1), np.int64), "input_ids": ids, "attention_mask": mask}
        )
    check_real("t5_small", inputs, tmp_path)


def test_whisper(tmp_path):
    features = log_mel.read_features(SPEECH)
    english = np.array([[50258, 50259, 50359, 50363]])
    check_real("whisper_tiny", [{"prompt": english, "input_features": features}], tmp_path)
    detecting = {"prompt": english[:, :1], "input_features": features, "max_new_tokens": 60}
    check(fetch_models.fetch("whisper_tiny").parent, "openai/whisper-tiny", [detecting], tmp_path)


ARCHITECTURES = "bart bloom falcon gemma gpt_bigcode gpt_neox gptj marian mistral mt5 opt phi qwen2 qwen3"


@pytest.mark.parametrize("architecture", ARCHITECTURES.split())
def test_seeded_architecture(architecture, tmp_path):
    rows = [np.random.default_rng(length).integers(3, 96, length) for length in (7, 4, 1)]
    if architecture in ("bart", "marian", "mt5"):
        tokens, mask = padded(rows, "right")
        start = np.full((3, 1), 0 if architecture == "mt5" else 1)
        batch = {"prompt": start, "input_ids": tokens, "attention_mask": mask}
    else:
        tokens, mask = padded(rows, "left")
        batch = {"prompt": tokens, "prompt_mask": mask}
    inputs = [batch, {name: value[:1] for name, value in batch.items()}]
    searches = [*SEARCHES, {"num_beams": 1}, {"num_beams": 3, "stop_tokens": [*range(10, 20)]}]
    requests = [each | search | {"max_new_tokens": 20} for each in inputs for search in searches]
    check(tmp_path / "model", tmp_path / "model", requests, tmp_path, architecture)
