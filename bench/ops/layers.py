"""Matmuls, windows, sampling, normalisation, attention and signals."""

from collections.abc import Iterator

import numpy as np
from ops.case import Case, Operand, case, constant, data, f32, given, indices, real, weights

IMAGE = (1, 32, 80, 80)
TOKENS = (2, 128, 768)


def products() -> Iterator[Case]:
    for dtype in ("float32", "float64", "int32", "int64"):
        for left, right in (([128, 256], [256, 256]), ([1, 512], [512, 512]), ([512, 512], [512])):
            yield case("MatMul", data(dtype, *left), data(dtype, *right))
    yield case("MatMul", f32(12, 128, 64), f32(12, 64, 128))
    yield case("MatMul", f32(5000, 4, 4), f32(5000, 4, 4))
    yield case("MatMul", f32(20_000, 3), f32(3, 3))
    yield case("MatMul", f32(16, 20_000), f32(20_000, 16))
    yield case("MatMul", f32(128, 384), weights(384, 384))
    yield case("MatMul", data("float16", 128, 384), constant(data("float16", 384, 384)), tolerance=5e-3)
    for dtype in ("float32", "float64"):
        matrix, bias = constant(data(dtype, 256, 256)), constant(data(dtype, 256))
        yield case("Gemm", data(dtype, 128, 256), matrix, bias, transB=1)
        yield case("Gemm", data(dtype, 256, 128), data(dtype, 256, 256), transA=1, alpha=0.5)
    yield case("Einsum", f32(8, 128, 64), f32(8, 128, 64), equation="bid,bjd->bij")
    yield case("Einsum", f32(256, 1024), f32(256, 1024), equation="ij,ij->i")
    yield case("Einsum", f32(512), f32(512), equation="i,j->ij")
    yield case("Det", f32(5000, 3, 3))
    yield case("Det", f32(8, 48, 48, low=-0.5, high=0.5))
    yield case("Det", f32(256, 256, low=-0.18, high=0.18))


