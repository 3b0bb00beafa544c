"""The ways to drive a decoder. Each gives the new tokens of a greedy generation.

As a program, it measures one of them in this fresh process, and prints the result as JSON:

    drivers.py WAY FOLDER STEP_FILE PROMPT_LENGTH TOKENS THREADS DEVICE
"""

import json
import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from decoding.names import is_cross, is_growing, present_of

Arrays = dict[str, Any]
Step = Callable[[Arrays], Arrays]


class Generation:
    """One prompt, and the inputs of each step but for the caches."""

    def __init__(self, names: list[str], first: Arrays, prompt: Any, count: int) -> None:
        self.names, self.first, self.prompt, self.count = names, first, prompt, count
        self.growing = [name for name in first if is_growing(name)]
        self.cross = [name for name in first if is_cross(name)]
        self.fixed = {name: value for name, value in first.items() if not name.startswith("past")}

    def inputs(self, ids: Any, position: int) -> Arrays:
        end = position + ids.shape[1]
        every = {
            "input_ids": ids,
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(position, end)[None],
            "use_cache_branch": np.array([position > 0]),
        }
        return {name: value for name, value in every.items() if name in self.names}

    def start(self, step: Step) -> tuple[int, Arrays]:
        """The first token, and the caches after the prompt."""
        outputs = step(self.first | self.inputs(self.prompt, 0))
        return best(outputs["logits"]), {
            name: outputs[present_of(name)] for name in self.growing + self.cross
        }

    def go_on(self, token: int, logits_after: Callable[[Arrays], Any]) -> Iterator[int]:
        yield token
        for position in range(self.prompt.shape[1], self.prompt.shape[1] + self.count - 1):
            token = best(logits_after(self.inputs(np.array([[token]]), position)))
            yield token


def best(logits: Any) -> int:
    return int(logits[0, -1].argmax())


def by_hand(step: Step, generation: Generation) -> Iterator[int]:
    token, caches = generation.start(step)

    def logits_after(inputs: Arrays) -> Any:
        outputs = step(inputs | generation.fixed | caches)
        caches.update({name: outputs[present_of(name)] for name in generation.growing})
        return outputs["logits"]

    yield from generation.go_on(token, logits_after)


def fed_back(session: Any, generation: Generation) -> Iterator[int]:
    for name in generation.growing:
        session.feed_back(present_of(name), name, generation.first[name])
    others = {name: value for name, value in generation.first.items() if name not in generation.growing}
    outputs = session.run(others | generation.inputs(generation.prompt, 0))
    others |= {name: outputs[present_of(name)] for name in generation.cross}
    token = best(outputs.pop("logits"))
    yield from generation.go_on(token, lambda inputs: session.run(inputs | others)["logits"])


def one_loop(session: Any, generation: Generation) -> Iterator[int]:
    names = {port.name for port in session.inputs}
    first = generation.first | generation.inputs(generation.prompt, 0)
    inputs = {name if name in names else f"first/{name}": value for name, value in first.items()}
    yield from session.run(inputs | {"count": np.array(generation.count)})["tokens"].ravel().tolist()


def shared_buffer(session: Any, generation: Generation) -> Iterator[int]:
    """As ONNX Runtime GenAI runs GroupQueryAttention: past and present share a buffer of full length."""
    import onnxruntime

    binding = session.io_binding()
    buffers = []
    for name in generation.growing:
        _, heads, _, size = generation.first[name].shape
        whole = np.zeros((1, heads, generation.prompt.shape[1] + generation.count, size), np.float32)
        buffers.append(onnxruntime.OrtValue.ortvalue_from_numpy(whole))
        binding.bind_ortvalue_input(name, buffers[-1])
        binding.bind_ortvalue_output(present_of(name), buffers[-1])

    def logits_after(inputs: Arrays) -> Any:
        for name, value in inputs.items():
            binding.bind_cpu_input(name, value)
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        return binding.get_outputs()[-1].numpy()

    yield from generation.go_on(best(logits_after(generation.inputs(generation.prompt, 0))), logits_after)


class EventCounter(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.compilations = self.plans = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.compilations += record.getMessage().startswith("compiled ")
        self.plans += record.getMessage().startswith("bound a plan")


def open_way(
    way: str, model: Path, threads: int, device: str, counter: EventCounter
) -> tuple[list[str], Callable[[Generation], Iterator[int]]]:
    """The step's input names, and what generates."""
    if way.startswith("ort"):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        peer = onnxruntime.InferenceSession(model, options)
        names, outputs = [port.name for port in peer.get_inputs()], [port.name for port in peer.get_outputs()]
        if way == "ort shared":
            return names, lambda generation: shared_buffer(peer, generation)
        return names, lambda generation: by_hand(
            lambda inputs: dict(zip(outputs, peer.run(None, inputs), strict=True)), generation
        )

    import tickgraph

    logging.getLogger("tickgraph").addHandler(counter)
    logging.getLogger("tickgraph").setLevel(logging.INFO)
    tickgraph.set_log_level(logging.INFO)
    session = tickgraph.Session(
        model.with_name("loop.onnx") if way == "loop" else model, threads=threads, device=device
    )
    names = [port.name.removeprefix("first/") for port in session.inputs]
    if way == "by hand":
        return names, lambda generation: by_hand(session.run, generation)
    return names, lambda generation: (one_loop if way == "loop" else fed_back)(session, generation)


def measure(
    way: str, model: Path, prompt_length: int, count: int, threads: int, device: str
) -> dict[str, Any]:
    """Two generations. The second's prompt is one token longer, so none of its lengths is the first's."""
    first = dict(np.load(model.with_name("first.npz")))
    del first["weight_bytes"]
    counter = EventCounter()
    start = time.perf_counter()
    names, generate = open_way(way, model, threads, device, counter)
    result: dict[str, Any] = {"load_s": time.perf_counter() - start, "runs": []}
    for length in (prompt_length, prompt_length + 1):
        prompt = np.random.default_rng(length).integers(2, 1000, (1, length))
        tokens, compiled = [], []
        start = time.perf_counter()
        for token in generate(Generation(names, first, prompt, count)):
            tokens.append(token)
            compiled.append(counter.compilations)
        late = compiled[-1] - compiled[min(1, count - 1)]
        run = {"seconds": time.perf_counter() - start, "tokens": tokens, "late_compilations": late}
        result["runs"].append(run | {"plans": counter.plans})
    peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return result | {"peak_mib": peak_kib / 1024}


if __name__ == "__main__":
    chosen, folder, file, *numbers, device_name = sys.argv[1:]
    prompt_tokens, new_tokens, thread_count = map(int, numbers)
    print(
        json.dumps(measure(chosen, Path(folder, file), prompt_tokens, new_tokens, thread_count, device_name))
    )
