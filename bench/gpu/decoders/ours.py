"""tickgraph's side of decode.py.

python -m decoders.ours FOLDER NAME STORAGE [KERNEL_CACHE]

Given a cache folder, it only prints the seconds from loading FOLDER to a generation's first token.
"""

import dataclasses
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tickgraph

from .seeded import ARCHITECTURES, STORAGES, Architecture, prompt_of, source_of
from .tasks import BATCHES, COUNTS, LONG_PROMPT, STEPS, Case, compete


def request_of(sizes: Architecture, storage: str, prompt: int, count: int) -> dict[str, np.ndarray | int]:
    source = {"source": source_of(sizes, storage)} if sizes.source else {}
    return {"prompt": prompt_of(sizes, prompt), "max_new_tokens": count, **source}


def report_first_token(folder: Path, sizes: Architecture, storage: str, cache: str) -> None:
    request = request_of(sizes, storage, 1, COUNTS[0])
    start = time.perf_counter()
    next(tickgraph.Session(folder, "cuda", cache_folder=cache).stream(request))
    print(time.perf_counter() - start)


def stepping_case(folder: Path, sizes: Architecture, storage: str) -> Case:
    """Python calls the step for each token, and gets its logits."""
    session = tickgraph.Session(folder / "model.onnx", "cuda")
    empty = np.zeros((1, sizes.cache_heads, 0, sizes.head_size), STORAGES[storage][0])
    for port in session.outputs[1:]:
        session.feed_back(port.name, port.name.replace("present", "past_key_values"), empty)
    mask, positions = np.ones((1, STEPS), np.int64), np.arange(STEPS)[None]
    tokens = prompt_of(sizes, STEPS)

    def call() -> np.ndarray:
        session.reset()
        for at in range(STEPS):
            own = slice(at, at + 1)
            inputs = {"input_ids": tokens[:, own], "attention_mask": mask[:, : at + 1]}
            logits = session.run(inputs | {"position_ids": positions[:, own]}, ["logits"])["logits"]
        return logits

    return Case("steps", "tickgraph", call, STEPS)


def batch_case(session: tickgraph.Session, sizes: Architecture, batch: int) -> Case:
    request = {"prompt": prompt_of(sizes, 1, batch), "max_new_tokens": COUNTS[0]}

    def call() -> np.ndarray:
        return session.run(request)["tokens"][0]

    return Case(f"batch of {batch}", "tickgraph", call, COUNTS[0], warms_up_alone=True)


def cases_of(folder: Path, sizes: Architecture, storage: str) -> Iterator[Case]:
    whole, loop = (tickgraph.Session(path, "cuda") for path in (folder, folder / "loop.onnx"))

    def case(task: str, way: str, session: tickgraph.Session, request: dict, count: int) -> Case:
        return Case(task, way, lambda: session.run(request, profile=way == "profiled")["tokens"], count)

    for count in COUNTS:
        request = request_of(sizes, storage, 1, count)
        yield case(f"{count} tokens", "tickgraph", whole, request, count)
        yield case(f"{count} tokens", "profiled", whole, request, count)
        request = {"token": request["prompt"], "count": count}
        request |= {"source": source_of(sizes, storage)} if sizes.source else {}
        yield case(f"{count} tokens", "one Loop", loop, request, count)
    if not sizes.source:
        prompt = case("prompt", "tickgraph", whole, request_of(sizes, storage, LONG_PROMPT, 1), 1)
        yield dataclasses.replace(prompt, warms_up_alone=True)
        yield stepping_case(folder, sizes, storage)
        yield from (batch_case(whole, sizes, batch) for batch in BATCHES)


def main(folder: Path, name: str, storage: str, cache: str = "") -> None:
    if cache:
        report_first_token(folder, ARCHITECTURES[name], storage, cache)
    else:
        compete(cases_of(folder, ARCHITECTURES[name], storage))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
