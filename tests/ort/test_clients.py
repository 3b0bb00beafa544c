"""Unmodified libraries give the same results on tickgraph as on ONNX Runtime.

These are the ones that install and run quickly. `./dev bench clients` checks all of them.
"""

import os
from pathlib import Path

import pytest
from clients import race

QUICK = [case for case in race.CASES if case.name in ("faster-whisper", "rapidocr", "sherpa-onnx")]


@pytest.mark.parametrize("case", QUICK, ids=lambda case: case.name)
def test_client_agrees(case):
    if not race.SILERO.exists():
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"the test data {race.SILERO} is missing")
    line, agrees = race.measure(case, 0, 0.0, Path(os.environ["TICKGRAPH_BUILD"]))
    assert agrees, line
