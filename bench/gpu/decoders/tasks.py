"""What each side is asked to do, and how it is timed."""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from contestants import Result, take_turn

# Greedy tokens after a prompt of one.
COUNTS = (128, 1024)
# The task "prompt" reads this many tokens, and makes one.
LONG_PROMPT = 512
# The task "steps" is given this many tokens, a call for each, and returns the last one's logits.
STEPS = 128
# A task "batch of N" makes COUNTS[0] tokens in each row, and returns the first row's.
BATCHES = (2, 8, 32)
RUNS = 3


@dataclass
class Case:
    task: str
    way: str
    # It returns tokens or logits, on the host.
    call: Callable[[], np.ndarray]
    tokens: int
    # A first call that times several algorithms would choose badly while others use the card.
    warms_up_alone: bool = False

    def measure(self) -> Result:
        for _ in range(2 * self.warms_up_alone):
            self.call()
        times = []
        for _ in range(RUNS):
            start = time.perf_counter()
            output = self.call()
            times.append(1e6 * (time.perf_counter() - start) / self.tokens)
        result = {"task": self.task, "way": self.way, "us": statistics.median(times)}
        return result | {"output": output.ravel().tolist()}


def compete(cases: Iterable[Case]) -> None:
    warm = []
    for case in cases:
        if not case.warms_up_alone:
            case.call()
        warm.append(case.measure)
    take_turn(warm)
