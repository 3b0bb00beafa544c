"""Whisper's input features, from a WAV file. As a program, it saves them for transcribe.cpp:

log_mel.py SPEECH.wav FEATURES.f32
"""

import sys

import numpy as np
from numpy.typing import NDArray

RATE = 16000
WINDOW = 400
HOP = 160
FRAMES = 3000


def mel_filters(bands: int) -> NDArray[np.float64]:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    frequencies = np.fft.rfftfreq(WINDOW, 1 / RATE)
    peaks = 2 / (edges[2:] - edges[:-2])
    return np.array([np.interp(frequencies, edges[i : i + 3], [0, peaks[i], 0]) for i in range(bands)])


def log_mel(samples: NDArray[np.floating], bands: int = 80) -> NDArray[np.float32]:
    """[1, bands, 3000], from up to 30 seconds of one channel at 16 kHz."""
    padded = np.pad(np.pad(samples, (0, FRAMES * HOP - len(samples))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][:FRAMES]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters(bands) @ power.T, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)[None]


def read_features(path: str, bands: int = 80) -> NDArray[np.float32]:
    import soundfile

    channels, rate = soundfile.read(path, always_2d=True)
    if rate != RATE or len(channels) > FRAMES * HOP:
        sys.exit(f"{path} must be sampled at {RATE} Hz, and at most 30 seconds long")
    return log_mel(channels.mean(axis=1), bands)


if __name__ == "__main__":
    read_features(sys.argv[1]).tofile(sys.argv[2])
