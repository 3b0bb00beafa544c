"""Prints the measurements."""

import itertools
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cpu.cases import Case
from cpu.floors import Floor

HEADING = f"{'':30}{'threads':>8}{'tickgraph':>12}{'peer':>12}{'ratio':>9}"


@dataclass(frozen=True)
class Row:
    """Times are in microseconds."""

    case: Case
    time: float
    peer_time: float | None = None
    openvino_ratio: float | None = None
    floor: Floor | None = None

    @property
    def ratio(self) -> float | None:
        return self.peer_time / self.time if self.peer_time else None


def duration(microseconds: float | None) -> str:
    if microseconds is None:
        return ""
    unit, size = next(
        pair
        for pair in (("s", 1e6), ("ms", 1e3), ("µs", 1), ("ns", 0.001))
        if microseconds >= 0.9995 * pair[1] or pair[0] == "ns"
    )
    return f"{microseconds / size:.3g} {unit}"


def factor(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}\N{MULTIPLICATION SIGN}"


def line(row: Row) -> str:
    times = f"{duration(row.time):>12}{duration(row.peer_time):>12}{factor(row.ratio):>9}"
    floor = f"   floor {duration(row.floor.microseconds)}" if row.floor else ""
    openvino = f"   OpenVINO {factor(row.openvino_ratio)}" if row.openvino_ratio else ""
    return f"{row.case.name:30}{row.case.threads:8}{times}{floor}{openvino}"


def overall(rows: Iterable[Row]) -> str:
    """Empty unless there are several ratios."""
    ratios = [row.ratio for row in rows if row.ratio]
    if len(ratios) < 2:
        return ""
    return f"geometric mean {factor(statistics.geometric_mean(ratios))}, least {factor(min(ratios))}"


def summary(rows: list[Row]) -> Iterator[str]:
    for group, members in itertools.groupby(rows, lambda row: row.case.group):
        if text := overall(members):
            yield f"{group}: {text}"
