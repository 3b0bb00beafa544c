"""Decoders that run as one kernel, against the CPU. With no GPU, CTest runs these on emulator/."""

import dataclasses
import functools
import logging
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tickgraph
from decoders.graphs import write_folder
from decoders.seeded import STORAGES, Architecture, prompt_of, source_of, weights_of

CUDA = next((device for device in tickgraph.devices() if device.name == "cuda:0" and device.available), None)
IS_EMULATED = CUDA is not None and "emulator" in CUDA.description
pytestmark = pytest.mark.skipif(CUDA is None, reason="there is no CUDA device")

LLAMA = Architecture("llama", 3, 192, 6, 2, 32, 320, 1000)
SHALLOW = dataclasses.replace(LLAMA, layers=1)
# Its vocabulary is too large for the chip, and its heads are no whole number of vectors.
WHISPER = Architecture("whisper", 2, 72, 4, 4, 18, 200, 40001, source=300)
T5 = Architecture("t5", 2, 128, 2, 2, 80, 256, 500, source=20)
# The largest error of a logit, whose deviation is 1.
TOLERANCES = {"fp32": 1e-4, "int8": 1e-4, "fp16": 2e-2, "int4": 2e-2, "bf16": 0.15}


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    def write(sizes, storage="fp32"):
        return write_folder(tmp_path_factory.mktemp("decoder"), sizes, storage, weights_of(sizes, storage))

    return functools.cache(write)


@pytest.fixture
def megakernels(caplog):
    """Gives the bytes of source of each one that was generated since the last call."""

    def take():
        found = re.findall(r"are a megakernel, with (\d+) bytes", caplog.text)
        caplog.clear()
        return [int(size) for size in found]

    caplog.set_level(logging.DEBUG, "tickgraph")
    tickgraph.set_log_level(logging.DEBUG)
    yield take
    tickgraph.set_log_level(None)


def request_for(sizes, count, batch=1, **options):
    source = {"source": source_of(sizes, "fp32", batch)} if sizes.source else {}
    return {"prompt": prompt_of(sizes, 4, batch), "max_new_tokens": count} | source | options


def states_of(session):
    return [
        (state.name, state.active, state.executions, state.trips, state.branch, state.branch_counts)
        for state in session.node_states()
    ]


def check_generations(path, *requests):
    model = tickgraph.Model(path)
    reference, session = tickgraph.Session(model), tickgraph.Session(model, "cuda")
    for request in requests:
        np.testing.assert_array_equal(session.run(request)["tokens"], reference.run(request)["tokens"])
        assert states_of(session) == states_of(reference)


def stepping_session(folder, storage, batch, **options):
    session = tickgraph.Session(folder / "model.onnx", **options)
    empty = np.zeros((batch, LLAMA.cache_heads, 0, LLAMA.head_size), STORAGES[storage][0])
    for port in session.outputs[1:]:
        session.feed_back(port.name, port.name.replace("present", "past_key_values"), empty)
    return session


def logits_of_spans(session, batch, spans, **options):
    """A call for each span of one sequence of tokens."""
    length = spans[-1][1]
    tokens = prompt_of(LLAMA, length, batch)
    mask, positions = np.ones_like(tokens), np.tile(np.arange(length), (batch, 1))
    mask[-1, 1] = 0
    rows = []
    for start, end in spans:
        inputs = {"input_ids": tokens[:, start:end], "position_ids": positions[:, start:end]}
        rows.append(session.run(inputs | {"attention_mask": mask[:, :end]}, ["logits"], **options)["logits"])
    return np.concatenate(rows, 1).astype(np.float32)


def logits_of(folder, storage, batch, **options):
    """A prompt of three tokens, and then a call for each of six more."""
    spans = [(0, 3), *((at, at + 1) for at in range(3, 9))]
    return logits_of_spans(stepping_session(folder, storage, batch, **options), batch, spans)


@pytest.mark.parametrize(
    ("storage", "batch"), [("fp32", 8), ("fp16", 1), ("bf16", 2), ("int8", 1), ("int4", 1), ("int4", 5)]
)
def test_single_steps_give_the_logits(export, megakernels, storage, batch):
    folder = export(LLAMA, storage)
    actual = logits_of(folder, storage, batch, device="cuda")
    assert len(megakernels()) == 1
    np.testing.assert_allclose(actual, logits_of(folder, storage, batch), atol=TOLERANCES[storage])


@pytest.mark.parametrize(
    ("storage", "precision", "architecture"),
    [("int4", "fp32", "75"), ("fp16", "fp32", "90"), ("fp32", "fp16", "90")],
)
def test_nvrtc_compiles_it(export, megakernels, monkeypatch, storage, precision, architecture):
    monkeypatch.setenv("TICKGRAPH_TEST_NVRTC", architecture)
    session = tickgraph.Session(export(SHALLOW, storage), "cuda", precision=precision)
    assert session.run(request_for(SHALLOW, 1))["tokens"].shape == (1, 1)
    assert megakernels()


def test_a_lower_precision_narrows_the_weights(export, megakernels):
    actual = logits_of(export(LLAMA), "fp32", 1, device="cuda", precision="fp16")
    assert len(megakernels()) == 1
    assert (
        TOLERANCES["fp32"] < np.abs(actual - logits_of(export(LLAMA), "fp32", 1)).max() < TOLERANCES["fp16"]
    )


@pytest.mark.parametrize(
    ("sizes", "batch"),
    [(LLAMA, 1), (SHALLOW, 3), (WHISPER, 1), (T5, 2)],
    ids=["llama", "3 rows", "whisper", "t5"],
)
def test_one_kernel_serves_every_length(export, megakernels, sizes, batch):
    check_generations(export(sizes), request_for(sizes, 2, batch), request_for(sizes, 31, batch))
    assert len(megakernels()) == 1


