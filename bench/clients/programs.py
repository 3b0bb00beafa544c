"""Programs that use ONNX Runtime through other people's libraries, with those libraries' default threads.

Nothing here knows of tickgraph: race.py starts each one twice, and puts tickgraph under one of the two.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from generation import engines
from quantized import worker
from quantized.worker import Open, Run

Arrays = dict[str, Any]
RATE = 16000
WINDOW = 512
LINES = ("Graphs that branch and loop", "The quick brown fox 2048", "jumps over the lazy dog")


def import_silero_vad() -> Open:
    import silero_vad
    import torch

    def open_model(_model: str, _threads: int, inputs: Arrays) -> Run:
        model, speech = silero_vad.load_silero_vad(onnx=True), torch.from_numpy(inputs["speech"])
        return lambda: model.audio_forward(speech, RATE).numpy()

    return open_model


def import_faster_whisper() -> Open:
    from faster_whisper import vad

    def open_model(_model: str, _threads: int, inputs: Arrays) -> Run:
        model, speech = vad.get_vad_model(), inputs["speech"]
        return lambda: model(speech[: len(speech) // WINDOW * WINDOW].copy())

    return open_model


def import_rapidocr() -> Open:
    import cv2
    import rapidocr

    def open_model(_model: str, _threads: int, _inputs: Arrays) -> Run:
        page = np.full((480, 800, 3), 255, np.uint8)
        for row, line in enumerate(LINES, 1):
            cv2.putText(page, line, (40, 110 * row), cv2.FONT_HERSHEY_SIMPLEX, 1.3, (0, 0, 0), 2)
        reader = rapidocr.RapidOCR(params={"Global.log_level": "error"})
        return lambda: list("\n".join(reader(page).txts).encode())

    return open_model


def import_piper() -> Open:
    import piper

    def open_model(model: str, _threads: int, _inputs: Arrays) -> Run:
        voice = piper.PiperVoice.load(Path(model, "model.onnx"))
        noiseless = piper.SynthesisConfig(noise_scale=0, noise_w_scale=0)
        text = ". ".join(LINES)
        return lambda: np.concatenate([part.audio_float_array for part in voice.synthesize(text, noiseless)])

    return open_model


def import_sherpa_onnx() -> Open:
    import sherpa_onnx

    def open_model(model: str, _threads: int, inputs: Arrays) -> Run:
        config = sherpa_onnx.VadModelConfig(sample_rate=RATE)
        config.silero_vad.model = f"{model}/model.onnx"
        detector = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=30)

        def run() -> Any:
            detector.reset()
            for start in range(0, len(inputs["speech"]), WINDOW):
                detector.accept_waveform(inputs["speech"][start : start + WINDOW])
            detector.flush()
            segments = []
            while not detector.empty():
                segments.append((detector.front.start, len(detector.front.samples)))
                detector.pop()
            return segments

        return run

    return open_model


ENGINES = {
    "silero-vad": import_silero_vad,
    "faster-whisper": import_faster_whisper,
    "rapidocr": import_rapidocr,
    "piper-tts": import_piper,
    "sherpa-onnx": import_sherpa_onnx,
    "onnxruntime-genai": engines.import_genai,
}

if __name__ == "__main__":
    worker.serve(ENGINES, *sys.argv[1:])
