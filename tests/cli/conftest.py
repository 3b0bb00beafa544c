import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--tickgraph", default=ROOT / "build/release/bin/tickgraph", help="the program to test")


class Cli:
    def __init__(self, program):
        self.program = str(Path(program).resolve())

    def __call__(self, *arguments, status=0, **options):
        command = [self.program, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def error(self, *arguments, status=1, **options):
        return self(*arguments, status=status, **options).stderr


@pytest.fixture
def cli(request, tmp_path, monkeypatch):
    """Runs the program, in an empty folder that is also the test's own."""
    program = Cli(request.config.getoption("--tickgraph"))
    monkeypatch.chdir(tmp_path)
    return program


@pytest.fixture
def shared_models():
    folder = Path(os.environ.get("TICKGRAPH_TEST_DATA", ROOT.parent / "shared")) / "models"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the shared models are missing")
    return folder
