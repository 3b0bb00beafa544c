"""Writes measurements into docs/performance.md, between its `<!-- NAME -->` and `<!-- end -->` marks."""

import itertools
import json
import math
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from cpu.cases import ROOT, WHOLE_MODELS
from cpu.report import Row, duration, factor, overall

PAGE = ROOT / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")
COLOURS = {"ONNX Runtime": "#2a6fbb", "OpenVINO": "#e08a1e"}


def installed_version(package: str) -> str:
    records = (Path(sys.prefix) / "conda-meta").glob(f"{package}-[0-9]*.json")
    return str(json.loads(next(records).read_text())["version"])


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    facts = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", cpuinfo, re.MULTILINE))
    name = re.sub(r"\(R\)| Processor", "", facts.get("model name", "an unknown processor"))
    cores = len(re.findall(r"^processor\s*:", cpuinfo, re.MULTILINE))
    return f"{name}, family {facts.get('cpu family')}, model {facts.get('model')}, {cores} cores"


def setting(build: Path, openvino_version: str, clock: str) -> str:
    peaks = json.loads(subprocess.check_output([build / "bin" / "tickgraph_bench", "peaks", str(2**29)]))
    return (
        f"- Processor: {processor()}. One core does {peaks['multiply_adds'] / 1e9:.0f} billion "
        f"multiply-adds a second and reads memory at {peaks['bytes'] / 1e9:.0f} GB/s.\n"
        f"- Peers: ONNX Runtime {installed_version('onnxruntime-cpp')}, OpenVINO {openvino_version}, "
        f"oneDNN {installed_version('onednn')}.\n"
        f"- Clock: {clock} time."
    )


def cells(row: Row) -> dict[str, str]:
    floor = row.floor
    return {
        "Case": f"`{row.case.name}`",
        "Threads": str(row.case.threads),
        "tickgraph": duration(row.time),
        "oneDNN" if row.case.stride else "ONNX Runtime": duration(row.peer_time),
        "Ratio": factor(row.ratio),
        "Ratio to OpenVINO": factor(row.openvino_ratio),
        "Floor": f"{duration(floor.microseconds)}, {floor.bound}" if floor else "",
        "Time over floor": f"{row.time / floor.microseconds:.1f}" if floor else "",
    }


def markdown(body: list[dict[str, str]]) -> str:
    """Without the columns that say nothing."""
    columns = [name for name in body[0] if any(line[name] not in ("", "1") for line in body)]
    lines = [columns, ["---"] + ["--:"] * (len(columns) - 1), *([line[c] for c in columns] for line in body)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def table(rows: list[Row]) -> str:
    text = markdown([cells(row) for row in rows])
    has_mean = rows[0].case.is_whole_model or rows[0].case.stride
    mean = f"Ratios: {overall(rows)}. " if has_mean and overall(rows) else ""
    return f"{text}\n\n{mean}Machine: {processor()}."


def recorded_ratios(page: str) -> Iterator[tuple[str, list[float | None]]]:
    """Each model's ratios to the peers of COLOURS on one thread, so that a chart covers every table."""
    for group in WHOLE_MODELS:
        section = page.partition(f"<!-- {group} -->\n")[2].partition("<!-- end -->")[0]
        heading, _, *lines = (
            [cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines() if "|" in line
        )
        for row in (dict(zip(heading, line, strict=True)) for line in lines):
            if row.get("Threads", "1") == "1":
                ratios = (row.get(column) for column in ("Ratio", "Ratio to OpenVINO"))
                yield row["Case"].strip("`"), [float(ratio[:-1]) if ratio else None for ratio in ratios]


def chart(rows: list[tuple[str, list[float | None]]]) -> Iterator[str]:
    """Bars from 1 to each ratio, on a logarithmic axis."""
    ratios = [ratio for _, pair in rows for ratio in pair if ratio]
    low, high = math.floor(math.log2(min(0.9, *ratios))), math.ceil(math.log2(max(2, *ratios)))
    width, left, top, pitch = 760, 210, 52, 20
    bottom = top + pitch * len(rows)

    def x(ratio: float) -> int:
        return round(left + (math.log2(ratio) - low) / (high - low) * (width - left - 24))

    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 8}" font-size="12"'
    yield ' font-family="sans-serif"><rect width="100%" height="100%" fill="white"/>'
    yield '<text x="8" y="18" font-weight="bold">Times as fast, on one thread, as</text>'
    for i, (peer, colour) in enumerate(COLOURS.items()):
        yield f'<text x="{240 + 120 * i}" y="18" font-weight="bold" fill="{colour}">{peer}</text>'
    for tick in (2.0**power for power in range(low, high + 1)):
        yield f'<path d="M{x(tick)} {top - 4}V{bottom}" stroke="{"#333" if tick == 1 else "#ddd"}"/>'
        yield f'<text x="{x(tick)}" y="{top - 10}" text-anchor="middle">{tick:g}</text>'
    for y, (name, pair) in zip(itertools.count(top, pitch), rows):
        yield f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{name}</text>'
        for i, (ratio, colour) in enumerate(zip(pair, COLOURS.values(), strict=True)):
            if ratio:
                yield f'<path d="M{x(1)} {y + 4 + 8 * i}H{x(ratio)}" stroke="{colour}" stroke-width="7"/>'
    yield "</svg>"


def replace_sections(sections: dict[str, str]) -> str:
    """Gives the new page."""
    page = PAGE.read_text()
    for name, text in sections.items():
        before, mark, rest = page.partition(f"<!-- {name} -->\n")
        page = f"{before}{mark}{text}\n{rest[rest.index('<!-- end -->') :]}"
    PAGE.write_text(page)
    return page


def record(rows: list[Row], build: Path, openvino_version: str, clock: str) -> None:
    """Replaces the tables of the groups that were measured, and draws the chart again."""
    groups = itertools.groupby(rows, lambda row: row.case.group)
    sections = {name: table(list(members)) for name, members in groups}
    page = replace_sections(sections | {"setting": setting(build, openvino_version, clock)})
    CHART.write_text("\n".join(chart(list(recorded_ratios(page)))) + "\n")
