import importlib.util
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tickgraph
from small_models import RUNNING_SUM

ROWS, BATCH = 400, 20


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    """A cluster that listens on loopback and contacts nothing else."""
    if importlib.util.find_spec("ray") is None:
        (pytest.fail if "CI" in os.environ else pytest.skip)("ray[data] is not installed")
    # Without this file, Ray asks the clouds' metadata servers where it is, even with reporting off.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Despite its name, this keeps Ray to loopback on Linux too.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        import ray
        import tickgraph.ray  # noqa: F401

        ray.init("local", num_cpus=3, num_gpus=0, include_dashboard=False, object_store_memory=100 << 20)
        try:
            assert ray.util.get_node_ip_address() == "127.0.0.1"
            patch.setenv("RAY_ADDRESS", ray.get_runtime_context().gcs_address)
            yield ray
        finally:
            ray.shutdown()


def test_every_row_comes_back_once_though_a_worker_is_killed(ray, tmp_path):
    killed = tmp_path / "killed"

    class Doomed(tickgraph.ray.Predictor):
        def __call__(self, batch):
            results = super().__call__(batch)
            if ROWS // 2 in batch["id"] and not killed.exists():
                killed.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return results

    samples = np.arange(3 * ROWS, dtype=np.float32).reshape(ROWS, 3)
    items = [{"id": index, "sample": sample} for index, sample in enumerate(samples)]
    profiles = tickgraph.ray.Profiles()
    assert profiles.merged() is None
    predicted = ray.data.from_items(items, override_num_blocks=ROWS // BATCH).map_batches(
        Doomed,
        fn_constructor_args=(tickgraph.Model(RUNNING_SUM), profiles),
        fn_constructor_kwargs={"fixed_inputs": {"total": [[1, 2, 3]]}, "outputs": ["twice"]},
        batch_size=BATCH,
        compute=ray.data.ActorPoolStrategy(size=2),
    )
    rows = sorted(predicted.take_all(), key=lambda row: row["id"])

    assert killed.exists()
    assert [row["id"] for row in rows] == list(range(ROWS))
    np.testing.assert_array_equal([row["twice"] for row in rows], 2 * (samples + np.array([1, 2, 3])))
    report = json.loads(profiles.merged().report("json"))
    assert report["sessions"] >= 2
    assert report["nodes"][0]["executions"] >= ROWS // BATCH + 1


def test_an_output_without_the_batchs_rows_is_refused(ray):
    predictor = tickgraph.ray.Predictor(RUNNING_SUM, fixed_inputs={"total": [[1]], "sample": [[1]]})
    with pytest.raises(tickgraph.Error, match="'twice' lacks the batch's 2 rows"):
        predictor({"id": np.arange(2)})


def test_the_example_runs(ray, shared_models):
    example = Path(__file__).resolve().parents[2] / "examples/ray_batches.py"
    command = [sys.executable, example, shared_models / "silero_vad/model.onnx"]
    printed = subprocess.check_output(command, text=True, timeout=300)
    assert "0 of 256 chunks hold speech" in printed
    assert "Conv" in printed
