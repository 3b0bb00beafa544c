"""The examples on real models. Set TICKGRAPH_TEST_REAL_MODELS=1 to download and run them."""

import io
import os
import subprocess
from pathlib import Path

import pytest

if not os.environ.get("TICKGRAPH_TEST_REAL_MODELS"):
    pytest.skip("real models need TICKGRAPH_TEST_REAL_MODELS=1", allow_module_level=True)

import chat
import fetch_models
import log_mel
import transcribe
from tokenizers import Tokenizer

SPEECH = Path(os.environ.get("TICKGRAPH_TEST_DATA", "../shared"), "models/silero_vad/speech_16k.wav")


def test_the_chat_remembers(monkeypatch, capsys):
    monkeypatch.setattr(
        "sys.stdin", io.StringIO("What is the capital of France?\nWhich river flows through it?\n")
    )
    chat.chat(fetch_models.fetch("smollm2").parent)
    answers = capsys.readouterr().out
    assert answers.index("Paris") < answers.index("Seine")


def test_both_transcriptions_agree(tmp_path):
    folder = fetch_models.fetch("whisper_tiny").parent
    log_mel.read_features(SPEECH).tofile(tmp_path / "features.f32")
    program = Path(os.environ["TICKGRAPH_BUILD"], "bin/transcribe")
    tokens = subprocess.check_output([program, folder, tmp_path / "features.f32"]).split()
    text = (
        Tokenizer.from_file(str(folder / "tokenizer.json")).compile().decode(list(map(int, tokens))).strip()
    )
    assert len(text.split()) > 3
    assert transcribe.transcribe(folder, SPEECH) == text
