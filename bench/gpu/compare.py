"""Times tickgraph beside PyTorch and JAX on one NVIDIA card, and prints a table.

    python bench/gpu/compare.py BUILD [--only NAME ...] [--no-peers]

BUILD is build/release or a bundle. This Python needs onnx, torch, torchvision and jax, built for CUDA.

Every contestant is a process. All compile and warm up at once, and print `ready`. Then each in turn is sent a
line, has the card to itself, and prints one JSON object for each case.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import workloads  # noqa: E402

NETWORKS = ("resnet50", "minilm")
STREAMS = ("silero_vad", "gtcrn_stream")
LOOPS = tuple(workloads.WORKLOADS)
# The most relative error, in the 2-norm, that a result may have to count. Rounding moves the trip at which
# the conjugate gradient ends.
TOLERANCES = {"fp32": 1e-3, "tf32": 1e-2, "fp16": 1e-2, "bf16": 1e-1, "conjugate_gradient": 1e-2}
OUR_WAYS = {"auto": "tickgraph", "conditional": "conditional nodes", "host": "host loop"}
Result = dict[str, Any]


@dataclass
class Contestant:
    name: str
    command: list[Any]
    # What must run first, and what to add to each result.
    preparation: list[Any] | None = None
    labels: list[Result] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    process: subprocess.Popen[str] | None = None

    def prepare(self, logs: Path) -> None:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(HERE.parent), os.environ.get("PYTHONPATH", "")]),
            "OMP_NUM_THREADS": "2",
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            **self.environment,
        }
        with (logs / f"{self.name}.log").open("w") as log:
            if self.preparation:
                subprocess.run(self.preparation, stdout=log, stderr=log, env=environment, check=False)
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                text=True,
            )
        assert self.process.stdout
        any(line == "ready\n" for line in self.process.stdout)

    def measure(self) -> list[Result]:
        assert self.process
        results = [json.loads(line) for line in self.process.communicate("\n")[0].splitlines()]
        if self.process.returncode != 0:
            print(f"{self.name} failed; see its log", flush=True)
        return [result | (self.labels[i] if self.labels else {}) for i, result in enumerate(results)]


def ours(options: argparse.Namespace, name: str, work: Path) -> Contestant:
    contestant = Contestant(f"tickgraph-{name}", [options.build / "lib/time_models"])
    contestant.environment = {"XDG_CACHE_HOME": str(work / "cache" / name)}

    def add(folder: Path, precision: str = "fp32", control: str = "auto") -> None:
        contestant.command += [folder, precision, control, "device" if name in NETWORKS else "host"]
        workload = f"{folder.name} {precision}" if name in NETWORKS else folder.name
        contestant.labels.append({"workload": workload, "way": OUR_WAYS[control]})

    if name in STREAMS:
        add(options.models / name)
    elif name in NETWORKS:
        contestant.preparation = [sys.executable, HERE / "networks.py", work, name]
        for precision in ("fp32", "fp16"):
            for batch in (1, 32):
                add(work / f"{name}_{batch}", precision)
        for precision in ("tf32", "bf16"):
            add(work / f"{name}_1", precision)
    else:
        scales = scales_of(options, name)
        contestant.preparation = [
            sys.executable,
            HERE.parent / "workloads.py",
            work,
            "--only",
            name,
            "--scale",
        ]
        contestant.preparation += scales
        for scale in scales:
            add(work / f"{name}_{workloads.width_of(name, float(scale))}")
        for control in ("conditional", "host"):
            add(work / f"{name}_{workloads.width_of(name, 1)}", control=control)
    return contestant


def scales_of(options: argparse.Namespace, name: str) -> list[str]:
    return ["1"] if name == "early_exit" else sorted({"1", *options.scales}, key=float)


def peers(options: argparse.Namespace, name: str) -> list[Contestant]:
    if name in LOOPS:
        arguments = [[peer, name, *scales_of(options, name)] for peer in ("torch", "jax")]
    else:
        cases = [(batch, precision) for batch in ("1", "32") for precision in ("fp32", "fp16")]
        arguments = [["network", name, *case] for case in cases if name in NETWORKS]
    return [
        Contestant("-".join(words[:4]), [sys.executable, HERE / "peers.py", *words]) for words in arguments
    ]


def precision_of(workload: str) -> str:
    return workload.partition(" ")[2] or "fp32"


def is_right(result: Result) -> bool:
    workload = result["workload"]
    return bool(
        result["error"] <= TOLERANCES.get(workload.rpartition("_")[0], TOLERANCES[precision_of(workload)])
    )


def report(results: list[Result]) -> None:
    ceilings = {result["workload"]: result["us"] for result in results if result["way"] == "ceiling"}
    ratios: dict[str, list[float]] = {}
    for own in (result for result in results if result["way"] == OUR_WAYS["auto"]):
        workload = own["workload"]
        others = [result for result in results if result["workload"] == workload and result is not own]
        line = f"{workload}: {own['us']:.0f} us, error {own['error']:.1e}{'' if is_right(own) else ' WRONG'}"
        # A peer's time counts also where its result is off, which can only lower our ratio.
        rivals = [result["us"] for result in others if result["way"] not in OUR_WAYS.values()]
        if rivals:
            line += f", {min(rivals) / own['us']:.2f} x the best peer"
            ratios.setdefault(workload.rpartition("_")[0], []).append(min(rivals) / own["us"])
        if precision_of(workload) in ceilings:
            floor = ceilings["launch"] + own["flops"] / (2 * 8192**3) * ceilings[precision_of(workload)]
            line += f", floor {floor:.0f} us"
        line += (
            f", profiled {own['profiled_us'] / own['us'] - 1:+.0%}, first run {own['first_us'] / 1000:.0f} ms"
        )
        if "new_shape_us" in own:
            line += f", new shape {statistics.median(own['new_shape_us']) / 1000:.1f} ms"
        print(line)
        if others:
            print(
                "    "
                + "; ".join(f"{r['way']} {r['us']:.0f}{'' if is_right(r) else ' WRONG'}" for r in others)
            )
    widths = zip(*(ratios[name] for name in LOOPS if len(ratios.get(name, ())) > 1), strict=True)
    if means := [f"{statistics.geometric_mean(at_width):.2f}" for at_width in widths]:
        print("geometric mean of the loops at each width:", ", ".join(means))


def main() -> int:
    names = [*LOOPS, *NETWORKS, *STREAMS]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument(
        "--scales", nargs="*", default=["0.5", "0.7", "1.4", "2"], help="other widths of the loops"
    )
    parser.add_argument("--no-peers", action="store_true")
    shared = Path(os.environ.get("TICKGRAPH_TEST_DATA", HERE.parents[2] / "shared"))
    parser.add_argument(
        "--models", type=Path, default=shared / "models", help="holds " + " and ".join(STREAMS)
    )
    parser.add_argument(
        "--logs", type=Path, default=Path("build/gpu-bench"), help="for logs and results.json"
    )
    options = parser.parse_args()
    options.logs.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as work:
        contestants = [ours(options, name, Path(work)) for name in options.only]
        if not options.no_peers:
            contestants += [peer for name in options.only for peer in peers(options, name)]
            contestants.append(Contestant("ceilings", [sys.executable, HERE / "peers.py", "ceilings"]))
        with ThreadPoolExecutor(len(contestants)) as pool:
            list(pool.map(lambda contestant: contestant.prepare(options.logs), contestants))
        results = [result for contestant in contestants for result in contestant.measure()]
    (options.logs / "results.json").write_text(json.dumps(results))
    report(results)
    failed = any(
        contestant.process is None or contestant.process.returncode != 0 for contestant in contestants
    )
    return int(
        failed or not all(is_right(result) for result in results if result["way"] in OUR_WAYS.values())
    )


if __name__ == "__main__":
    sys.exit(main())
