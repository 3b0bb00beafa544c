"""Runs the Python examples of docs/generation.md, as they are written."""

import re
from pathlib import Path

import pytest
import small_exports
import tickgraph

PAGE = Path(__file__).resolve().parents[3] / "docs/generation.md"


@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL))
def test_example_generates(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_exports.plain(tmp_path / "smollm2")
    names = {"tickgraph": tickgraph, "ids": [5, 9, 2]}
    exec(code.replace('"cuda"', '"cpu"'), names)
    assert any(node.name == "generate" and node.trips for node in names["session"].node_states())
