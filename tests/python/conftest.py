import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_models():
    folder = Path(os.environ.get("TICKGRAPH_TEST_DATA", "../shared"), "models").resolve()
    if not folder.exists():
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"the test data {folder} is missing")
    return folder
