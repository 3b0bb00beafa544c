"""Element-wise ops, reductions, ordering and random numbers."""

from collections.abc import Iterator
from functools import partial

from onnx import TensorProto
from ops.case import Case, case, data, f32, given, indices, real, weights

MATRIX = (256, 1024)
IMAGE = (1, 32, 80, 80)
NUMBERS = ("float32", "float64", "int32", "int64", "uint8")

# Each function's types beside float32, and the range of its argument.
UNARY = {
    "Abs Neg Sign": ("float64 int32 int64 int8", -100, 100),
    "Relu": ("float64 int32 int8", -100, 100),
    "Ceil Floor Round IsNaN IsInf": ("float64", -100, 100),
    "Exp Sigmoid Tanh Sin": ("float64", -4, 4),
    "Log Sqrt Reciprocal": ("float64", 0.01, 100),
    "Acos Asin Atanh": ("", -0.99, 0.99),
    "Acosh": ("", 1, 100),
    "Tan": ("", -1.5, 1.5),
    "Asinh Atan Cosh Sinh Erf Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Selu": ("", -4, 4),
    "Cos Shrink Softplus Softsign Swish ThresholdedRelu Identity Dropout": ("", -4, 4),
}


def unary() -> Iterator[Case]:
    for ops, (types, low, high) in UNARY.items():
        for op in ops.split():
            for dtype in ("float32", *types.split()):
                yield case(op, data(dtype, *MATRIX, low=low, high=high))
    for op in ("Relu", "Sigmoid", "Tanh"):
        yield case(op, data("float16", *MATRIX))
        yield case(op, f32(3001, 3))
    yield case("Gelu", f32(*MATRIX), approximate="tanh")
    yield case("Not", data("bool", *MATRIX))
    for dtype in ("int32", "int64", "uint8"):
        yield case("BitwiseNot", data(dtype, *MATRIX))
    for dtype in (*NUMBERS, "int8"):
        yield case("Clip", data(dtype, *MATRIX), given(1, dtype), given(50, dtype))
    for op in ("Affine", "ScaledTanh", "ParametricSoftplus"):
        yield case(op, f32(*MATRIX), alpha=0.5, beta=2.0, opset=9)
    yield case("Scale", f32(*MATRIX), scale=2.0, opset=9)
    yield case("ImageScaler", f32(1, 3, 224, 224), scale=2.0, bias=[1.0, 2.0, 3.0], opset=9)


def casts() -> Iterator[Case]:
    targets = {
        "float32": "DOUBLE FLOAT16 INT16 INT32 INT64 UINT8 UINT32 UINT64 BOOL",
        "float64": "FLOAT FLOAT16 INT8 INT64 UINT8 UINT32 UINT64",
        "float16": "FLOAT",
        "int64": "FLOAT FLOAT16 DOUBLE INT32 BOOL",
        "int32": "FLOAT INT64 UINT8",
        "int16": "FLOAT",
        "uint8": "FLOAT INT64",
        "uint32": "FLOAT",
        "bool": "FLOAT INT64",
    }
    for dtype, names in targets.items():
        for name in names.split():
            yield case("Cast", data(dtype, *MATRIX, low=0), to=getattr(TensorProto, name))
    yield case("CastLike", f32(*MATRIX), data("float64", 1))


def binary() -> Iterator[Case]:
    for op in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Equal", "Less", "GreaterOrEqual"):
        for dtype in NUMBERS:
            yield case(op, data(dtype, *MATRIX), data(dtype, *MATRIX, low=1))
    for op in ("Greater", "LessOrEqual", "Sum", "Mean"):
        yield case(op, f32(*MATRIX), f32(*MATRIX))
    for op in ("Add", "Div", "Max", "Less"):
        for left, right in (
            (MATRIX, ()),
            (MATRIX, (256, 1)),
            (IMAGE, (32, 1, 1)),
            ((50_000, 3), (3,)),
            ((50_000, 4), (50_000, 1)),
            ((512, 1), (1, 512)),
        ):
            yield case(op, f32(*left), f32(*right, low=1))
    yield case("Add", data("float16", *MATRIX), data("float16", *MATRIX))
    for op in ("Add", "Mul", "Less"):
        for dtype in ("int16", "uint16"):
            yield case(op, data(dtype, *MATRIX), data(dtype, *MATRIX))
    for op in ("Div", "Mod"):
        yield case(op, data("uint64", *MATRIX), data("uint64", *MATRIX, low=1))
    yield case("Sum", *[f32(*MATRIX)] * 4)
    for dtype in ("int32", "int64"):
        yield case("Div", data(dtype, *MATRIX), given(7, dtype))
        yield case("Mod", data(dtype, *MATRIX), given(7, dtype))
        yield case("Mod", data(dtype, *MATRIX), data(dtype, *MATRIX, low=1))
        yield case("Pow", data(dtype, *MATRIX), given(2, dtype))
    for dtype in ("float32", "float64"):
        yield case("Mod", data(dtype, *MATRIX), data(dtype, *MATRIX, low=0.1), fmod=1)
        yield case("Pow", data(dtype, *MATRIX, low=0.1), data(dtype, *MATRIX))
        for exponent in (2, 0.5, 1.7):
            yield case("Pow", data(dtype, *MATRIX, low=0.1), given(exponent, dtype))
    for op in ("And", "Or", "Xor"):
        yield case(op, data("bool", *MATRIX), data("bool", *MATRIX))
        yield case(op, data("bool", *MATRIX), data("bool", 256, 1))
        for dtype in ("int32", "int64", "uint8"):
            yield case(f"Bitwise{op}", data(dtype, *MATRIX), data(dtype, *MATRIX))
    for dtype in ("uint8", "uint32", "uint64"):
        yield case("BitShift", data(dtype, *MATRIX), data(dtype, *MATRIX, high=7), direction="RIGHT")
    yield case("PRelu", f32(*IMAGE), weights(32, 1, 1))
    for dtype in NUMBERS:
        yield case("Where", data("bool", *MATRIX), data(dtype, *MATRIX), data(dtype, *MATRIX))
    yield case("Where", data("bool", 1, 1024), f32(*MATRIX), real(0))


