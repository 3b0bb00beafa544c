"""PyTorch's and JAX's side of compare.py, which describes how they talk.

python bench/gpu/peers.py torch|jax WORKLOAD SCALE...
python bench/gpu/peers.py network NAME BATCH fp32|fp16
python bench/gpu/peers.py ceilings
"""

import copy
import functools
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import workloads
from workloads import Arrays, Workload

JAX_COMMAND_BUFFERS = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,CONDITIONAL,WHILE",
    "xla_gpu_graph_min_graph_size": 1,
}
Call = Callable[[], Any]


@dataclass
class Case:
    """`call` returns its result on the device, once that is complete."""

    workload: str
    way: str
    call: Call
    expected: np.ndarray | None

    def measure(self) -> dict[str, Any]:
        times: list[float] = []
        end = time.perf_counter() + 0.05
        while len(times) < 5 or time.perf_counter() < end:
            start = time.perf_counter()
            result = self.call()
            times.append(1e6 * (time.perf_counter() - start))
        error = 0.0
        if self.expected is not None:
            actual = np.asarray(result.cpu() if hasattr(result, "cpu") else result, np.float64)
            error = float(np.linalg.norm(actual - self.expected) / np.linalg.norm(self.expected))
        return {"workload": self.workload, "way": self.way, "us": statistics.median(times), "error": error}


def true_fp32_torch() -> Any:
    import torch

    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch._dynamo.config.cache_size_limit = 64
    return torch


def replayed(torch: Any, call: Call) -> Call:
    for _ in range(3):
        call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()

    def replay(_operands: Call = call) -> Any:
        """The graph reads tensors that only `call` keeps alive."""
        graph.replay()
        return result

    return replay


def waited(torch: Any, call: Call) -> Call:
    def wait() -> Any:
        result = call()
        torch.cuda.synchronize()
        return result

    return wait


def torch_ways(workload: Workload) -> Iterator[tuple[str, Call]]:
    torch = true_fp32_torch()
    weights, first = (
        {name: torch.tensor(np.asarray(array), device="cuda") for name, array in arrays.items()}
        for arrays in (workload.weights, workload.state)
    )
    state = {name: tensor.clone() for name, tensor in first.items()}

    def advance(step: Callable[[Arrays], tuple[Arrays, Any]]) -> Any:
        following, goes_on = step(state)
        for name, tensor in following.items():
            state[name].copy_(tensor)
        return goes_on

    def eagerly() -> Any:
        current = first
        for step in workload.in_order(workload.steps):
            current, goes_on = step(torch, weights, current)
            if not workload.trips and not goes_on:
                break
        return current[workload.result]

    def by_graphs(trips: list[Call]) -> Any:
        for name, tensor in first.items():
            state[name].copy_(tensor)
        for trip in workload.in_order(trips):
            goes_on = trip()
            if not workload.trips and not goes_on:
                break
        return state[workload.result]

    yield "PyTorch eager", waited(torch, eagerly)
    torch.compiler.reset()
    in_place = [
        functools.partial(advance, functools.partial(step, torch, weights)) for step in workload.steps
    ]
    compiled = [torch.compile(trip, dynamic=False) for trip in in_place]
    for way, trips in (("PyTorch graph replay", in_place), ("torch.compile, replayed", compiled)):
        yield way, waited(torch, functools.partial(by_graphs, [replayed(torch, trip) for trip in trips]))


def jax_ways(workload: Workload) -> Iterator[tuple[str, Call]]:
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")

    def chain(weights: Arrays, index: int, state: Arrays) -> Arrays:
        state, goes_on = workload.steps[index](jax.numpy, weights, state)
        if index + 1 == len(workload.steps):
            return state
        return jax.lax.cond(goes_on, functools.partial(chain, weights, index + 1), lambda last: last, state)

    def whole(weights: Arrays, state: Arrays) -> Any:
        if len(workload.steps) > 1:
            return chain(weights, 0, state)[workload.result]
        step = functools.partial(workload.steps[0], jax.numpy, weights)
        if workload.trips:
            return jax.lax.fori_loop(0, workload.trips, lambda _, last: step(last)[0], state)[workload.result]
        return jax.lax.while_loop(lambda last: last[1], lambda last: step(last[0]), (state, True))[0][
            workload.result
        ]

    def call(function: Any) -> Any:
        return function(*arguments).block_until_ready()

    arguments = jax.tree.map(jax.numpy.asarray, (workload.weights, workload.state))
    lowered = jax.jit(whole).lower(*arguments)
    yield "JAX", functools.partial(call, lowered.compile())
    yield "JAX command buffers", functools.partial(call, lowered.compile(JAX_COMMAND_BUFFERS))


def loop_cases(peer: str, name: str, *scales: str) -> Iterator[Case]:
    for scale in map(float, scales):
        workload = workloads.make(name, scale)
        expected = workload.reference()[0]
        for way, call in (torch_ways if peer == "torch" else jax_ways)(workload):
            yield Case(f"{name}_{workloads.width_of(name, scale)}", way, call, expected)


def network_cases(name: str, batch: str, precision: str) -> Iterator[Case]:
    import networks

    torch = true_fp32_torch()
    exact = networks.make(name).cuda()
    inputs = [tensor.cuda() for tensor in networks.inputs_of(name, int(batch))]
    expected = exact(*inputs).cpu().numpy()
    dtype = torch.float16 if precision == "fp16" else torch.float32
    inputs = [tensor.to(dtype) if tensor.is_floating_point() else tensor for tensor in inputs]
    network = copy.deepcopy(exact).to(dtype)
    ways: dict[str, Call] = {"PyTorch eager": functools.partial(network, *inputs)}
    ways["PyTorch graph replay"] = replayed(torch, ways["PyTorch eager"])
    if inputs[0].dim() == 4:
        last = copy.deepcopy(network).to(memory_format=torch.channels_last)
        image = inputs[0].to(memory_format=torch.channels_last)
        ways["PyTorch graph replay, channels last"] = replayed(torch, functools.partial(last, image))
    ways["torch.compile, replayed"] = replayed(torch, functools.partial(torch.compile(network), *inputs))
    for way, call in ways.items():
        yield Case(f"{name}_{batch} {precision}", way, waited(torch, call), expected)


def ceiling_cases() -> Iterator[Case]:
    """One launch and wait, and a product of 2 * 8192 ** 3 operations in each precision."""
    torch = true_fp32_torch()
    yield Case("launch", "ceiling", waited(torch, replayed(torch, torch.ones(1, device="cuda").neg_)), None)
    for precision, dtype in (("fp32", torch.float32), ("fp16", torch.float16)):
        matrix = torch.randn(8192, 8192, device="cuda", dtype=dtype)
        yield Case(precision, "ceiling", waited(torch, functools.partial(matrix.mm, matrix)), None)


def main(kind: str, *words: str) -> None:
    makers: dict[str, Callable[..., Iterator[Case]]] = {"network": network_cases, "ceilings": ceiling_cases}
    cases = list(makers.get(kind, functools.partial(loop_cases, kind))(*words))
    for case in cases:
        case.call()
    print("ready", flush=True)
    sys.stdin.readline()
    for case in cases:
        print(json.dumps(case.measure()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
