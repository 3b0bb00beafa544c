"""The ops of `com.microsoft`."""

from collections.abc import Iterator
from functools import partial

from ops.case import Case, Operand, case, constant, data, f32, given, indices, real, weights, words

microsoft = partial(case, domain="com.microsoft")
WIDTH = 384
TOKENS = (1, 128, WIDTH)
IMAGE = (1, 32, 80, 80)
SCALE, ZERO, SIGNED_ZERO = real(0.05), given(128, "uint8"), given(0, "int8")


def small_bytes(*shape: int) -> Operand:
    """Weights of 7 bits, since ONNX Runtime's sums may saturate without VNNI."""
    return constant(data("int8", *shape, low=-64, high=64))


def fused() -> Iterator[Case]:
    x, row, matrix = f32(*TOKENS), weights(WIDTH), weights(WIDTH, WIDTH)
    for op in ("Gelu", "QuickGelu"):
        yield microsoft(op, x)
    for op in ("BiasGelu", "FastGelu"):
        yield microsoft(op, x, row)
    yield microsoft("SkipLayerNormalization", x, x, row, row)
    yield microsoft("SkipSimplifiedLayerNormalization", x, x, row)
    tokens, tables = data("int32", 1, 128, low=0, high=1000), (weights(1000, WIDTH), weights(128, WIDTH))
    yield microsoft("EmbedLayerNormalization", tokens, None, *tables, None, row, row, outputs=2)
    yield microsoft("FusedConv", f32(1, 32, 56, 56), weights(32, 32, 3, 3), activation="Relu")
    yield microsoft("FusedGemm", f32(128, WIDTH), matrix, row, activation="Relu")
    for op in ("FusedMatMul", "TransposeMatMul"):
        yield microsoft(op, x, x, transB=1, alpha=0.5)
    for dtype in ("float32", "float64"):
        yield microsoft("CDist", data(dtype, 200, 32), data(dtype, 500, 32), metric="sqeuclidean")
    yield microsoft("CDist", f32(2000, 64), f32(4, 64), metric="euclidean")
    yield microsoft("GatherND", f32(64, 64, 64), indices(64, 2000, 2))
    yield microsoft("GridSample", f32(1, 16, 64, 64), f32(1, 64, 64, 2, low=-1, high=1))
    yield microsoft("Trilu", f32(512, 512))
    sentences = words(1000, 100, joined=20)
    yield microsoft("Tokenizer", sentences, mark=0, mincharnum=1, pad_value="#", tokenexp=r"\w+")


def attention() -> Iterator[Case]:
    x = f32(*TOKENS)
    yield microsoft("Attention", x, weights(WIDTH, 3 * WIDTH), weights(3 * WIDTH), num_heads=6)
    yield microsoft("MultiHeadAttention", x, x, x, num_heads=6)
    shared, lengths = f32(1, 128, 128), (given([127], "int32"), given(128, "int32"))
    heads = {"num_heads": 6, "kv_num_heads": 2}
    yield microsoft("GroupQueryAttention", x, shared, shared, None, None, *lengths, outputs=3, **heads)
    yield microsoft("RotaryEmbedding", x, indices(512, 1, 128), weights(512, 32), weights(512, 32))


def quantized() -> Iterator[Case]:
    rounded = partial(microsoft, levels=1)
    image = (data("uint8", *IMAGE), SCALE, ZERO)
    result = (real(0.1), ZERO)
    yield rounded("QuantizeLinear", f32(*IMAGE), SCALE, ZERO)
    yield microsoft("DequantizeLinear", *image)
    for op in ("QLinearAdd", "QLinearMul"):
        yield rounded(op, *image, *image, *result)
    for op in ("QLinearLeakyRelu", "QLinearSigmoid", "QLinearGlobalAveragePool"):
        yield rounded(op, *image, *result)
    yield rounded("QLinearAveragePool", *image, *result, kernel_shape=[2, 2], strides=[2, 2])
    operands = (*image, real(1 / 256), given(0, "uint8"))
    yield Case("QLinearSoftmax", operands, {"axis": -1, "opset": 13}, domain="com.microsoft", levels=1)
    yield rounded("QLinearConcat", *result, *image, *image, axis=1)
    yield rounded("QLinearWhere", data("bool", *IMAGE), *image, *image, *result)

    rows, matrix = data("uint8", 128, WIDTH), small_bytes(WIDTH, WIDTH)
    yield rounded("QGemm", rows, SCALE, ZERO, matrix, SCALE, SIGNED_ZERO, None, real(4), ZERO)
    yield microsoft("MatMulIntegerToFloat", rows, matrix, SCALE, SCALE, ZERO)
    yield microsoft("DynamicQuantizeMatMul", f32(128, WIDTH), matrix, SCALE, tolerance=1e-2)
    projection = small_bytes(WIDTH, 3 * WIDTH), weights(3 * WIDTH), real(0.01), real(0.002)
    yield microsoft("QAttention", data("uint8", *TOKENS), *projection, None, ZERO, SIGNED_ZERO, num_heads=6)
    cell = small_bytes(1, 64, 512), small_bytes(1, 128, 512), *[None] * 5
    scales = (real([0.001]), given([0], "int8")) * 2
    yield microsoft("DynamicQuantizeLSTM", f32(50, 1, 64), *cell, *scales, hidden_size=128, tolerance=0.1)
    tables = [constant(data("uint8", *shape)) for shape in ((1000, WIDTH), (128, WIDTH), (WIDTH,), (WIDTH,))]
    tokens = data("int32", 1, 128, low=0, high=1000)
    parts = (
        *tables[:2],
        None,
        *tables[2:],
        None,
        SCALE,
        SCALE,
        None,
        SCALE,
        SCALE,
        ZERO,
        ZERO,
        None,
        ZERO,
        ZERO,
    )
    yield microsoft("QEmbedLayerNormalization", tokens, None, *parts, outputs=2)


def block_quantized() -> Iterator[Case]:
    size = {"K": 512, "N": 512, "block_size": 32}
    blocks = 512 * 512 // 32
    for rows in (1, 64):
        codes = constant(data("uint8", 512, 16, 16))
        yield microsoft("MatMulNBits", f32(rows, 512), codes, weights(blocks), bits=4, **size)
        codes = constant(data("uint8", blocks * 16))
        yield microsoft("MatMulBnb4", f32(rows, 512), codes, weights(blocks), quant_type=1, **size)
    table = constant(data("uint8", 2000, 256)), indices(2000, 128), weights(2000, 16)
    yield microsoft("GatherBlockQuantized", *table, block_size=32)


def cases() -> Iterator[Case]:
    for family in (fused, attention, quantized, block_quantized):
        yield from family()
