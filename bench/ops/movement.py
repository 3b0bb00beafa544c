"""Ops that move elements, and those of sequences and control flow."""

from collections.abc import Iterator

from ops.case import Case, case, data, distinct, f32, given, indices

MATRIX = (256, 1024)
IMAGE = (1, 32, 80, 80)
# One of each size.
TYPES = ("float32", "int64", "float16", "uint8")


def layout() -> Iterator[Case]:
    for dtype in TYPES:
        for shape, order in (
            (MATRIX, [1, 0]),
            (IMAGE, [0, 2, 3, 1]),
            ((1, 300, 300, 3), [0, 3, 1, 2]),
            ((1, 3, 300, 300), [0, 2, 3, 1]),
            ((2, 128, 12, 64), [0, 2, 1, 3]),
        ):
            yield case("Transpose", data(dtype, *shape), perm=order)
        yield case("Expand", data(dtype, 256, 1), given(list(MATRIX)))
        yield case("Slice", data(dtype, *MATRIX), given([0]), given([1024]), given([1]), given([2]))
        yield case("Concat", *[data(dtype, 50_000, 1)] * 3, axis=1)
        yield case("Pad", data(dtype, *IMAGE), given([0, 0, 1, 1] * 2))
    yield case("Expand", f32(1, 1024), given(list(MATRIX)))
    yield case("Slice", f32(*MATRIX), given([10, 10]), given([200, 900]))
    yield case("Slice", f32(*MATRIX), given([-1]), given([-2000]), given([1]), given([-1]))
    yield case("Slice", f32(50_000, 6), given([0]), given([4]), given([1]))
    yield case("DynamicSlice", f32(*MATRIX), given([10, 10]), given([200, 900]), opset=9)
    for axis in (0, 1):
        yield case("Concat", f32(*MATRIX), f32(*MATRIX), axis=axis)
        yield case("Split", f32(*MATRIX), axis=axis, num_outputs=4, outputs=4)
    yield case("Split", f32(50_000, 4), axis=1, num_outputs=4, outputs=4)
    for mode in ("reflect", "edge", "wrap"):
        yield case("Pad", f32(*IMAGE), given([0, 0, 2, 2] * 2), mode=mode)
    yield case("Pad", f32(1, 160_000), given([0, 200] * 2), mode="reflect")
    yield case("Tile", f32(64, 256), given([4, 4]))
    yield case("Tile", f32(20_000, 2), given([1, 4]))
    yield case("Reshape", f32(*MATRIX), given([-1, 64]))
    yield case("Shape", f32(*IMAGE))
    yield case("Size", f32(*IMAGE))
    yield case("Flatten", f32(*IMAGE))
    yield case("Squeeze", f32(*IMAGE))
    yield case("Unsqueeze", f32(*MATRIX), given([0]))
    for mode in ("DCR", "CRD"):
        yield case("DepthToSpace", f32(*IMAGE), blocksize=2, mode=mode)
    yield case("SpaceToDepth", f32(*IMAGE), blocksize=2)
    yield case("CenterCropPad", f32(300, 300, 3), given([224, 320, 3]))
    yield case("Crop", f32(*IMAGE), border=[4, 4, 4, 4], opset=9)
    for dtype in ("float32", "int64", "bool"):
        yield case("Trilu", data(dtype, 512, 512))
    yield case("ReverseSequence", f32(100, 16, 128), data("int64", 16, low=1, high=100))


def indexing() -> Iterator[Case]:
    for dtype in TYPES:
        yield case("Gather", data(dtype, *MATRIX), indices(1024, 512), axis=1)
        yield case("GatherElements", data(dtype, *MATRIX), indices(1024, 256, 512), axis=1)
    yield case("Gather", f32(5000, 256), indices(5000, 4, 128))
    yield case("Gather", f32(50_000), indices(50_000, 100_000))
    yield case("Gather", f32(20_000, 4), indices(20_000, 50_000))
    yield case("Gather", f32(20_000, 16), indices(20_000, 20_000))
    yield case("GatherElements", f32(*MATRIX), indices(256, 128, 1024))
    yield case("GatherND", f32(256, 256), indices(256, 50_000, 2))
    yield case("GatherND", f32(64, 64, 64), indices(64, 2000, 2))
    yield case("ScatterND", f32(200_000), distinct(200_000, 50_000, 1), f32(50_000))
    yield case("ScatterND", f32(4000, 64), distinct(4000, 2000, 1), f32(2000, 64))
    yield case("ScatterND", f32(256, 256), indices(256, 50_000, 2), f32(50_000), reduction="add")
    yield case("ScatterND", f32(4000, 16), indices(4000, 10_000, 1), f32(10_000, 16), reduction="max")
    yield case("ScatterElements", f32(200_000), distinct(200_000, 50_000), f32(50_000))
    yield case("Scatter", f32(200_000), distinct(200_000, 50_000), f32(50_000), opset=10)
    for axis in (0, 1):
        updates = indices(256, 256, 256), f32(256, 256)
        yield case("ScatterElements", f32(*MATRIX), *updates, axis=axis, reduction="add")
    yield case("TensorScatter", f32(2, 8, 256, 64), f32(2, 8, 4, 64), indices(200, 2))
    for count, depth in ((256, 1000), (50_000, 4)):
        yield case("OneHot", indices(depth, count), given(depth), given([0, 1], "float32"))


def containers() -> Iterator[Case]:
    bodies = {
        "SplitToSequence": "s = SplitToSequence(x) y = ConcatFromSequence<axis=1>(s)",
        "ConcatFromSequence": "s = SequenceConstruct(x, x, x) y = ConcatFromSequence<axis=1, new_axis=1>(s)",
        "SequenceInsert": "e = SequenceEmpty() s = SequenceInsert(e, x) y = SequenceAt(s, zero)",
        "SequenceErase": "s = SplitToSequence(x) t = SequenceErase(s, zero) y = SequenceAt(t, zero)",
        "SequenceMap": """s = SplitToSequence(x)
            t = SequenceMap<body = b(float[1, 1024] a) => (float[1, 1024] r) {r = Relu(a)}>(s)
            y = ConcatFromSequence<axis=0>(t)""",
        "OptionalGetElement": "o = Optional(x) y = OptionalGetElement(o)",
        "SequenceLength": "s = SplitToSequence(x) y = SequenceLength(s)",
        "OptionalHasElement": "o = Optional(x) y = OptionalHasElement(o)",
        "If": """m = ReduceMax<keepdims=0>(x) c = Cast<to=9>(m)
            y = If(c)<then_branch = t() => (a) {a = Relu(x)}, else_branch = e() => (b) {b = Neg(x)}>""",
        "Loop": """n = Constant<value_int=8>()
            y = Loop(n, "", x)<body = b(int64 i, bool c, float[256, 1024] a) => (d, r)
                {d = Identity(c) r = Add(a, x)}>""",
        "Scan": """first = Gather(x, zero)
            last, y = Scan(first, x)<num_scan_inputs=1, body = b(float[1024] a, float[1024] row) => (r, o)
                {r = Add(a, row) o = Identity(r)}>""",
    }
    for op, body in bodies.items():
        yield case(op, f32(*MATRIX), graph=f"g(x) => (y) {{zero = Constant<value_int=0>() {body}}}")


def cases() -> Iterator[Case]:
    for family in (layout, indexing, containers):
        yield from family()
