import json
import os
import re
from pathlib import Path

import cli_models as models
import numpy as np
import pytest
from cli_models import DEMO_INPUTS

FEW = ["--runs", "20", "--warmup", "2"]


def test_times_add_up(cli):
    profile = cli.json("profile", models.branch_and_loop(), *DEMO_INPUTS, *FEW)
    assert (profile["runs"], profile["warmup_runs"]) == (20, 2)
    mean = profile["mean"]
    assert mean["inner_ns"] + mean["overhead_ns"] == pytest.approx(mean["wall_ns"])
    for rows in (profile["nodes"], profile["ops"]):
        assert sum(row["inner_ns"] for row in rows) + mean["unowned_ns"] == pytest.approx(mean["inner_ns"])
    nodes = {node["name"]: node for node in profile["nodes"]}
    assert nodes["net/choice"]["branch_counts"] == [0, 22]
    assert nodes["net/loop"]["outer_ns"] >= nodes["net/body/double"]["inner_ns"] > 0
    assert nodes["net/then/exp"]["group"] == nodes["net/then/tanh"]["group"]
    assert [len(run["nodes"]) for run in profile["slowest"]] == [len(profile["nodes"])] * 3


@pytest.mark.parametrize(
    ("by", "row"),
    [
        ("layer", r"\d  net/body/double +Add"),
        ("node", r"\d  net/body/double +Add"),
        ("op", "Add +1"),
        ("scope", "  net/then/ +2"),
    ],
)
def test_tables(cli, by, row):
    report = cli("profile", models.branch_and_loop(), *DEMO_INPUTS, *FEW, "--by", by).stdout
    assert re.search(f"^  {row} ", report, re.MULTILINE)
    assert "(overhead)" in report
    assert "1  in else_branch of net/choice" in report


def test_a_folder_of_inputs(cli):
    os.mkdir("inputs")
    for i in range(4):
        np.savez(f"inputs/{i}.npz", n=i, up=i > 0)
    arguments = [models.branch_and_loop(), "-i", "inputs", "-i", "x=[1]"]
    report = cli("profile", *arguments, *FEW).stdout
    for part in ("80 runs", "else_branch 25.0%, then_branch 75.0%", "1.50 trips", "7 of 7 nodes ran"):
        assert part in report
    assert "one set of inputs" in cli.error("run", *arguments, status=2)
    np.savez("inputs/bad.npz", n=[1, 2], up=True)
    assert "inputs/bad.npz" in cli.error("profile", *arguments)


def test_trace(cli):
    cli("profile", models.branch_and_loop(), *DEMO_INPUTS, *FEW, "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    runs = [event for event in events if event.get("cat") == "run"]
    steps = [event for event in events if event["name"] == "net/body/double"]
    assert len(runs) == 3
    assert len(steps) >= 9
    for step in steps:
        assert any(run["ts"] - 1 <= step["ts"] <= run["ts"] + run["dur"] + 1 for run in runs)
    assert {"runs", "thread 0"} <= {event["args"]["name"] for event in events if event["ph"] == "M"}
    counters = {event["name"] for event in events if event["ph"] == "C" and event["args"]["bytes"] > 0}
    assert counters == {"allocated", "live in the arena"}


def test_diff(cli):
    model = models.branch_and_loop()
    cli("profile", model, *DEMO_INPUTS, *FEW, "--record", "a.tgrun")
    cli("profile", model, "-i", "x=[0, 0]", "n=100000", "up=false", *FEW, "--record", "b.tgrun")
    os.remove(model)
    assert "No node changed" in cli("diff", "a.tgrun", "a.tgrun", "--fail-over", "0%").stdout
    diff = cli.json("diff", "a.tgrun", "b.tgrun")
    assert "net/body/double" in [node["name"] for node in diff["nodes"][:2]]
    assert [node["name"] for node in diff["control_flow"]] == ["net/loop", "net/choice"]
    assert "--fail-over allows 10.0%" in cli.error("diff", "a.tgrun", "b.tgrun", "--fail-over", "10%")
    cli("diff", "b.tgrun", "a.tgrun", "--fail-over", "10%")

    Path("c.tgrun").write_bytes(Path("a.tgrun").read_bytes()[:300])
    assert "c.tgrun: the run record is damaged" in cli.error("diff", "a.tgrun", "c.tgrun")


def test_hostile_names_stay_text(cli):
    model = models.hostile_names()
    for command in ("run", "inspect", "profile"):
        done = cli(command, model, *DEMO_INPUTS, "-vv")
        assert "\\x1b[31m" in done.stdout
        assert not re.search("[\x1b\u202e]", done.stdout + done.stderr)
    assert "\x1b" not in cli.error("run", model, *DEMO_INPUTS, "--output", "b")
    profile = cli.json("profile", model, *DEMO_INPUTS, *FEW, "--trace", "trace.json")
    assert profile["nodes"][0]["name"] == models.HOSTILE + "loop"
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert any(event["name"].startswith(models.HOSTILE) for event in events)


def test_dot(cli):
    dot = cli("inspect", models.hostile_names(), "--dot").stdout
    labels = re.findall(
        r'^  \w+ \[(?:shape=ellipse, )?label="((?:[^"\\]|\\.)*)"(?:, peripheries=2)?\];$', dot, re.MULTILINE
    )
    assert (len(labels), dot.count("subgraph cluster_")) == (7 + 3 + 1, 3)
    # In DOT, a backslash starts an escape and an ampersand an entity.
    markup = r"</script><img src=x onerror=\"document.title=1\">"
    assert rf"Loop\n{markup}\\x1b[31m\"\\&amp;amp;\\x0a\\xe2\\x80\\xaeloop" in labels
