"""Five workloads that loop and branch on their data, as seeded ONNX files of any width.

    python bench/workloads.py FOLDER [--scale 0.5 ...] [--only NAME ...]

writes one folder in ONNX's test layout for each, which `tickgraph check` and `tickgraph bench` read.
Each workload is also a Python function over an array namespace: NumPy gives the expected outputs and sets
the exit thresholds, and the peers of bench/gpu run the same function with PyTorch and JAX.
"""

import argparse
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TRIPS = 256
TRIP_LIMIT = 1024
FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL

Arrays = dict[str, Any]
# (namespace, weights, state) gives the next state, and whether to go on.
Step = Callable[[Any, Arrays, Arrays], tuple[Arrays, Any]]


@dataclass
class Workload:
    model: onnx.ModelProto
    inputs: Arrays
    weights: Arrays
    # The state before the first trip, which holds the inputs under their own names.
    state: Arrays
    # One function for a loop, and several for a chain that may be left after any.
    steps: Sequence[Step]
    # The entry of the last state that the model returns.
    result: str
    tolerance: float = 1e-3
    # How often it loops, if that does not depend on the data.
    trips: int | None = None
    # For a trip that branches: the same trip as a step that gives a branch's number in place of whether to go
    # on, and then each branch. `steps` index stacked weights instead, and a peer tries both forms.
    branching: tuple[Step, Sequence[Step]] | None = None

    def in_order(self, steps: Sequence[Any]) -> Iterable[Any]:
        """Whatever stands for each of its steps, as often as they can run."""
        return steps if len(steps) > 1 else itertools.repeat(steps[0], self.trips or TRIP_LIMIT)

    def states(self) -> Iterator[Arrays]:
        state = self.state
        for step in self.in_order(self.steps):
            state, goes_on = step(np, self.weights, state)
            yield state
            if not goes_on:
                return

    def reference(self) -> tuple[np.ndarray, int]:
        """The expected output, and the number of trips."""
        states = list(self.states())
        return states[-1][self.result], len(states)


