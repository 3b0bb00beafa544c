"""Times calls that take turns in one process, so that all meet the same state of the machine."""

import statistics
import time
from collections.abc import Callable, Sequence


def median_times(
    calls: Sequence[Callable[[], object]],
    seconds: float,
    bursts: int,
    clock: Callable[[], float] = time.thread_time,
    pause: float = 0,
) -> list[float]:
    """In microseconds. `seconds` is for all the calls.

    With a `pause`, each burst follows one, and then a call that only wakes the threads and warms the caches.
    """
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(bursts):
        for call, times in zip(calls, samples, strict=True):
            if pause:
                time.sleep(pause)
                call()
            now = clock()
            end = now + seconds / bursts / len(calls)
            while (start := now) < end:
                call()
                now = clock()
                times.append(now - start)
    return [statistics.median(times) * 1e6 for times in samples]