def convolutions() -> Iterator[Case]:
    for image, kernel, stride, groups in (
        ((1, 32, 56, 56), (32, 32, 3, 3), 1, 1),
        ((1, 64, 56, 56), (64, 64, 1, 1), 1, 1),
        ((1, 3, 224, 224), (16, 3, 3, 3), 2, 1),
        ((1, 1, 256, 256), (1, 1, 5, 5), 1, 1),
        ((1, 32, 80, 80), (1, 32, 3, 3), 1, 1),
        ((1, 3, 224, 224), (3, 1, 5, 5), 1, 3),
        ((1, 64, 56, 56), (64, 1, 3, 3), 1, 64),
        ((1, 64, 28, 28), (64, 4, 3, 3), 1, 16),
        ((1, 64, 28, 28), (64, 2, 3, 3), 1, 32),
        ((1, 64, 64, 64), (3, 64, 3, 3), 1, 1),
        ((1, 16, 64, 64), (2, 16, 3, 3), 1, 1),
        ((1, 32, 8000), (1, 32, 7), 1, 1),
        ((1, 3, 300, 300), (3, 3, 1, 1), 1, 1),
        ((1, 32, 56, 56), (64, 1, 3, 3), 1, 32),
        ((1, 64, 1000), (64, 64, 5), 1, 1),
        ((1, 1, 16_000), (258, 1, 256), 128, 1),
        ((1, 1, 50_000), (1, 1, 63), 1, 1),
        ((1, 8, 16, 24, 24), (16, 8, 3, 3, 3), 1, 1),
    ):
        pads = [size // 2 for size in kernel[2:]] * 2
        strides = [stride] * len(kernel[2:])
        yield case("Conv", f32(*image), weights(*kernel), pads=pads, strides=strides, group=groups)
    yield case("Conv", f32(1, 32, 56, 56), weights(32, 32, 3, 3), dilations=[2, 2])
    yield case("Conv", f32(1, 32, 28, 28), f32(32, 32, 3, 3))
    for image, kernel, stride, groups in (
        ((1, 32, 40, 40), (32, 32, 4, 4), 2, 1),
        ((1, 24, 80, 80), (24, 1, 2, 2), 2, 1),
        ((1, 32, 40, 40), (32, 3, 3, 3), 1, 1),
        ((1, 32, 40, 40), (32, 1, 4, 4), 2, 32),
        ((1, 128, 200), (128, 64, 16), 8, 1),
        ((1, 514, 100), (514, 1, 512), 128, 1),
    ):
        strides = [stride] * len(kernel[2:])
        yield case("ConvTranspose", f32(*image), weights(*kernel), strides=strides, group=groups)
    yield case("DeformConv", f32(1, 16, 32, 32), weights(16, 16, 3, 3), f32(1, 18, 30, 30))
    yield case("Col2Im", f32(1, 16 * 9, 38 * 38), given([40, 40]), given([3, 3]))
    yield case("Col2Im", f32(1, 3 * 64, 33 * 33), given([40, 40]), given([8, 8]))
    yield case("Col2Im", f32(1, 3 * 256, 196), given([224, 224]), given([16, 16]), strides=[16, 16])
    yield case("Col2Im", f32(1, 512, 100), given([1, 13_184]), given([1, 512]), strides=[1, 128])


def pools() -> Iterator[Case]:
    for op in ("MaxPool", "AveragePool"):
        for image, size, stride in (
            (IMAGE, 2, 2),
            (IMAGE, 3, 2),
            ((1, 128, 20, 20), 5, 1),
            ((1, 1, 400, 400), 2, 2),
            ((1, 1, 400, 400), 3, 1),
            ((1, 3, 224, 224), 3, 2),
            ((1, 1, 100_000), 9, 1),
            ((8, 64, 500), 2, 2),
            ((1, 8, 16, 40, 40), 2, 2),
        ):
            rank = len(image) - 2
            pads = [(size - 1) // 2] * 2 * rank
            yield case(op, f32(*image), kernel_shape=[size] * rank, strides=[stride] * rank, pads=pads)
        yield case(op, f32(8, 64, 500), kernel_shape=[500])
        yield case(op, f32(1, 32, 16, 400), kernel_shape=[1, 400])
    halving = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield case("MaxPool", f32(*IMAGE), outputs=2, **halving)
    for dtype in ("uint8", "float64"):
        yield case("MaxPool", data(dtype, *IMAGE), **halving)
    yield case("LpPool", f32(*IMAGE), **halving)
    pooled = (1, 32, 40, 40)
    corners = np.arange(np.prod(IMAGE)).reshape(IMAGE)[..., ::2, ::2].copy()
    yield case("MaxUnpool", f32(*pooled), Operand("i64[1,32,40,40]", lambda _: corners), **halving)
    for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        for image in (IMAGE, (1, 2048, 7, 7)):
            yield case(op, f32(*image), opset=21)


def sampling() -> Iterator[Case]:
    for mode in ("nearest", "linear", "cubic"):
        for image, sizes in (((1, 32, 40, 40), (80, 80)), ((1, 3, 360, 480), (224, 224))):
            yield case("Resize", f32(*image), None, None, given([*image[:2], *sizes]), mode=mode)
    for mode in ("nearest", "linear"):
        yield case(
            "Resize", data("uint8", 1, 360, 480, 3), None, None, given([1, 224, 224, 3]), mode=mode, levels=1
        )
        yield case("Upsample", f32(1, 32, 40, 40), real([1, 1, 2, 2]), mode=mode, opset=9)
    yield case("Resize", f32(1, 3, 360, 480), None, None, given([1, 3, 224, 224]), mode="linear", antialias=1)
    for mode, margin in (("nearest", 0.125), ("linear", 0.125), ("linear", -0.125)):
        region = real([0, 0, margin, margin, 1, 1, 1 - margin, 1 - margin])
        crop = {"mode": mode, "coordinate_transformation_mode": "tf_crop_and_resize"}
        yield case("Resize", f32(1, 3, 360, 480), region, None, given([1, 3, 224, 224]), **crop)
    yield case("Resize", f32(1, 64, 1000), None, real([1, 1, 2.5]), mode="linear")
    yield case("Resize", f32(1, 4, 16, 16, 16), None, real([1, 1, 2, 2, 2]), mode="linear")
    for mode, padding in (
        ("linear", "zeros"),
        ("linear", "border"),
        ("nearest", "zeros"),
        ("cubic", "reflection"),
    ):
        grid = f32(1, 64, 64, 2, low=-1.1, high=1.1)
        yield case("GridSample", f32(1, 16, 64, 64), grid, mode=mode, padding_mode=padding, opset=20)
    yield case("GridSample", f32(1, 1, 200, 200), f32(1, 200, 200, 2, low=-1, high=1), opset=20)
    yield case("GridSample", f32(1, 4, 16, 32, 32), f32(1, 16, 32, 32, 3, low=-1, high=1), opset=20)
    yield case("AffineGrid", f32(2, 2, 3), given([2, 3, 200, 200]))
    boxes = Operand("f32[50,4]", lambda rng: np.sort(rng.uniform(0, 49, (50, 4))).astype("float32"))
    for ratio, pooling in ((0, "avg"), (2, "avg"), (2, "max")):
        bins = {"output_height": 7, "output_width": 7, "sampling_ratio": ratio, "mode": pooling}
        yield case("RoiAlign", f32(1, 64, 50, 50), boxes, indices(1, 50), opset=21, **bins)


def normalization() -> Iterator[Case]:
    for image in (IMAGE, (4096, 32), (8, 32, 7, 7)):
        variance = constant(f32(32, low=0.5))
        yield case("BatchNormalization", f32(*image), *[weights(32)] * 3, variance)
    yield case("InstanceNormalization", f32(*IMAGE), weights(32), weights(32))
    yield case("GroupNormalization", f32(*IMAGE), weights(32), weights(32), num_groups=8)
    for shape in (TOKENS, (10_000, 16)):
        yield case("LayerNormalization", f32(*shape), weights(shape[-1]), weights(shape[-1]))
        yield case("RMSNormalization", f32(*shape), weights(shape[-1]))
    yield case("LayerNormalization", data("float64", *TOKENS), constant(data("float64", 768)))
    yield case("SimplifiedLayerNormalization", f32(*TOKENS), weights(768))
    for axis in (1, 2):
        yield case("LpNormalization", f32(*TOKENS), axis=axis, opset=21)
    yield case("MeanVarianceNormalization", f32(*IMAGE))
    yield case("LRN", f32(*IMAGE), size=5)


def sequence_layers() -> Iterator[Case]:
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        for batch, direction in ((1, "forward"), (8, "bidirectional")):
            ways = 2 if direction == "bidirectional" else 1
            matrices = weights(ways, gates * 128, 64), weights(ways, gates * 128, 128)
            yield case(op, f32(50, batch, 64), *matrices, hidden_size=128, direction=direction)
    yield case("Attention", *[f32(1, 8, 128, 64)] * 3, is_causal=1)
    yield case("Attention", f32(1, 8, 1, 64), *[f32(1, 2, 1024, 64)] * 2)
    for interleaved in (0, 1):
        tables = weights(512, 32), weights(512, 32)
        yield case(
            "RotaryEmbedding", f32(2, 12, 128, 64), *tables, indices(512, 2, 128), interleaved=interleaved
        )


def signals() -> Iterator[Case]:
    for length in (512, 400):
        yield case("DFT", f32(64, length, 1), onesided=1)
        yield case("DFT", f32(64, length, 2), inverse=1)
        yield case("STFT", f32(1, 16_000, 1), given(160), weights(length))


def quantized() -> Iterator[Case]:
    scale, zero, signed_zero = real(0.05), given(128, "uint8"), given(0, "int8")
    yield case("QuantizeLinear", f32(*IMAGE), scale, zero)
    yield case("QuantizeLinear", f32(*IMAGE), constant(f32(32, low=0.02)), constant(data("int8", 32)))
    for dtype in ("uint8", "int8", "int32"):
        yield case("DequantizeLinear", data(dtype, *IMAGE), scale)
    yield case("DynamicQuantizeLinear", f32(*IMAGE), outputs=3, levels=1)
    # Weights of 7 bits, since ONNX Runtime's sums may saturate without VNNI.
    rows, matrix = data("uint8", 128, 384), constant(data("int8", 384, 384, low=-64, high=64))
    image, kernel = data("uint8", 1, 32, 40, 40), constant(data("int8", 32, 32, 3, 3, low=-64, high=64))
    yield case("MatMulInteger", rows, matrix, zero)
    yield case("ConvInteger", image, constant(data("uint8", 32, 32, 3, 3)), zero)
    for op, x, w in (("QLinearMatMul", rows, matrix), ("QLinearConv", image, kernel)):
        yield case(op, x, scale, zero, w, scale, signed_zero, real(4), zero, levels=1)


def cases() -> Iterator[Case]:
    families = (products, convolutions, pools, sampling, normalization, sequence_layers, signals, quantized)
    for family in families:
        yield from family()
