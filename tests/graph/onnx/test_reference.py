"""Compares ops with the newest onnx's own evaluator, on more forms of them than its cases have."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx_schemas
import pytest
from newest_onnx import REQUIREMENTS
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

TICKGRAPH = Path(os.environ["TICKGRAPH_BUILD"]) / "bin/tickgraph"
DEVICE = os.environ.get("TICKGRAPH_TEST_DEVICE", "cpu")
CODEBOOK_FORMATS = ("iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s")
# Each of these yields (op, inputs, attributes, number of outputs), where an input may be None.
GENERATORS = []


def forms(generator):
    GENERATORS.append(generator)
    return generator


def floats(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


@forms
def attention(rng):
    for _ in range(40):
        queries, keys, past = rng.integers(1, 5, 3)
        cache = pick(rng, "none", "past", "outside")
        total = keys + (past if cache == "past" else 0)
        allowed = rng.random((*pick(rng, (), (4,), (2, 1)), queries, total)) < 0.5
        mask = pick(rng, None, allowed, np.where(allowed, floats(rng, total), np.float32(-np.inf)))
        pasts = [floats(rng, 2, 2, past, 3) if cache == "past" else None for _ in "kv"]
        valid = rng.integers(0, keys + 1, 2) if cache == "outside" else None
        fresh = [floats(rng, 2, 4, queries, 3), floats(rng, 2, 2, keys, 3), floats(rng, 2, 2, keys, 3)]
        attributes = {
            "is_causal": pick(rng, 0, 1),
            "left_window_size": pick(rng, -1, 0, 2),
            "right_window_size": pick(rng, -1, 0, 1),
            "softcap": pick(rng, 0.0, 1.5),
            "qk_matmul_output_mode": pick(rng, 1, 2, 3),
        }
        yield "Attention", [*fresh, mask, *pasts, valid], attributes, 4


@forms
def resize(rng):
    modes = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
    for coordinates in (*modes, "tf_crop_and_resize") * 8:
        scales = rng.uniform(0.3, 2.5, 2).astype(np.float32)
        region = np.float32([*rng.uniform(-0.2, 0.4, 2), *rng.uniform(0.6, 1.2, 2)])
        attributes = {"coordinate_transformation_mode": coordinates, "mode": pick(rng, "linear", "cubic")}
        attributes |= {"antialias": pick(rng, 0, 1), "exclude_outside": pick(rng, 0, 1)}
        roi = region if coordinates == "tf_crop_and_resize" else None
        yield "Resize", [floats(rng, 5, 7), roi, scales], attributes, 1


@forms
def determinant(rng):
    for side in (1, 7, 8, 9, 24, 45):
        yield "Det", [rng.normal(0, (2.7 / side) ** 0.5, (2, side, side))], {}, 1


@forms
def pad(rng):
    for mode in ("constant", "edge", "reflect", "wrap") * 6:
        pads = rng.integers(-6, 8, 4) if mode == "constant" else rng.integers(-1, 3, 4)
        if min(pads[:2] + pads[2:]) >= -5:
            yield "Pad", [floats(rng, 5, 5), pads, np.array(9, np.float32)], {"mode": mode}, 1


@forms
def max_unpool(rng):
    for shape in ([2, 2, 5, 5], [2, 2, 4, 7], [2, 2, 3, 3]):
        indices = rng.permutation(int(np.prod(shape)))[:16].reshape(2, 2, 2, 2)
        attributes = {"kernel_shape": [2, 2], "strides": [2, 2]}
        yield "MaxUnpool", [floats(rng, 2, 2, 2, 2), indices, np.array(shape)], attributes, 1


@forms
def packed_formats(rng):
    for name, number in GGUF_FORMATS.items():
        if not name.endswith(CODEBOOK_FORMATS):
            elements, size = GGUF_BLOCK_SIZES[number]
            data = rng.integers(0, 256, 6 * size, np.uint8)
            yield "DequantizePacked", [data], {"format": name, "shape": [3, 2 * elements]}, 1


@forms
def packing(rng):
    for radix, size in ((2, 1), (8, 1), (256, 1), (3, 5), (7, 22), (256, 7)):
        for word in (np.uint8, np.uint32):
            codes = rng.integers(0, radix, (3, 11, 2)).astype(np.uint8)
            attributes = {"radix": radix, "group_size": size, "axis": pick(rng, 0, 1, -1, 2)}
            stored = attributes | {"output_type": helper.np_dtype_to_tensor_dtype(np.dtype(word))}
            yield "Pack", [codes], stored, 1
            packed = evaluate(*one_node("Pack", [codes], stored, 1))[0]
            yield "Unpack", [packed, np.array(codes.shape[attributes["axis"]])], attributes, 1


@forms
def scatter_mean(rng):
    for dtype in (np.float32, np.int8, np.uint8, np.int64):
        data, updates = (rng.integers(-128, 128, shape).astype(dtype) for shape in ((4, 2), (9, 2)))
        yield "ScatterElements", [data, rng.integers(-3, 3, (9, 2)), updates], {"reduction": "mean"}, 1
        yield "ScatterND", [data, rng.integers(0, 3, (9, 1), np.int32), updates], {"reduction": "mean"}, 1


@forms
def norms_of_extreme_values(rng):
    for magnitude in (1e30, 1e-30):
        x = floats(rng, 3, 4) * np.float32(magnitude)
        yield "LpNormalization", [x], {}, 1
        yield "ReduceL2", [x, np.array([1])], {}, 1


@forms
def linear_attention(rng):
    for rule in ("linear", "gated", "delta", "gated_delta"):
        for length, query_heads, value_heads in ((0, 4, 0), (3, 4, 0), (2, 2, 6)):
            states = value_heads or 2
            inputs = [floats(rng, 2, length, heads * 3) for heads in (query_heads, 2, states)]
            inputs.append(pick(rng, None, floats(rng, 2, states, 3, 3)))
            inputs.append(floats(rng, 2, length, states * pick(rng, 1, 3)) if "gated" in rule else None)
            inputs.append(floats(rng, 2, length, pick(rng, 1, states)) if "delta" in rule else None)
            heads = {"q_num_heads": query_heads, "kv_num_heads": 2, "v_num_heads": value_heads}
            yield "LinearAttention", inputs, heads | {"update_rule": rule}, 3


def one_node(op, inputs, attributes, outputs):
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    feeds = {name: value for name, value in zip(names, inputs, strict=True) if name}
    node = helper.make_node(op, names, [f"y{i}" for i in range(outputs)], **attributes)
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in feeds.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output]
    return helper.make_model(helper.make_graph([node], op, declared, results)), feeds


def evaluate(model, feeds):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feeds)


def tickgraph(*arguments):
    done = subprocess.run([TICKGRAPH, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.parametrize("generator", GENERATORS)
def test_forms_of_an_op(generator, tmp_path):
    for number, form in enumerate(generator(np.random.default_rng(0))):
        model, feeds = one_node(*form)
        data = tmp_path / f"{form[0]}_{number}" / "test_data_set_0"
        data.mkdir(parents=True)
        onnx.save(model, data.parent / "model.onnx")
        for role, values in (("input", feeds.values()), ("output", evaluate(model, feeds))):
            for index, value in enumerate(values):
                onnx.save_tensor(numpy_helper.from_array(value), data / f"{role}_{index}.pb")
    assert number > 1
    tickgraph("check", tmp_path, "--device", DEVICE)


def test_spelling_out_the_defaults_changes_nothing(tmp_path):
    """Some exporters write every attribute, so each default must be read or known to have no effect."""
    seen = set()
    for path in sorted((Path(onnx.__file__).parents[2] / "cases/node").glob("*/model.onnx")):
        model = onnx.load(path)
        node = model.graph.node[0]
        if len(model.graph.node) > 1 or node.op_type in seen or node.op_type == "ImageDecoder":
            continue
        seen.add(node.op_type)
        version = next(entry.version for entry in model.opset_import if entry.domain == node.domain)
        given = {attribute.name for attribute in node.attribute}
        for name, attribute in onnx.defs.get_schema(node.op_type, version, node.domain).attributes.items():
            if attribute.default_value.name and name not in given:
                node.attribute.append(attribute.default_value)
        onnx.save(model, tmp_path / "model.onnx")
        assert (
            "warning" not in tickgraph("import", tmp_path / "model.onnx", "-o", tmp_path / "model.tg").stderr
        )
    assert len(seen) > 200


def test_the_table_of_schemas_is_current():
    assert f"onnx=={onnx.__version__}" in REQUIREMENTS
    table = onnx_schemas.TABLE.read_text()
    assert onnx_schemas.updated(table) == table, "run tools/onnx_schemas.py"
