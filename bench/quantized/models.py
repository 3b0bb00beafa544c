"""The quantised and float16 models, their float32 originals, and their inputs.

`make.py` makes them, beside the fetched models.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from cpu import cases
from workloads import Arrays

EXPORTERS = cases.CACHE / "exporters" / "bin" / "python"
SMOLLM2_LAYERS, SMOLLM2_CACHE_HEADS, SMOLLM2_HEAD_SIZE = 30, 3, 64
# The tokens that a decoding step finds in its cache.
CONTEXT = 16


@dataclass(frozen=True)
class Case:
    name: str
    model: str
    original: str
    inputs: Callable[[], Arrays]
    # Sound is compared by its spectrum, since a small change in pitch moves every later sample.
    is_sound: bool = False
    # The share of memory bandwidth means something only where each weight is read once, for one row.
    is_token: bool = False
    has_llama: bool = False
    # Where one input's error is mostly chance, it is averaged with these inputs' errors.
    further_inputs: tuple[Callable[[], Arrays], ...] = ()


def folder_of(name: str) -> Path:
    if not any((cases.FETCHED / name).glob("*")):
        raise cases.MissingModelError(f"./dev exec python bench/quantized/make.py {name}")
    return cases.FETCHED / name


def path_of(name: str) -> Path:
    return folder_of(name) / "model.onnx"


def tokens(past: int, count: int) -> Arrays:
    rng = np.random.default_rng(0)
    shape = (1, SMOLLM2_CACHE_HEADS, past, SMOLLM2_HEAD_SIZE)
    cache = {
        f"past_key_values.{layer}.{part}": rng.normal(0, 0.1, shape).astype(np.float32)
        for layer in range(SMOLLM2_LAYERS)
        for part in ("key", "value")
    }
    ids = rng.integers(100, 20000, (1, count))
    return {"input_ids": ids, "attention_mask": np.ones((1, past + count), np.int64)} | cache


def spectrogram() -> Arrays:
    return {"input_features": np.random.default_rng(0).normal(0, 0.5, (1, 80, 3000)).astype(np.float32)}


def phonemes() -> Arrays:
    rng = np.random.default_rng(0)
    return {
        "input_ids": np.array([[0, *rng.integers(43, 69, 16), 0]]),
        "style": rng.normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }


def other_phonemes(seed: int) -> Arrays:
    """In the same voice. Most random voices drive even the float32 model far past full volume."""
    return phonemes() | {"input_ids": np.array([[0, *np.random.default_rng(seed).integers(43, 69, 16), 0]])}


TOKEN = partial(tokens, CONTEXT, 1)
CASES = (
    Case("smollm2_int4_token", "smollm2_int4", "smollm2_gqa", TOKEN, is_token=True, has_llama=True),
    Case("smollm2_int4_prompt_512", "smollm2_int4", "smollm2_gqa", partial(tokens, 0, 512), has_llama=True),
    Case("smollm2_float16_token", "smollm2_float16", "smollm2_gqa", TOKEN, is_token=True),
    Case("smollm2_float32_token", "smollm2_gqa", "smollm2_gqa", TOKEN, is_token=True),
    Case("minilm_dynamic_128", "minilm_int8", "minilm", lambda: cases.sentences(128)[0]),
    Case("whisper_encoder_dynamic", "whisper_encoder_int8", "whisper_encoder", spectrogram),
    Case("resnet50_qdq", "resnet50_qdq", "resnet50", lambda: cases.noise("pixel_values", 1, 3, 224, 224)[0]),
    # A phoneme's length is rounded to whole frames, so one utterance's error can double by a last bit.
    Case(
        "kokoro_dynamic",
        "kokoro_int8",
        "kokoro",
        phonemes,
        is_sound=True,
        further_inputs=tuple(partial(other_phonemes, seed) for seed in range(1, 10)),
    ),
)
