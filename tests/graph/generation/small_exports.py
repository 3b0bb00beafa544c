"""One seeded transformer layer, written into folders as exporters lay them out, and worked out in NumPy."""

import json

import numpy as np
import onnx
import onnx.parser

VOCABULARY, POSITIONS, HEADS, SIZE = 24, 700, 2, 4
WIDTH = HEADS * SIZE
SHAPES = {"embedding": (VOCABULARY, WIDTH), "places": (POSITIONS, WIDTH), "head": (WIDTH, VOCABULARY)}
SHAPES |= dict.fromkeys(("wq", "wk", "wv"), (WIDTH, WIDTH))
RANDOM = np.random.default_rng(7)
WEIGHTS = {name: RANDOM.standard_normal(shape, np.float32) for name, shape in SHAPES.items()}
CONSTANTS = {
    "to_heads": np.array([0, 0, HEADS, SIZE]),
    "from_heads": np.array([0, 0, WIDTH]),
    "middle": np.array([1, 2]),
    "zero": np.array(0),
    "one": np.array(1),
    "ones": np.array([1]),
    "scale": np.array(SIZE**-0.5, np.float32),
    "lowest": np.array(np.finfo(np.float32).min),
}
PARTS = ("key", "value")


def attend(queries, rows):
    """For the last of the queries."""
    q, k, v = (
        (source @ WEIGHTS[name].astype(np.float64)).reshape(-1, HEADS, SIZE)
        for source, name in ((queries[-1:], "wq"), (rows, "wk"), (rows, "wv"))
    )
    scores = np.einsum("qhs,khs->hk", q, k) / np.sqrt(SIZE)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.einsum("hk,khs->hs", weights / weights.sum(-1, keepdims=True), v).ravel()


def logits_after(tokens, source=None, has_positions=True):
    x = WEIGHTS["embedding"][list(tokens)] + has_positions * WEIGHTS["places"][: len(tokens)]
    hidden = x[-1] + attend(x, x)
    if source is not None:
        hidden += attend(x, np.tanh(WEIGHTS["embedding"][list(source)]))
    return np.tanh(hidden) @ WEIGHTS["head"]


def save(path, signature, nodes):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]> part {signature} {{ {nodes} }}'
    )
    stored = WEIGHTS | CONSTANTS
    model.graph.initializer.extend(onnx.numpy_helper.from_array(stored[name], name) for name in stored)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)


def configure(folder, file="generation_config.json", **options):
    (folder / file).write_text(json.dumps(options))
    return folder


def caches(prefix):
    return ", ".join(f'float[batch, {HEADS}, ?, {SIZE}] "{prefix}.{part}"' for part in PARTS)


def heads(result, rows, weights):
    return f"""{result}_1 = MatMul({rows}, {weights})
        {result}_2 = Reshape({result}_1, to_heads)
        {result} = Transpose <perm = [0, 2, 1, 3]> ({result}_2)\n"""


def attention(name, keys, values, visible):
    return f"""{name}_1 = Transpose <perm = [0, 1, 3, 2]> ({keys})
        {name}_2 = MatMul(q, {name}_1)
        {name}_3 = Mul({name}_2, scale)
        {name}_4 = Where({visible}, {name}_3, lowest)
        {name}_5 = Softmax({name}_4)
        {name}_6 = MatMul({name}_5, {values})
        {name}_7 = Transpose <perm = [0, 2, 1, 3]> ({name}_6)
        {name} = Reshape({name}_7, from_heads)\n"""


def mask(result, flags):
    return f"{result}_1 = Cast <to = 9> ({flags})\n{result} = Unsqueeze({result}_1, middle)\n"


def self_attention_inputs(infix, has_past=True):
    """Gives `x`, `q`, the presents and `causal`. `position_ids` must be an input, or made earlier."""
    text = "e = Gather(embedding, input_ids)\np = Gather(places, position_ids)\nx = Add(e, p)\n"
    text += heads("q", "x", "wq") + heads("key", "x", "wk") + heads("value", "x", "wv")
    for part in PARTS:
        past = f'"past_key_values.0.{infix}{part}", ' if has_past else ""
        text += f'"present.0.{infix}{part}" = Concat <axis = 2> ({past}{part})\n'
    return text + "causal = LessOrEqual(columns, own_columns)\n"


def columns(infix, has_past=True):
    """Numbers all positions as `columns`, and the new ones as `fresh_columns` and `own_columns`."""
    text = "sizes = Shape(input_ids)\nfresh = Gather(sizes, one)\n"
    if has_past:
        text += (
            f'lengths = Shape <start = 2> ("past_key_values.0.{infix}key")\npast = Gather(lengths, zero)\n'
        )
    else:
        text += "past = Identity(zero)\n"
    return f"""{text}total = Add(past, fresh)
        columns = Range(zero, total, one)
        fresh_columns = Range(past, total, one)
        own_columns = Unsqueeze(fresh_columns, ones)\n"""


LOGITS = f"float[batch, n, {VOCABULARY}] logits"
HEAD = "squashed = Tanh(hidden)\n[lm_head] logits = MatMul(squashed, head)"
TOKENS = "int64[batch, n] input_ids, int64[batch, total] attention_mask"


def plain(folder, more_inputs=""):
    """As Optimum exports a language model."""
    inputs = f"{TOKENS}, int64[batch, n] position_ids, {caches('past_key_values.0')}{more_inputs}"
    nodes = columns("") + self_attention_inputs("") + mask("real", "attention_mask")
    nodes += "visible = And(real, causal)\n" + attention(
        "own", '"present.0.key"', '"present.0.value"', "visible"
    )
    save(
        folder / "model.onnx",
        f"({inputs}) => ({LOGITS}, {caches('present.0')})",
        f"{nodes}hidden = Add(x, own)\n{HEAD}",
    )
    return configure(folder, "config.json", max_position_embeddings=POSITIONS, pad_token_id=0)


