import weakref
from types import SimpleNamespace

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


def delay(torch):
    """Holds up PyTorch's current stream for some tens of milliseconds."""
    torch.cuda._sleep(100_000_000)


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_each_run_waits_for_the_work_on_its_bound_tensors(torch, on_side_stream):
    with torch.cuda.stream(torch.cuda.Stream() if on_side_stream else None):
        x, twice = torch.zeros(2, 3, device="cuda"), torch.zeros(2, 3, device="cuda")
        reading, writing = tickgraph.Session(RUNNING_SUM, "cuda"), tickgraph.Session(RUNNING_SUM, "cuda")
        reading.bind_input("total", x)
        reading.bind_input("sample", x)
        writing.bind_output("twice", twice)
        for step in range(1, 5):
            delay(torch)
            x += 1
            assert reading.run()["twice"].min() == 4 * step
            delay(torch)
            before = twice + 0
            writing.run(dict.fromkeys(["total", "sample"], np.full((2, 3), step, np.float32)))
            assert (before.min(), twice.min()) == (4 * (step - 1), 4 * step)


def test_a_bound_buffer_of_the_session_may_be_filled_by_pytorch(torch):
    session = tickgraph.Session(RUNNING_SUM, "cuda")
    buffer = session.allocate(np.float32, (2, 3))
    session.bind_input("total", buffer)
    session.bind_input("sample", buffer)
    shared = torch.from_dlpack(buffer)
    for step in range(1, 5):
        delay(torch)
        shared.fill_(step)
        assert session.run()["twice"].min() == 4 * step
    alive = weakref.ref(session)
    del session, buffer, shared
    assert alive() is None


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_a_consumer_waits_for_the_sessions_stream(torch, on_side_stream):
    own = torch.cuda.Stream()
    session = tickgraph.Session(RUNNING_SUM, "cuda", stream=own.cuda_stream)
    for step in range(1, 4):
        source, target = session.allocate(np.float32, (2, 3)), session.allocate(np.float32, (2, 3))
        session.copy(np.full((2, 3), step, np.float32), source)
        with torch.cuda.stream(own):
            delay(torch)
        session.copy(source, target)
        with torch.cuda.stream(torch.cuda.Stream() if on_side_stream else None):
            assert torch.from_dlpack(target).tolist() == [[step] * 3] * 2
    with pytest.raises(BufferError, match="stream must be"):
        target.__dlpack__(stream="default")


def test_a_result_is_not_reused_before_its_consumer_has_read_it(torch):
    session = tickgraph.Session(RUNNING_SUM, "cuda")
    read = []
    for step in range(5):
        inputs = dict.fromkeys(["total", "sample"], np.full((2, 3), step, np.float32))
        shared = torch.from_dlpack(session.run(inputs, ["twice"], keep_on_device=True)["twice"])
        delay(torch)
        read.append(shared + 0)
        del shared
    assert [each.max() for each in read] == [0, 4, 8, 12, 16]


def test_a_copy_into_pytorchs_tensor_is_there_for_its_next_op(torch):
    own = torch.cuda.Stream()
    session = tickgraph.Session(RUNNING_SUM, "cuda", stream=own.cuda_stream)
    for step in range(1, 4):
        source, target = torch.full((2, 3), step, device="cuda"), torch.full((2, 3), 0, device="cuda")
        with torch.cuda.stream(own):
            delay(torch)
        session.copy(source, target)
        assert target.min() == step


def test_a_tensor_must_be_on_the_sessions_device(torch):
    elsewhere = SimpleNamespace(__dlpack__=None, __dlpack_device__=lambda: (2, 1))
    with pytest.raises(tickgraph.InvalidArgumentError, match="on cuda:1, but the session is on cuda:0"):
        tickgraph.Session(RUNNING_SUM, "cuda:0").bind_input("total", elsewhere)


def test_a_second_gpu(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("only one CUDA device")
    x = torch.ones(2, 3, device="cuda:1")
    result = tickgraph.Session(RUNNING_SUM, "cuda:1").run({"total": x, "sample": x})["twice"]
    assert torch.equal(torch.from_dlpack(result), 4 * x)