def reductions() -> Iterator[Case]:
    layouts = (
        (MATRIX, [1]),
        (MATRIX, [0]),
        (MATRIX, [0, 1]),
        ((50_000, 4), [1]),
        ((50_000, 4), [0]),
        (IMAGE, [1]),
        ((16, 32, 20, 20), [0, 2, 3]),
    )
    for op in ("ReduceSum", "ReduceMax"):
        for shape, axes in layouts:
            yield case(op, f32(*shape), given(axes))
    for op in ("Mean", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"):
        for axis in (0, 1):
            yield case(f"Reduce{op}", f32(*MATRIX, low=0.9, high=1.1), given([axis]))
    for op in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"):
        for dtype in ("float64", "int32", "int64", *(["uint8"] if op in ("ReduceMax", "ReduceMin") else [])):
            for axis in (0, 1):
                yield case(op, data(dtype, *MATRIX), given([axis]))
    for shape, axis in ((MATRIX, 1), (MATRIX, 0), ((1, 150_000), 1), ((50_000, 4), 1), (IMAGE, 1)):
        for op in ("ArgMax", "Softmax", "LogSoftmax", "Hardmax"):
            yield case(op, f32(*shape), axis=axis)
        yield case("CumSum", f32(*shape), given(axis))
    for dtype in NUMBERS[1:]:
        yield case("ArgMax", data(dtype, *MATRIX), axis=1)
    for shape in ((20_000, 10), (8000, 21)):
        yield case("ArgMax", f32(*shape), axis=1)
    yield case("ArgMin", f32(*MATRIX), axis=1, select_last_index=1)
    yield case("Softmax", data("float64", *MATRIX))
    for axis in (0, 1):
        yield case("CumSum", data("int64", *MATRIX), given(axis), reverse=1)
    yield case("NegativeLogLikelihoodLoss", f32(*MATRIX), indices(1024, 256))
    yield case("SoftmaxCrossEntropyLoss", f32(*MATRIX), indices(1024, 256))


def ordering() -> Iterator[Case]:
    for shape, axis, counts in (
        (MATRIX, 1, (1, 10, 1024)),
        (MATRIX, 0, (1, 10)),
        ((1, 150_000), 1, (1, 50, 5000)),
        ((20_000, 8), 1, (2,)),
    ):
        for count in counts:
            yield case("TopK", f32(*shape), given([count]), axis=axis, outputs=2)
    yield case("TopK", data("int64", *MATRIX), given([10]), largest=0, outputs=2)
    for dtype in ("float32", "bool"):
        yield case("NonZero", data(dtype, *MATRIX))
    yield case("NonZero", data("bool", 200_000, high=1.02))
    yield case("Compress", f32(*MATRIX), data("bool", 256), axis=0)
    yield case("Compress", f32(200_000), data("bool", 200_000))
    yield case("Unique", indices(1000, 50_000), outputs=4)
    yield case("Unique", indices(10, 100_000))
    yield case("Unique", f32(20_000))
    yield case("Unique", indices(3, 5000, 4), axis=0)
    for classes, boxes in ((1, 3000), (20, 500)):
        corners, scores = f32(1, boxes, 4, low=0), f32(1, classes, boxes, low=0, high=1)
        yield case("NonMaxSuppression", corners, scores, given([100]), real([0.5]), real([0.3]))


def generators() -> Iterator[Case]:
    draw = partial(case, opset=21, is_random=True)
    for op in ("RandomNormal", "RandomUniform"):
        yield draw(op, shape=MATRIX)
        for dtype in ("float32", "float64"):
            yield draw(f"{op}Like", data(dtype, *MATRIX))
    yield draw("Bernoulli", f32(*MATRIX, low=0, high=1))
    yield draw("Multinomial", f32(64, 1024), sample_size=256)
    yield draw("Multinomial", f32(20_000, 16))
    yield draw("Dropout", f32(*MATRIX), real(0.5), given(True, "bool"))
    size = data("int64", low=100_000, high=100_000)
    yield case("Range", given(0), size, given(1))
    yield case("Range", real(0), f32(low=100_000, high=100_000), real(1))
    yield case("ConstantOfShape", data("int64", 2, low=512, high=512))
    yield case("EyeLike", f32(512, 512))
    for op in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        yield case(op, data("int64", low=4096, high=4096))
    bands = data("int64", low=80, high=80)
    yield case("MelWeightMatrix", bands, given(2048), given(16_000), real(0), real(8000))


def cases() -> Iterator[Case]:
    for family in (unary, casts, binary, reductions, ordering, generators):
        yield from family()