class Nodes:
    """Collects a graph's nodes: `g.Add(a, b)` adds one and gives its output's name."""

    def __init__(self, names: Iterator[int] | None = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.names = names or itertools.count()

    def __getattr__(self, op: str) -> Callable[..., Any]:
        def add(*inputs: str, outputs: int = 1, **attributes: Any) -> Any:
            names = [f"{op.lower()}_{next(self.names)}" for _ in range(outputs)]
            self.nodes.append(helper.make_node(op, inputs, names, name=names[0], **attributes))
            return names[0] if outputs == 1 else names

        return add

    def constant(self, value: Any) -> str:
        return str(self.Constant(value=numpy_helper.from_array(np.asarray(value))))

    def subgraph(self, inputs: dict[str, int], types: list[int], body: Callable[["Nodes"], list[str]]) -> Any:
        inner = Nodes(self.names)
        results = [inner.Identity(name) for name in body(inner)]
        return helper.make_graph(
            inner.nodes,
            f"region_{next(self.names)}",
            # ONNX Runtime wants the ranks of a loop's own two inputs.
            [
                helper.make_tensor_value_info(name, kind, [] if name in ("trip", "going") else None)
                for name, kind in inputs.items()
            ],
            [
                helper.make_tensor_value_info(name, kind, None)
                for name, kind in zip(results, types, strict=True)
            ],
        )

    def choose(
        self, condition: str, then: Callable[["Nodes"], str], otherwise: Callable[["Nodes"], str]
    ) -> str:
        return str(
            self.If(
                condition,
                then_branch=self.subgraph({}, [FLOAT], lambda g: [then(g)]),
                else_branch=self.subgraph({}, [FLOAT], lambda g: [otherwise(g)]),
            )
        )

    def loop(
        self, limit: int, carried: Mapping[str, tuple[str, int]], body: Callable[["Nodes"], list[str]]
    ) -> list[str]:
        """`carried` maps the body's names to first values and types. `body` gives the condition first."""
        types = {name: kind for name, (_, kind) in carried.items()}
        graph = self.subgraph({"trip": INT64, "going": BOOL} | types, [BOOL, *types.values()], body)
        firsts = [first for first, _ in carried.values()]
        results = self.Loop(
            self.constant(np.int64(limit)), self.constant(True), *firsts, body=graph, outputs=len(carried)
        )
        return [results] if isinstance(results, str) else list(results)

    def model(self, inputs: Arrays, weights: Arrays, result: str, like: np.ndarray) -> onnx.ModelProto:
        def declare(name: str, array: np.ndarray) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )

        self.nodes.append(helper.make_node("Identity", [result], ["result"]))
        graph = helper.make_graph(
            self.nodes,
            "workload",
            [declare(name, array) for name, array in inputs.items()],
            [declare("result", like)],
            [numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def normal(rng: np.random.Generator, scale: float, *shape: int) -> np.ndarray:
    return (scale * rng.standard_normal(shape)).astype(np.float32)


def exit_threshold(workload: Workload, measure: str) -> np.float32:
    """A bound that `measure` first falls below after about TRIPS trips, and by a clear margin."""
    values = [float(state[measure]) for state in itertools.islice(workload.states(), TRIPS + 16)]
    trip = max(range(TRIPS - 16, TRIPS + 16), key=lambda t: min(values[:t]) / values[t])
    return np.float32(np.sqrt(min(values[:trip]) * values[trip]))


def fixed_point(width: int, rng: np.random.Generator) -> Workload:
    rotation = np.linalg.qr(rng.standard_normal((width, width)))[0]
    weights = {
        "W": (0.98 * rotation).astype(np.float32),
        "b": normal(rng, 0.01, width),
        "bound": np.float32(0),
    }
    inputs = {"h": normal(rng, 0.1, 1, width)}

    def step(xp: Any, w: Arrays, s: Arrays) -> tuple[Arrays, Any]:
        h = xp.tanh(s["h"] @ w["W"] + w["b"])
        change = xp.abs(h - s["h"]).max()
        return {"h": h, "change": change}, change > w["bound"]

    def body(g: Nodes) -> list[str]:
        h = g.Tanh(g.Add(g.MatMul("last", "W"), "b"))
        return [g.Greater(g.ReduceMax(g.Abs(g.Sub(h, "last")), keepdims=0), "bound"), h]

    workload = Workload(onnx.ModelProto(), inputs, weights, inputs | {"change": np.float32(0)}, [step], "h")
    weights["bound"] = exit_threshold(workload, "change")
    g = Nodes()
    workload.model = g.model(
        inputs, weights, g.loop(TRIP_LIMIT, {"last": ("h", FLOAT)}, body)[0], inputs["h"]
    )
    return workload


def lstm_decoder(width: int, rng: np.random.Generator) -> Workload:
    vocabulary = 4 * width
    weights = {
        "embedding": normal(rng, 1, vocabulary, width),
        "W": normal(rng, 2 / width**0.5, width, 4 * width),
        "R": normal(rng, 1 / width**0.5, width, 4 * width),
        "b": normal(rng, 0.1, 4 * width),
        "projection": normal(rng, 1, width, vocabulary),
        "places": np.arange(TRIP_LIMIT),
        "end": np.int64(-1),
    }
    inputs = {"h": normal(rng, 0.5, 1, width)}
    start: Arrays = {
        "c": np.zeros((1, width), np.float32),
        "token": np.zeros(1, np.int64),
        "tokens": np.full(TRIP_LIMIT, -1),
    }

    def step(xp: Any, w: Arrays, s: Arrays) -> tuple[Arrays, Any]:
        gates = w["embedding"][s["token"]] @ w["W"] + s["h"] @ w["R"] + w["b"]
        i, f, o = (1 / (1 + xp.exp(-gates[:, k * width : (k + 1) * width])) for k in range(3))
        c = f * s["c"] + i * xp.tanh(gates[:, 3 * width :])
        h = o * xp.tanh(c)
        token = (h @ w["projection"]).argmax(1)
        tokens = xp.where(w["places"] == s["trip"], token, s["tokens"])
        return {"h": h, "c": c, "token": token, "tokens": tokens, "trip": s["trip"] + 1}, token[0] != w["end"]

    def body(g: Nodes) -> list[str]:
        gates = g.Add(g.Add(g.MatMul(g.Gather("embedding", "token"), "W"), g.MatMul("last", "R")), "b")
        i, f, o, candidate = g.Split(gates, axis=1, num_outputs=4, outputs=4)
        c = g.Add(g.Mul(g.Sigmoid(f), "c"), g.Mul(g.Sigmoid(i), g.Tanh(candidate)))
        h = g.Mul(g.Sigmoid(o), g.Tanh(c))
        token = g.ArgMax(g.MatMul(h, "projection"), axis=1, keepdims=0)
        tokens = g.Where(g.Equal("places", "trip"), token, "tokens")
        return [g.Not(g.Equal(g.Squeeze(token), "end")), h, c, token, tokens]

    workload = Workload(
        onnx.ModelProto(), inputs, weights, inputs | start | {"trip": np.int64(0)}, [step], "tokens", 0
    )
    tokens, first_seen = np.unique(workload.reference()[0], return_index=True)
    weights["end"] = tokens[np.abs(first_seen + 1 - TRIPS).argmin()]
    g = Nodes()
    carried = {name: (g.constant(value), FLOAT if name == "c" else INT64) for name, value in start.items()}
    results = g.loop(TRIP_LIMIT, {"last": ("h", FLOAT), **carried}, body)
    workload.model = g.model(inputs, weights, results[-1], start["tokens"])
    return workload


def conjugate_gradient(width: int, rng: np.random.Generator) -> Workload:
    basis = np.linalg.qr(rng.standard_normal((width, width)))[0]
    spectrum = 3e-4 + np.sin(np.linspace(0, np.pi / 2, width)) ** 2
    matrix = (basis * spectrum) @ basis.T
    weights = {"A": ((matrix + matrix.T) / 2).astype(np.float32), "bound": np.float32(0)}
    inputs = {"r": normal(rng, 1, width)}
    zeros = np.zeros(width, np.float32)

    def step(xp: Any, w: Arrays, s: Arrays) -> tuple[Arrays, Any]:
        # Before the first trip the direction is zero, so this makes it the residual.
        p = s["r"] + s["ratio"] * s["p"]
        image = w["A"] @ p
        before = (s["r"] * s["r"]).sum()
        distance = before / (p * image).sum()
        r = s["r"] - distance * image
        after = (r * r).sum()
        return {
            "x": s["x"] + distance * p,
            "r": r,
            "p": p,
            "ratio": after / before,
            "error": after,
        }, after > w["bound"]

    def body(g: Nodes) -> list[str]:
        def dot(a: str, b: str) -> Any:
            return g.ReduceSum(g.Mul(a, b), keepdims=0)

        p = g.Add("residual", g.Mul("ratio", "p"))
        # A is symmetric, and ONNX Runtime is many times faster with the constant on the right.
        image = g.MatMul(p, "A")
        before = dot("residual", "residual")
        distance = g.Div(before, dot(p, image))
        r = g.Sub("residual", g.Mul(distance, image))
        after = dot(r, r)
        return [g.Greater(after, "bound"), r, g.Add("x", g.Mul(distance, p)), p, g.Div(after, before)]

    start: Arrays = {"x": zeros, "p": zeros, "ratio": np.float32(0)}
    workload = Workload(
        onnx.ModelProto(), inputs, weights, inputs | start | {"error": np.float32(0)}, [step], "x", 1e-2
    )
    weights["bound"] = exit_threshold(workload, "error")
    g = Nodes()
    carried = {"residual": ("r", FLOAT)} | {name: (g.constant(value), FLOAT) for name, value in start.items()}
    workload.model = g.model(inputs, weights, g.loop(TRIP_LIMIT, carried, body)[1], zeros)
    return workload


def routed_experts(width: int, rng: np.random.Generator) -> Workload:
    up, down = (
        normal(rng, width**-0.5, 4, width, 2 * width),
        normal(rng, 0.5 * width**-0.5, 4, 2 * width, width),
    )
    shared = {"router": normal(rng, 1, width, 4), "drive": normal(rng, 0.5, TRIPS, width)}
    inputs = {"h": normal(rng, 0.5, 1, width)}

    def route(_xp: Any, w: Arrays, s: Arrays) -> tuple[Arrays, Any]:
        x = s["h"] + w["drive"][s["trip"]]
        return {"h": x, "trip": s["trip"] + 1}, (x @ w["router"]).argmax(1)

    def expert(xp: Any, s: Arrays, up: Any, down: Any) -> tuple[Arrays, Any]:
        return s | {"h": xp.tanh((s["h"] @ up).clip(0) @ down)}, s["trip"][0] < TRIPS

    def branch(i: int) -> Step:
        return lambda xp, w, s: expert(xp, s, w[f"up{i}"], w[f"down{i}"])

    def step(xp: Any, w: Arrays, s: Arrays) -> tuple[Arrays, Any]:
        routed, chosen = route(xp, w, s)
        return expert(xp, routed, w["up"][chosen][0], w["down"][chosen][0])

    def body(g: Nodes) -> list[str]:
        x = g.Add("last", g.Gather("drive", "trip"))
        chosen = g.ArgMax(g.MatMul(x, "router"), axis=1, keepdims=0)

        def among(g: Nodes, first: int, count: int) -> str:
            if count == 1:
                return str(g.Tanh(g.MatMul(g.Relu(g.MatMul(x, f"up{first}")), f"down{first}")))
            half = count // 2
            lower = g.Less(chosen, g.constant(np.int64(first + half)))
            return g.choose(lower, lambda g: among(g, first, half), lambda g: among(g, first + half, half))

        return ["going", among(g, 0, 4)]

    g = Nodes()
    apart = {f"{name}{i}": stack[i] for name, stack in (("up", up), ("down", down)) for i in range(4)}
    model = g.model(inputs, shared | apart, g.loop(TRIPS, {"last": ("h", FLOAT)}, body)[0], inputs["h"])
    return Workload(
        model,
        inputs,
        shared | apart | {"up": up, "down": down},
        inputs | {"trip": np.zeros(1, np.int64)},
        [step],
        "h",
        trips=TRIPS,
        branching=(route, [branch(i) for i in range(4)]),
    )


def early_exit(width: int, rng: np.random.Generator) -> Workload:
    blocks, tokens, heads, exit_after = 12, 32, 4, 10
    sizes = {
        "qkv": (width, 3 * width),
        "out": (width, width),
        "up": (width, 4 * width),
        "down": (4 * width, width),
    }
    weights: Arrays = {"ones": np.ones(width, np.float32)}
    for i in range(blocks):
        for name, (rows, columns) in sizes.items():
            weights |= {
                f"{name}{i}": normal(rng, rows**-0.5, rows, columns),
                f"{name}_bias{i}": normal(rng, 0.1, columns),
            }
        weights |= {f"probe{i}": normal(rng, width**-0.5, width), f"bound{i}": np.float32(np.inf)}
    inputs = {"x": normal(rng, 1, tokens, width)}
    scale = (width // heads) ** -0.5

    def block(i: int) -> Step:
        def step(xp: Any, w: Arrays, s: Arrays) -> tuple[Arrays, Any]:
            def linear(name: str, x: Any) -> Any:
                return x @ w[f"{name}{i}"] + w[f"{name}_bias{i}"]

            def normalised(x: Any) -> Any:
                x = x - x.mean(-1)[..., None]
                return x / xp.sqrt((x * x).mean(-1)[..., None] + 1e-5)

            qkv = linear("qkv", normalised(s["x"])).reshape(tokens, 3 * heads, -1).swapaxes(0, 1)
            scores = qkv[:heads] @ qkv[heads : 2 * heads].swapaxes(1, 2) * scale
            attention = xp.exp(scores - xp.amax(scores, -1)[..., None])
            mixed = attention / attention.sum(-1)[..., None] @ qkv[2 * heads :]
            x = s["x"] + linear("out", mixed.swapaxes(0, 1).reshape(tokens, width))
            x = x + linear("down", linear("up", normalised(x)).clip(0))
            confidence = (x @ w[f"probe{i}"]).mean()
            return {"x": x, "confidence": confidence}, confidence < w[f"bound{i}"]

        return step

    def from_block(g: Nodes, i: int, x: str) -> str:
        def linear(name: str, x: str) -> Any:
            return g.Add(g.MatMul(x, f"{name}{i}"), f"{name}_bias{i}")

        qkv = g.Reshape(linear("qkv", g.LayerNormalization(x, "ones")), g.constant([tokens, 3 * heads, -1]))
        q, k, v = g.Split(g.Transpose(qkv, perm=[1, 0, 2]), num_outputs=3, outputs=3)
        attention = g.Softmax(
            g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1])), g.constant(np.float32(scale)))
        )
        mixed = g.Reshape(g.Transpose(g.MatMul(attention, v), perm=[1, 0, 2]), g.constant([tokens, width]))
        x = g.Add(x, linear("out", mixed))
        x = g.Add(x, linear("down", g.Relu(linear("up", g.LayerNormalization(x, "ones")))))
        if i + 1 == blocks:
            return x
        unsure = g.Less(g.ReduceMean(g.MatMul(x, f"probe{i}"), keepdims=0), f"bound{i}")
        return g.choose(unsure, lambda g: from_block(g, i + 1, x), lambda g: x)

    state = inputs | {"confidence": np.float32(0)}
    workload = Workload(onnx.ModelProto(), inputs, weights, state, [block(i) for i in range(blocks)], "x")
    for i, reached in enumerate(list(workload.states())):
        weights[f"bound{i}"] = np.float32(reached["confidence"] + (1 if i + 1 < exit_after else -1))
    g = Nodes()
    workload.model = g.model(inputs, weights, from_block(g, 0, "x"), inputs["x"])
    return workload


