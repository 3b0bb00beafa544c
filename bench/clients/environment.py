"""A virtual environment in the user's cache, with the newest ONNX Runtime and its clients."""

import subprocess
import sys
from pathlib import Path

from cpu import cases

ENVIRONMENT = cases.CACHE / "clients"
PYTHON = ENVIRONMENT / "bin/python"
COMMON_PACKAGES = ("onnxruntime==1.32.0", "ml_dtypes")
GENAI_VERSION = "0.18.0"


def python_with(requirement: str) -> Path:
    """Installs it on first use."""
    if not PYTHON.exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
    install = ["-m", "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check"]
    subprocess.run([PYTHON, *install, requirement, *COMMON_PACKAGES], check=True)
    return PYTHON
