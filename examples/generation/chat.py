"""A chat that prints each token as it is made, and reads no turn twice. Each line of input is a question.

optimum-cli export onnx --model HuggingFaceTB/SmolLM2-135M-Instruct smollm2
chat.py smollm2 [DEVICE]
"""

import sys
from pathlib import Path

import tickgraph
from tokenizers import Tokenizer


def chat(folder: str, device: str = "cpu") -> None:
    tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json"))).compile()
    session = tickgraph.Session(folder, device)
    # The session keeps the cache, and skips the part of each prompt that it already holds.
    session.feed_back("next_cache", "cache")
    session.feed_back("next_cached_tokens", "cached_tokens")

    talk = tokenizer.encode("<|im_start|>system\nYou are a helpful assistant.<|im_end|>").ids
    for question in sys.stdin:
        talk += tokenizer.encode(
            f"\n<|im_start|>user\n{question.strip()}<|im_end|>\n<|im_start|>assistant\n"
        ).ids
        text = tokenizer.decode_stream(skip_special_tokens=True)
        for row in session.stream({"prompt": [talk], "max_new_tokens": 500}):
            talk.append(row.item())
            print(text.step(talk[-1]) or "", end="", flush=True)
        print()


if __name__ == "__main__":
    chat(*sys.argv[1:])
