"""The group `generation`: an export's folder as one graph, from the prompt to the last token.

ONNX Runtime and its GenAI library each race in two versions, the newest first.
"""

import difflib
import sys
import wave
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from clients import environment
from cpu import cases, report
from generation.engines import empty_caches
from quantized.models import EXPORTERS, folder_of
from quantized.processes import Workers
from workloads import Arrays

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples/generation"))

GROUP = "generation"
THREADS = (1, 2)
HEADING = f"{'':26}{'threads':>8}{'tokens':>7}{'agree':>7}{'time':>10}{'ratio':>8}{'first':>10}{'MiB':>7}"
# Rounded activations turn a close choice now and then, so two correct engines agree on only about this share.
LEAST_ROUNDED_AGREEMENT = 0.85
# "Write a long story about a lighthouse keeper.", as SmolLM2's chat template has it.
STORY = [1, 4093, 198, 19161, 253, 986, 1977, 563, 253, 33059, 40061, 30, 2, 198, 1, 520, 9531, 198]
TRANSCRIBE_ENGLISH = [50258, 50259, 50359, 50363]


def story() -> Arrays:
    return {"prompt": np.array([STORY]), "max_new_tokens": np.array(128)}


def speech_samples() -> np.ndarray:
    """Ten seconds at 16 kHz."""
    with wave.open(str(cases.SHARED / "silero_vad/speech_16k.wav")) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(2**15)


def speech() -> Arrays:
    import log_mel

    return {
        "prompt": np.array([TRANSCRIBE_ENGLISH]),
        "max_new_tokens": np.array(200),
        "input_features": log_mel.log_mel(speech_samples()),
    }


@dataclass(frozen=True)
class Case:
    name: str
    folder: str
    request: Callable[[], Arrays]
    # Each is a Python, an engine and its model's folder.
    peers: tuple[tuple[Path | str, str, str], ...]
    is_rounded: bool = True


def whisper(size: str, precision: str) -> Case:
    folder = f"whisper_{size}" if precision == "float32" else f"whisper_{size}_int8"
    peers = (
        (EXPORTERS, "onnxruntime", folder),
        (sys.executable, "onnxruntime", folder),
        (EXPORTERS, f"ctranslate2 {precision}", f"whisper_{size}_ctranslate2"),
    )
    return Case(f"transcribe_{size}_{precision}", folder, speech, peers, precision != "float32")


GENAI_PEERS = tuple(
    (python, "onnxruntime-genai", "smollm2_int4") for python in (environment.PYTHON, EXPORTERS)
)
CASES = (
    Case("story_smollm2_int4", "smollm2_int4", story, GENAI_PEERS),
    *(whisper(size, precision) for size in ("tiny", "base") for precision in ("float32", "int8")),
)


def share_that_follows(folder: Path, prompt: np.ndarray, tokens: np.ndarray) -> float:
    """Of the tokens, those that ONNX Runtime would choose after the same earlier ones.

    A story goes its own way after one other token, so two stories cannot be compared as two transcripts can.
    """
    import onnxruntime

    decoder = onnxruntime.InferenceSession(folder / "model.onnx")
    ids = np.append(prompt, tokens[:-1])[None].astype(np.int64)
    inputs = empty_caches(decoder) | {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return float(np.mean(decoder.run(["logits"], inputs)[0][0, -len(tokens) :].argmax(-1) == tokens))


def measure(case: Case, threads: int, seconds: float, build: Path) -> tuple[str, bool]:
    """A line for each engine, and whether our tokens agree with the first peer's."""
    request, folder = case.request(), folder_of(case.folder)
    if case.peers == GENAI_PEERS:
        environment.python_with(f"onnxruntime-genai=={environment.GENAI_VERSION}")
    with Workers("generation.engines", request, threads, build) as workers:
        ours = workers.start(sys.executable, "tickgraph", folder)
        peers = [workers.start(python, engine, folder_of(model)) for python, engine, model in case.peers]
        workers.time_in_turns([ours, *peers], seconds)

    if "input_features" in request:
        agreement = difflib.SequenceMatcher(
            None, ours.output.tolist(), peers[0].output.tolist(), False
        ).ratio()
    else:
        agreement = share_that_follows(folder, request["prompt"], ours.output)
    lines = []
    for each in (ours, *peers):
        label, agrees = (case.name, f"{agreement:.0%}") if each is ours else (f"  {each.engine}", "")
        ratio = "" if each is ours else report.factor(each.seconds / ours.seconds)
        lines.append(
            f"{label:26}{threads:8}{len(each.output):7}{agrees:>7}{report.duration(each.seconds * 1e6):>10}"
            f"{ratio:>8}{report.duration(each.first_seconds * 1e6):>10}{each.peak_mib:7.0f}"
        )
    return "\n".join(lines), agreement >= (LEAST_ROUNDED_AGREEMENT if case.is_rounded else 1)
