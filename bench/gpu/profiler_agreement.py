"""Compares the time of each step on CUDA with what NVIDIA's CUPTI measures, through PyTorch's profiler.

    python bench/gpu/profiler_agreement.py FOLDER...

Each FOLDER is in ONNX's test layout, and its model has no branch or loop. This Python needs onnx, torch and
tickgraph. Our times come from runs that CUPTI does not watch, since it widens the gaps between kernels.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import tickgraph
import torch
from onnx import numpy_helper

RUNS = 9
SHORTEST_US = 10


def own_times(session: tickgraph.Session, inputs: dict[str, np.ndarray]) -> list[float]:
    session.clear_profile()
    session.configure_profile(warmup_runs=0, timeline_runs=1)
    session.run(inputs)
    events = json.loads(session.profile().report("trace"))["traceEvents"]
    return [event["dur"] for event in events if event["ph"] == "X" and "kernel" in event["args"]]


def vendor_times(session: tickgraph.Session, inputs: dict[str, np.ndarray]) -> Iterator[float]:
    """A step is one kernel, or all those between two stamp kernels."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as watched:
        session.run(inputs)
    kernels = [event for event in watched.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    bracketed: float | None = None
    for kernel in sorted(kernels, key=lambda event: event.time_range.start):
        if kernel.name == "tg_stamp_start":
            bracketed = 0
        elif bracketed is None:
            if kernel.name != "tg_transfer" and not kernel.name.startswith("Memcpy"):
                yield kernel.device_time
        elif kernel.name == "tg_stamp_end":
            yield bracketed
            bracketed = None
        else:
            bracketed += kernel.device_time


def compare(folder: Path) -> None:
    session = tickgraph.Session(folder / "model.onnx", "cuda", profile=True)
    files = sorted(folder.glob("test_data_set_0/input_*.pb"))
    arrays = (numpy_helper.to_array(onnx.load_tensor(file)) for file in files)
    inputs = {port.name: array for port, array in zip(session.inputs, arrays, strict=True)}
    for _ in range(RUNS):
        session.run(inputs)
    own = np.median([own_times(session, inputs) for _ in range(RUNS)], axis=0)
    vendor = np.median([list(vendor_times(session, inputs)) for _ in range(RUNS)], axis=0)
    if len(own) != len(vendor):
        sys.exit(f"{folder}: {len(own)} steps do not match CUPTI's {len(vendor)}")
    long = vendor > SHORTEST_US
    gaps = own[long] / vendor[long] - 1
    print(f"{folder.name}: {np.sum(abs(gaps) <= 0.1)} of {len(gaps)} long steps agree within 10%")
    print(f"  least {gaps.min():+.1%}, median {np.median(gaps):+.1%}, most {gaps.max():+.1%}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        compare(Path(argument))
