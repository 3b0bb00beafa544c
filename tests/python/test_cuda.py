import numpy as np
import pytest
import tickgraph
from small_models import RUNNING_SUM


@pytest.fixture
def torch():
    if not any(device.available and device.name == "cuda:0" for device in tickgraph.devices()):
        pytest.skip("no CUDA device")
    return pytest.importorskip("torch")


def test_cuda_tensors_go_in_and_out_with_no_copy(torch):
    session = tickgraph.Session(RUNNING_SUM, "cuda")
    x = torch.arange(6.0, device="cuda").reshape(2, 3)
    for sample in (x, x.T):
        result = session.run({"total": sample, "sample": sample})["twice"]
        shared = torch.from_dlpack(result)
        assert torch.equal(shared, 4 * sample)
        shared += 1
        torch.cuda.synchronize()
        np.testing.assert_array_equal(result, (4 * sample + 1).cpu())
        again = session.run({"total": result, "sample": sample}, keep_on_device=False)["next_total"]
        assert isinstance(again, np.ndarray)
        np.testing.assert_array_equal(again, (5 * sample + 1).cpu())
    with pytest.raises(tickgraph.Error, match="the session is on cpu"):
        tickgraph.Session(RUNNING_SUM).run({"total": x, "sample": x})


def test_a_run_waits_for_the_work_that_makes_its_input(torch):
    session = tickgraph.Session(RUNNING_SUM, "cuda")
    x = torch.zeros(2, 3, device="cuda")
    session.run({"total": x, "sample": x})
    torch.cuda._sleep(100_000_000)
    x += 1
    assert session.run({"total": x, "sample": x})["twice"].numpy().min() == 4


def test_bound_tensors_on_the_callers_stream(torch):
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        session = tickgraph.Session(RUNNING_SUM, "cuda", stream=stream.cuda_stream)
        sample, twice = torch.zeros(2, 3, device="cuda"), torch.empty(2, 3, device="cuda")
        session.bind_input("sample", sample)
        session.bind_output("twice", twice)
        session.feed_back("next_total", "total", np.zeros((2, 3), np.float32))
        for _ in range(3):
            sample += 1
            session.start()
            queued = twice + 0
            session.wait()
        assert queued.tolist() == [[12] * 3] * 2
