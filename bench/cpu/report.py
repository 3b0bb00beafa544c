"""Prints the measurements."""

import itertools
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from cpu.cases import Case

HEADING = f"{'':26}{'threads':>8}{'tickgraph':>12}{'ONNX Runtime':>14}{'ratio':>9}"


@dataclass(frozen=True)
class Row:
    """Times are in microseconds."""

    case: Case
    time: float
    peer_time: float | None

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
    return "" if ratio is None else f"{ratio:.2f}x"


def line(row: Row) -> str:
    return f"{row.case.name:26}{row.case.threads:8}{duration(row.time):>12}{duration(row.peer_time):>14}{factor(row.ratio):>9}"


def summary(rows: list[Row]) -> Iterator[str]:
    for group, members in itertools.groupby(rows, lambda row: row.case.group):
        ratios = [row.ratio for row in members if row.ratio]
        if len(ratios) > 1:
            yield f"{group}: geometric mean {factor(statistics.geometric_mean(ratios))}, least {factor(min(ratios))}"