# Each with its usual width.
WORKLOADS: dict[str, tuple[Callable[[int, np.random.Generator], Workload], int]] = {
    "fixed_point": (fixed_point, 512),
    "lstm_decoder": (lstm_decoder, 256),
    "conjugate_gradient": (conjugate_gradient, 1024),
    "routed_experts": (routed_experts, 256),
    "early_exit": (early_exit, 256),
}


def width_of(name: str, scale: float) -> int:
    return max(4, round(WORKLOADS[name][1] * scale / 4) * 4)


def make(name: str, scale: float = 1, seed: int = 0) -> Workload:
    return WORKLOADS[name][0](width_of(name, scale), np.random.default_rng(seed))


def save(folder: Path, model: onnx.ModelProto | None, inputs: Arrays, expected: np.ndarray) -> None:
    """In ONNX's test layout, with the inputs also as `inputs.npz`."""
    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    if model is not None:
        onnx.save(model, folder / "model.onnx")
    np.savez(folder / "inputs.npz", **inputs)
    for i, (name, array) in enumerate(inputs.items()):
        onnx.save_tensor(numpy_helper.from_array(array, name), data / f"input_{i}.pb")
    onnx.save_tensor(numpy_helper.from_array(expected, "result"), data / "output_0.pb")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, nargs="+", default=[1], help="multiples of the usual width")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    arguments = parser.parse_args()
    for name, scale in itertools.product(arguments.only, arguments.scale):
        workload = make(name, scale)
        expected, trips = workload.reference()
        folder = arguments.folder / f"{name}_{width_of(name, scale)}"
        save(folder, workload.model, workload.inputs, expected)
        print(f"{folder}: {trips} trips")


if __name__ == "__main__":
    main()
