import functools
import os

import pytest
import small_exports
import tickgraph


def usable_devices():
    if chosen := os.environ.get("TICKGRAPH_TEST_DEVICE"):
        return [chosen]
    return [device.name for device in tickgraph.devices() if device.available]


@pytest.fixture(params=usable_devices())
def device(request):
    """PoCL takes seconds to compile each program, so by default OpenCL gets only the marked tests."""
    is_wanted = "TICKGRAPH_TEST_DEVICE" in os.environ or request.node.get_closest_marker("also_on_opencl")
    if request.param.startswith("opencl") and not is_wanted:
        pytest.skip("it needs TICKGRAPH_TEST_DEVICE=opencl")
    return request.param


def pytest_configure(config):
    config.addinivalue_line("markers", "also_on_opencl: it runs on OpenCL by default too")


@pytest.fixture(scope="session")
def export(tmp_path_factory):
    """The model of one of the layouts of small_exports.py."""
    layouts = {
        "plain": small_exports.plain,
        "genai": small_exports.genai,
        "merged": small_exports.encoder_decoder,
        "pair": functools.partial(small_exports.encoder_decoder, is_merged=False),
    }
    return functools.cache(lambda name: tickgraph.Model(layouts[name](tmp_path_factory.mktemp(name))))
