"""Whisper, from a WAV file to text.

optimum-cli export onnx --model openai/whisper-tiny whisper
transcribe.py whisper SPEECH.wav [DEVICE]
"""

import json
import sys
from pathlib import Path

import log_mel
import tickgraph
from tokenizers import Tokenizer


def transcribe(folder: str, speech: str, device: str = "cpu") -> str:
    config = json.loads(Path(folder, "config.json").read_bytes())
    inputs = {
        "input_features": log_mel.read_features(speech, config["num_mel_bins"]),
        # The graph goes on with the language that it hears, and the task.
        "prompt": [[config["decoder_start_token_id"]]],
        "max_new_tokens": config["max_target_positions"],
    }
    tokens = tickgraph.Session(folder, device).run(inputs)["tokens"]
    tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json"))).compile()
    return str(tokenizer.decode(tokens[0].tolist())).strip()


if __name__ == "__main__":
    print(transcribe(*sys.argv[1:]))