@pytest.mark.parametrize(("sizes", "storage"), [(SHALLOW, "fp32"), (SHALLOW, "int8"), (T5, "fp32")])
def test_one_kernel_serves_batches_of_2_to_8(export, megakernels, sizes, storage):
    check_generations(export(sizes, storage), *(request_for(sizes, 3, batch) for batch in (3, 8, 2)))
    assert len(megakernels()) == 1


def test_long_caches_are_shared_among_thread_blocks(export, megakernels):
    sizes = dataclasses.replace(T5, family="llama", layers=1, source=0)
    check_generations(export(sizes), request_for(sizes, 4) | {"prompt": prompt_of(sizes, 700)})
    assert megakernels()


@pytest.mark.skipif(IS_EMULATED, reason="the emulator has no matrix units")
@pytest.mark.parametrize(("storage", "batch"), [("fp16", 1), ("bf16", 3), ("int4", 2)])
def test_a_prompt_in_16_bits_gets_tiled_attention(export, storage, batch):
    """The second prompt continues a cache, whose length only the device knows."""

    def logits(device):
        session = stepping_session(export(LLAMA, storage), storage, batch, device=device)
        return session, logits_of_spans(session, batch, [(0, 150), (150, 171)])

    session, actual = logits("cuda")
    np.testing.assert_allclose(actual, logits("cpu")[1], atol=TOLERANCES[storage])
    session.reset()
    logits_of_spans(session, batch, [(0, 150)], profile=True)
    assert "tiled attention" in session.profile().report("json")


def test_a_loop_that_starts_with_empty_caches(export, megakernels):
    check_generations(export(LLAMA) / "loop.onnx", {"token": prompt_of(LLAMA, 1), "count": 12})
    assert megakernels()


def test_sampling_and_stopping(export, megakernels):
    sampled = request_for(WHISPER, 5, temperature=0.9, top_p=0.8, seed=5, repetition_penalty=1.3)
    third = tickgraph.Session(export(WHISPER)).run(sampled)["tokens"][0, 2]
    check_generations(export(WHISPER), sampled, sampled | {"stop_tokens": [third]}, sampled | {"top_k": 20})
    assert megakernels()


@pytest.mark.parametrize("longest_run", ["5", "7"])
def test_a_step_in_several_kernels(export, megakernels, monkeypatch, longest_run):
    """On a GPU, library calls part them at this many rows."""
    monkeypatch.setenv("TICKGRAPH_TEST_LONGEST_RUN", longest_run)
    sizes = dataclasses.replace(LLAMA, layers=2)
    check_generations(export(sizes), request_for(sizes, 4, 2 if IS_EMULATED else 64))
    assert len(megakernels()) > 1


def test_beam_search(export, megakernels):
    check_generations(export(LLAMA), request_for(LLAMA, 6, num_beams=3))
    assert megakernels()


def test_the_source_does_not_grow_with_depth(export, megakernels):
    for layers in (4, 24):
        sizes = dataclasses.replace(LLAMA, layers=layers)
        tickgraph.Session(export(sizes), "cuda").run(request_for(sizes, 2))
    shallow, deep = megakernels()
    assert deep < 1.15 * shallow


def test_a_bad_index_fails_the_run_and_no_more(export):
    """The model has 2,048 positions, which its configuration no longer tells."""
    sizes = dataclasses.replace(WHISPER, layers=1, vocabulary=100, source=8)
    folder = export(sizes)
    (folder / "config.json").write_text('{"is_encoder_decoder": true}')
    session = tickgraph.Session(folder, "cuda")
    request = request_for(sizes, 3) | {"prompt": prompt_of(sizes, 2044)}
    expected = session.run(request)["tokens"]
    with pytest.raises(tickgraph.Error, match=r"Gather.*index 2048 is out of range"):
        session.run(request | {"max_new_tokens": 9})
    assert next(state.executions for state in session.node_states() if state.name == "greedy") == 5
    np.testing.assert_array_equal(session.run(request)["tokens"], expected)


def test_a_timeout_reaches_the_kernel(export):
    session = tickgraph.Session(export(LLAMA) / "loop.onnx", "cuda")
    request = {"token": prompt_of(LLAMA, 1), "count": 5}
    expected = session.run(request)["tokens"]
    with pytest.raises(tickgraph.DeadlineError):
        session.run(request | {"count": 10**9}, timeout=0.3)
    np.testing.assert_array_equal(session.run(request)["tokens"], expected)


def test_tokens_are_streamed(export):
    request = request_for(LLAMA, 6)
    rows = list(tickgraph.Session(export(LLAMA), "cuda").stream(request))
    np.testing.assert_array_equal(np.stack(rows, 1), tickgraph.Session(export(LLAMA)).run(request)["tokens"])


def test_sessions_share_a_device(export):
    model, request = tickgraph.Model(export(LLAMA)), request_for(LLAMA, 10)

    def generate(_):
        session = tickgraph.Session(model, "cuda")
        return [session.run(request)["tokens"].tolist() for _ in range(3)]

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(generate, range(3)))
    assert results == [[tickgraph.Session(model).run(request)["tokens"].tolist()] * 3] * 3


@pytest.mark.skipif(IS_EMULATED, reason="the emulator has no clock")
def test_each_layer_has_its_time(export):
    session = tickgraph.Session(export(LLAMA), "cuda", profile=True)
    session.run(request_for(LLAMA, 30))
    timed = [state for state in session.node_states() if state.executions == 30 and state.inner_ns]
    for layer in range(LLAMA.layers):
        for part in ("self_attn", "mlp"):
            assert sum(state.inner_ns for state in timed if f"layers.{layer}/{part}" in state.name) > 30 * 500
