"""The group `clients`: unmodified libraries, on ONNX Runtime and on tickgraph in its place."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from clients.environment import GENAI_VERSION, python_with
from cpu import cases, report
from generation.race import STORY, speech_samples
from quantized.models import folder_of
from quantized.processes import Worker, Workers
from workloads import Arrays

GROUP = "clients"
# Each client keeps its default.
THREADS = (0,)
HEADING = (
    f"{'':26}{'tickgraph':>10}{'ORT':>10}{'ratio':>8}{'first':>10}{'ORT':>10}{'MiB':>7}{'ORT':>7}{'error':>9}"
)
SILERO = cases.SHARED / "silero_vad"
TOLERANCE = 1e-3


def speech() -> Arrays:
    return {"speech": speech_samples()}


def story() -> Arrays:
    return {"prompt": np.array([STORY]), "max_new_tokens": np.array(64)}


@dataclass(frozen=True)
class Case:
    name: str
    version: str
    inputs: Callable[[], Arrays] = dict
    # Most clients bring their own.
    model: Callable[[], Path] = Path
    # The variable that gives the client our C library. Without one, it runs under the Python launcher.
    library_variable: str | None = None


CASES = (
    Case("silero-vad", "6.3", speech),
    Case("faster-whisper", "1.2.1", speech),
    Case("rapidocr", "3.10.0"),
    Case("piper-tts", "1.8.0", model=lambda: folder_of("piper")),
    Case("sherpa-onnx", "2.0.4", speech, lambda: SILERO, "LD_PRELOAD"),
    Case("onnxruntime-genai", GENAI_VERSION, story, lambda: folder_of("smollm2_gqa")),
)


def has_imported_a_model(worker: Worker) -> bool:
    """tickgraph loads its ONNX module only then."""
    return "libtickgraph_onnx.so" in Path(f"/proc/{worker.process.pid}/maps").read_text()


def measure(case: Case, threads: int, seconds: float, build: Path) -> tuple[str, bool]:
    """The case's line, and whether the client ran on tickgraph and got ONNX Runtime's result."""
    python, model = python_with(f"{case.name}=={case.version}"), case.model()
    with Workers("clients.programs", case.inputs(), threads, build) as workers:
        if case.library_variable:
            variables = {case.library_variable: str(build / "lib/libtickgraph_onnxruntime.so")}
            ours = workers.start(python, case.name, model, variables=variables)
        else:
            ours = workers.start(python, case.name, model, launcher="tickgraph.onnxruntime")
        peer = workers.start(python, case.name, model)
        is_replaced = has_imported_a_model(ours) and not has_imported_a_model(peer)
        workers.time_in_turns([ours, peer], seconds)

    is_comparable = ours.output.shape == peer.output.shape and peer.output.size > 0
    error = float(np.abs(ours.output - peer.output).max()) if is_comparable else np.inf
    own_time, peer_time, own_first, peer_first = (
        report.duration(time * 1e6)
        for time in (ours.seconds, peer.seconds, ours.first_seconds, peer.first_seconds)
    )
    line = (
        f"{case.name:26}{own_time:>10}{peer_time:>10}{report.factor(peer.seconds / ours.seconds):>8}"
        f"{own_first:>10}{peer_first:>10}{ours.peak_mib:7.0f}{peer.peak_mib:7.0f}{error:9.1e}"
    )
    return line, is_replaced and error <= TOLERANCE
