"""The fused attention ops with a cache, driven a token at a time, against attention worked out in NumPy."""

import logging

import numpy as np
import onnx.parser
import pytest
import tickgraph

HEADS, SIZE, PROMPT, TOKENS, ROOM = 2, 8, 3, 70, 80
WIDTH = HEADS * SIZE
ROWS = np.random.default_rng(0).standard_normal((1, PROMPT + TOKENS, WIDTH), np.float32)
CACHES = "float[1, 2, n, 8] past_k, float[1, 2, n, 8] past_v"
PRESENTS = "float[1, 2, m, 8] k, float[1, 2, m, 8] v"


def model(inputs, outputs, nodes):
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 24, "com.microsoft" : 1]>
        step (float[1, s, 16] x, {inputs}) => (float[1, s, 16] y, {outputs}) {{ {nodes} }}""")


GROUP_QUERY = model(
    f"{CACHES}, int32[1] last, int32 total",
    PRESENTS,
    "y, k, v = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 2> "
    "(x, x, x, past_k, past_v, last, total)",
)
STANDARD = model(
    CACHES,
    PRESENTS,
    "y, k, v = Attention <q_num_heads = 2, kv_num_heads = 2, is_causal = 1> (x, x, x, , past_k, past_v)",
)
MULTI_HEAD = model(
    f"{CACHES}, int32[1] filled",
    PRESENTS,
    "y, k, v = com.microsoft.MultiHeadAttention <num_heads = 2, unidirectional = 1> "
    "(x, x, x, , , , past_k, past_v, filled)",
)
PACKED = model(
    "float[16, 48] weights, float[2, 1, 2, n, 8] past_kv, int32[1] filled",
    "float[2, 1, 2, n, 8] kv",
    "y, kv = com.microsoft.Attention <num_heads = 2, unidirectional = 1, past_present_share_buffer = 1> "
    "(x, weights, , , past_kv, , filled)",
)


def causal_self_attention(rows):
    heads = rows[0].astype(np.float64).reshape(-1, HEADS, SIZE).transpose(1, 0, 2)
    weights = np.tril(np.exp(heads @ heads.transpose(0, 2, 1) / np.sqrt(SIZE)))
    return (weights / weights.sum(-1, keepdims=True) @ heads).transpose(1, 0, 2).reshape(rows.shape)


def check_generation(session, caplog):
    """The prompt and then single tokens give the right rows, and nothing compiles after the first token."""
    names = {port.name for port in session.inputs}

    def step(start, end):
        inputs = {
            "x": ROWS[:, start:end],
            "weights": np.tile(np.eye(WIDTH, dtype=np.float32), 3),
            "last": np.array([end - 1], np.int32),
            "total": np.array(end, np.int32),
            "filled": np.array([start], np.int32),
        }
        return np.array(session.run({name: value for name, value in inputs.items() if name in names})["y"])

    caplog.set_level(logging.INFO, "tickgraph")
    tickgraph.set_log_level(logging.INFO)
    try:
        results = [step(0, PROMPT), step(PROMPT, PROMPT + 1)]
        assert any(message.startswith("compiled") for message in caplog.messages)
        caplog.clear()
        results += [step(start, start + 1) for start in range(PROMPT + 1, PROMPT + TOKENS)]
    finally:
        tickgraph.set_log_level(None)
    np.testing.assert_allclose(np.concatenate(results, 1), causal_self_attention(ROWS), 1e-4, 1e-5)
    assert not [message for message in caplog.messages if message.startswith("compiled")]
    assert len([message for message in caplog.messages if message.startswith("bound a plan")]) <= 4


@pytest.mark.parametrize("step", [GROUP_QUERY, STANDARD], ids=["GroupQueryAttention", "Attention"])
def test_a_fed_cache_grows(step, caplog):
    session = tickgraph.Session(step)
    for name in "kv":
        session.feed_back(name, f"past_{name}", np.zeros((1, HEADS, 0, SIZE), np.float32))
    check_generation(session, caplog)


@pytest.mark.parametrize(
    "step", [GROUP_QUERY, MULTI_HEAD, PACKED], ids=["GroupQueryAttention", "MultiHeadAttention", "packed"]
)
def test_a_past_and_present_share_a_buffer(step, caplog):
    session = tickgraph.Session(step)
    shapes = (
        {"kv": (2, 1, HEADS, ROOM, SIZE)} if step is PACKED else dict.fromkeys("kv", (1, HEADS, ROOM, SIZE))
    )
    buffers = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    for name, buffer in buffers.items():
        session.bind_input(f"past_{name}", buffer)
        session.bind_output(name, buffer)
    check_generation(session, caplog)
    keys = buffers["kv"][0] if step is PACKED else buffers["k"]
    np.testing.assert_array_equal(
        keys.transpose(0, 2, 1, 3).reshape(1, ROOM, WIDTH)[:, : PROMPT + TOKENS], ROWS
    )
