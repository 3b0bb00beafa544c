"""The --html page, in headless Chromium."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import cli_models as models
import pytest

DRIVER = Path(__file__).with_name("drive_page.js").read_text()


def use_page(cli, *arguments):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not browser:
        (pytest.fail if "CI" in os.environ else pytest.skip)(
            "Chromium is not installed, so the profile page is not tested"
        )
    cli("profile", *arguments, "--runs", "5", "--html", "page.html")
    page = Path("page.html").resolve()
    page.write_text(page.read_text("utf-8").replace("</body>", f"<script>{DRIVER}</script></body>"), "utf-8")
    # Chromium's sandbox does not start as root, as in a container. No host name resolves: it is offline.
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--no-proxy-server",
    ]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={page.parent / 'browser'}"]
    flags += ["--window-size=1400,900", "--enable-logging=stderr", "--dump-dom"]
    done = subprocess.run([browser, *flags, page.as_uri()], capture_output=True, text=True, timeout=200)
    assert not [line for line in done.stderr.splitlines() if "CONSOLE" in line]
    return json.loads(unquote(re.search("<output>(.*)</output>", done.stdout)[1]))


def test_folding_sorting_and_search_with_hostile_names(cli):
    model = Path(models.hostile_names()).rename("<img src=x>.onnx")
    seen = use_page(cli, model, *models.DEMO_INPUTS)
    assert seen["title"] == "<img src=x>.onnx on cpu"
    assert seen["images"] == seen["imagesAtEnd"] == 0
    assert (seen["nodes"], seen["dead"], seen["takenArms"]) == (7, 1, 2)
    assert (seen["afterFoldingOne"], seen["afterFoldingAll"]) == (5, 2)
    assert len(seen["sortedOps"]) == 7
    assert seen["sortedOps"] == sorted(seen["sortedOps"])
    assert seen["foundRows"] == ["Tanh+Exp"]
    assert seen["foundNodes"] == 1
    assert seen["details"] == models.HOSTILE + "tanh"
    assert seen["timelinePainted"]


def test_a_large_model(cli, shared_models):
    model = shared_models / "gtcrn_stream"
    seen = use_page(cli, model / "model.onnx", "-i", model / "test_data_set_0")
    assert 0 < seen["groups"] < 300 < seen["nodes"]
    assert seen["foundNodes"] == 1