def genai(folder):
    """As the ONNX Runtime GenAI builder does, but with other names, which its configuration gives."""
    nodes = f"""x = Gather(embedding, input_ids)
        q = MatMul(x, wq)
        k = MatMul(x, wk)
        v = MatMul(x, wv)
        counts = ReduceSum <keepdims = 0> (attention_mask, ones)
        ends = Sub(counts, one)
        last = Cast <to = 6> (ends)
        sizes = Shape(attention_mask)
        length = Gather(sizes, one)
        total = Cast <to = 6> (length)
        own, "new0.key", "new0.value" = com.microsoft.GroupQueryAttention
            <num_heads = {HEADS}, kv_num_heads = {HEADS}> (q, k, v, "old0.key", "old0.value", last, total)
        hidden = Add(x, own)
        {HEAD}"""
    save(folder / "step.onnx", f"({TOKENS}, {caches('old0')}) => ({LOGITS}, {caches('new0')})", nodes)
    decoder = {
        "filename": "step.onnx",
        "inputs": {f"past_{part}_names": f"old%d.{part}" for part in PARTS},
        "outputs": {f"present_{part}_names": f"new%d.{part}" for part in PARTS},
    }
    model = {"context_length": POSITIONS, "pad_token_id": 0, "decoder": decoder}
    return configure(folder, "genai_config.json", model=model, search={"do_sample": False, "top_k": 1})


def save_cross_decoder(path, has_past, is_merged):
    inputs = ["int64[batch, n] input_ids", "int64[batch, source] encoder_attention_mask"]
    outputs = [LOGITS, caches("present.0.decoder")]
    nodes = columns("decoder.", has_past) + "position_ids = Identity(fresh_columns)\n"
    nodes += self_attention_inputs("decoder.", has_past)
    made = heads("made_k", "encoder_hidden_states", "wk") + heads("made_v", "encoder_hidden_states", "wv")
    old = ", ".join(f'"past_key_values.0.encoder.{part}"' for part in PARTS)
    new = ", ".join(f'"present.0.encoder.{part}"' for part in PARTS)
    if has_past:
        inputs += [caches("past_key_values.0.decoder"), caches("past_key_values.0.encoder")]
    if is_merged or not has_past:
        inputs.append(f"float[batch, source, {WIDTH}] encoder_hidden_states")
        outputs.append(caches("present.0.encoder"))
    if is_merged:
        inputs.append("bool[1] use_cache_branch")
        kept = "".join(f'kept_{part} = Identity("past_key_values.0.encoder.{part}")\n' for part in PARTS)
        nodes += f"""{new} = If(use_cache_branch) <
            then_branch = cached () => (kept_key, kept_value) {{ {kept} }},
            else_branch = first () => (made_k, made_v) {{ {made} }}>\n"""
    elif not has_past:
        nodes += (
            made
            + '"present.0.encoder.key" = Identity(made_k)\n"present.0.encoder.value" = Identity(made_v)\n'
        )
    nodes += attention("own", '"present.0.decoder.key"', '"present.0.decoder.value"', "causal")
    nodes += mask("real", "encoder_attention_mask")
    nodes += attention("cross", *(new if is_merged or not has_past else old).split(", "), "real")
    save(
        path,
        f"({', '.join(inputs)}) => ({', '.join(outputs)})",
        f"{nodes}hidden = Sum(x, own, cross)\n{HEAD}",
    )


def encoder_decoder(folder, is_merged=True):
    """As Optimum exports T5. Unmerged, its graphs lie in `onnx/`, as on a model hub."""
    graphs = folder if is_merged else folder / "onnx"
    signature = f"({TOKENS}) => (float[batch, n, {WIDTH}] last_hidden_state)"
    save(
        graphs / "encoder_model.onnx",
        signature,
        "e = Gather(embedding, input_ids)\nlast_hidden_state = Tanh(e)",
    )
    if is_merged:
        save_cross_decoder(graphs / "decoder_model_merged.onnx", True, True)
    else:
        save_cross_decoder(graphs / "decoder_model.onnx", False, False)
        save_cross_decoder(graphs / "decoder_with_past_model.onnx", True, False)
    return configure(folder, "config.json", is_encoder_decoder=True, pad_token_id=0)


def log_softmax(logits):
    shifted = logits - logits.max()
    return shifted - np.log(np.exp(shifted).sum())


def greedy(scores_after, prompt, count, stops=()):
    tokens = list(prompt)
    while len(tokens) < len(prompt) + count and (len(tokens) == len(prompt) or tokens[-1] not in stops):
        tokens.append(int(scores_after(tokens).argmax()))
    return tokens[len(prompt) :]


def beam_search(scores_after, prompt, count, beams, stop, length_penalty):
    running, finished = [(0.0, [])], []
    for length in range(1, count + 1):
        candidates = [
            (total + score, [*tokens, token])
            for total, tokens in running
            for token, score in enumerate(log_softmax(scores_after([*prompt, *tokens])))
        ]
        candidates.sort(reverse=True)
        ended = [each for each in candidates[:beams] if each[1][-1] == stop or length == count]
        finished += [(total / length**length_penalty, tokens) for total, tokens in ended]
        finished = sorted(finished, reverse=True)[:beams]
        running = [each for each in candidates if each[1][-1] != stop][:beams]
        if len(finished) == beams and running[0][0] / length**length_penalty <= finished[-1][0]:
            break
    return finished[0][1]
