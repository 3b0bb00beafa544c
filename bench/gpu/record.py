"""Writes what compare.py measured into docs/performance.md.

    ./dev exec python bench/gpu/record.py MACHINE RESULTS.json...

A later file replaces all that an earlier one has of a workload, so both sides of a ratio come from one run.
"""

import json
import statistics
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from cpu import manual
from cpu.report import factor
from gpu.compare import LOOPS, NETWORKS, OUR_WAYS, Result, floor_of, is_right, rivals_among

# It follows a ratio for which torch.compile's tuned mode has no result.
UNTUNED = " \N{DAGGER}"


@dataclass
class Row:
    results: list[Result]
    ceilings: dict[str, float]

    def of(self, control: str) -> Result | None:
        return next((result for result in self.results if result["way"] == OUR_WAYS[control]), None)

    @property
    def own(self) -> Result:
        return self.of("auto") or {}

    def best(self, is_jax: bool | None = None) -> Result | None:
        rivals = [r for r in rivals_among(self.results) if is_jax in (None, r["way"].startswith("JAX"))]
        return min(rivals, key=lambda result: result["us"], default=None)

    @property
    def ratio(self) -> float | None:
        best = self.best()
        return best["us"] / self.own["us"] if best else None

    def cells(self) -> dict[str, str]:
        def time(result: Result | None) -> str:
            return f"{result['us']:,.0f}" if result else ""

        own, best = self.own, self.best()
        floor = floor_of(own, self.ceilings)
        is_tuned = any("max-autotune" in result["way"] for result in self.results)
        return {
            "Case": f"`{own['workload']}`",
            "tickgraph": time(own),
            "Conditional nodes": time(self.of("conditional")),
            "Host loop": time(self.of("host")),
            "PyTorch": time(self.best(is_jax=False)),
            "JAX": time(self.best(is_jax=True)),
            "Ratio": factor(self.ratio) + ("" if is_tuned or not best else UNTUNED),
            "Floor": f"{floor:,.0f}" if floor else "",
            "Error": f"{own['error']:.0e}".replace("e-0", "e-").replace("0e+00", "0"),
            "Profiling adds": f"{own['profiled_us'] / own['us'] - 1:.0%}".replace("-0%", "0%"),
            "Fastest peer": best["way"] + ("" if is_right(best) else " (result off)") if best else "",
        }


def table(rows: list[Row], machine: str) -> str:
    ratios = [row.ratio for row in rows if row.ratio]
    mean = (
        f"Ratios: geometric mean {factor(statistics.geometric_mean(ratios))}, least {factor(min(ratios))}. "
        if ratios
        else ""
    )
    return f"{manual.markdown([row.cells() for row in rows])}\n\n{mean}Machine: {machine}."


def read_rows(files: Iterable[str]) -> list[Row]:
    rows: dict[str, Row] = {}
    for file in files:
        results = json.loads(Path(file).read_text())
        ceilings = {result["workload"]: result["us"] for result in results if result["way"] == "ceiling"}
        for own in (result for result in results if result["way"] == OUR_WAYS["auto"]):
            if not is_right(own):
                sys.exit(f"{file}: tickgraph's result for {own['workload']} is wrong")
            rows[own["workload"]] = Row([r for r in results if r["workload"] == own["workload"]], ceilings)
    return list(rows.values())


def main(machine: str, *files: str) -> None:
    rows = read_rows(files)
    sections: dict[str, Callable[[Row], bool]] = {
        "gpu_loops": lambda row: row.own["workload"].startswith(LOOPS),
        "gpu_networks": lambda row: row.own["workload"].startswith(NETWORKS) and bool(row.ratio),
        "gpu_precisions": lambda row: row.own["workload"].startswith(NETWORKS) and not row.ratio,
    }
    members = {name: list(filter(belongs, rows)) for name, belongs in sections.items()}
    manual.replace_sections({name: table(chosen, machine) for name, chosen in members.items() if chosen})


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
