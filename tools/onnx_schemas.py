"""Writes graph/onnx/schemas.inc: the names of every op's attributes and optional inputs.

Run it in a Python that has the newest onnx and onnxruntime. It only adds names, so an older package does no
harm.
"""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import onnx.defs
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

TABLE = Path(__file__).resolve().parents[1] / "graph/onnx/schemas.inc"
HEADER = "// Written by tools/onnx_schemas.py. Each row has an op, its attributes and its inputs.\n"
ROW = re.compile(r'^\{"(.*)", "(.*)", "(.*)"\},$', re.MULTILINE)


def installed_schemas() -> list[Any]:
    """Oldest versions first."""
    standard: list[Any] = list(onnx.defs.get_all_schemas_with_history())
    known = {(schema.domain, schema.name) for schema in standard}
    others = [
        schema
        for schema in get_all_operator_schema()
        if schema.domain in ("", "com.microsoft") and (schema.domain, schema.name) not in known
    ]
    return sorted(standard + others, key=lambda schema: schema.since_version)


def updated(table: str) -> str:
    attributes: dict[str, set[str]] = defaultdict(set)
    inputs: dict[str, list[str]] = defaultdict(list)
    for op, attribute_names, input_names in ROW.findall(table):
        attributes[op], inputs[op] = set(attribute_names.split()), input_names.split()
    for schema in installed_schemas():
        op = f"{schema.domain}:{schema.name}" if schema.domain else schema.name
        attributes[op].update(schema.attributes)
        has_optional = any("Optional" in str(formal.option) for formal in schema.inputs)
        if has_optional and len(schema.inputs) > len(inputs[op]):
            inputs[op] = [formal.name.replace(" ", "_") for formal in schema.inputs]

    def spelled(names: list[str]) -> str:
        return "".join(f"{name} " for name in names)

    return HEADER + "".join(
        f'{{"{op}", "{spelled(sorted(attributes[op]))}", "{spelled(inputs[op])}"}},\n'
        for op in sorted(attributes)
        if attributes[op] or inputs[op]
    )


if __name__ == "__main__":
    TABLE.write_text(updated(TABLE.read_text() if TABLE.exists() else ""))
