"""The ops that SameDiff finds by name, against NumPy."""

import numpy as np
import pytest
import tickgraph
from flat_graph import FlatGraph, check
from numpy.lib.stride_tricks import sliding_window_view

random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, dtype=np.float32)


X, Y, IMAGE = normal(2, 3, 4), normal(4), normal(2, 5, 6, 3)


def test_element_wise_ops():
    for name, function in {
        "add": np.add,
        "subtract": np.subtract,
        "multiply": np.multiply,
        "divide": np.divide,
        "realdiv": np.divide,
        "reversedivide": lambda a, b: b / a,
        "reversesubtract": lambda a, b: b - a,
        "squaredsubtract": lambda a, b: (a - b) ** 2,
        "floordiv": np.floor_divide,
        "floormod": np.mod,
        "mod": np.mod,
        "maximum": np.maximum,
        "minimum": np.minimum,
        "less": np.less,
        "less_equal": np.less_equal,
        "greater": np.greater,
        "greater_equal": np.greater_equal,
        "equals": np.equal,
        "not_equals": np.not_equal,
        "assign": lambda a, b: b + 0 * a,
    }.items():
        check(function(X, Y), name, X, Y)
    check(abs(X) ** Y, "Pow", abs(X), Y)
    check((X > 0) & (Y > 0), "boolean_and", X > 0, Y > 0)
    check((X > 0) | (Y > 0), "boolean_or", X > 0, Y > 0)
    check(X <= 0, "boolean_not", X > 0)
    check((X, Y), "identity_n", X, Y)
    check(np.trunc(X), "cast", X, integers=[9])
    check(np.where(X > 0, X, 2 * X), "Where", X > 0, X, 2 * X)
    check(np.stack([X[0], -X[1]]), "select", [True, False], X, -X)
    check(np.maximum(X, 0), "relu", X)
    check(np.clip(9 * X, 0, 6), "relu6", 9 * X, reals=[0])
    check(np.where(X < 0, X / 100, X), "lrelu", X)
    check(np.where(X < 0, 2 * np.expm1(X), X), "elu", X, reals=[2])
    check(np.where(X < 0, X * Y, X), "prelu", X, Y, integers=[1])
    check(np.clip(X, -1, 0.5), "clipbyvalue", X, -1.0, 0.5)
    check(X, "dropout", X, integers=[7], reals=[1], flags=[1])


def test_shape_ops():
    check(X.reshape(4, 6), "reshape", X, [4, -1], integers=[-99])
    check(X.reshape(4, 6), "reshape", X, integers=[-99, -1, 6])
    check(X.reshape(4, 6, order="F"), "reshape", X, integers=[-102, 4, -1])
    check(X.T, "transpose", X)
    check(X.transpose(1, 2, 0), "permute", X, [1, 2, 0])
    check(X.transpose(1, 2, 0), "permute", X, integers=[1, 2, 0])
    check(X[..., None], "expand_dims", X, -1)
    check(X[:, :, :1], "squeeze", X[None, :, :, :1], integers=[0])
    check(np.concatenate([X, -X], 2), "concat", X, -X, -1, flags=[1], integers=[0])
    check(np.stack([X, -X], 1), "stack", X, -X, integers=[1])
    check(tuple(X.swapaxes(0, 1)), "unstack", X, integers=[1])
    check(tuple(np.split(X, 2, 2)), "split", 2, X, integers=[2])
    check(tuple(np.split(X, 3, 1)), "split", X, integers=[3, 1])
    check((X[..., :1], X[..., 1:]), "split_v", X, [1, -1], 2)
    check(np.tile(X, (2, 1, 2)), "tile", X, integers=[2, 1, 2])
    for mode, name in enumerate(["constant", "reflect", "symmetric"]):
        check(np.pad(X, [(0, 1), (2, 0), (1, 2)], name), "pad", X, [(0, 1), (2, 0), (1, 2)], integers=[mode])
    check(np.full((2, 3), 1.5), "fill", [2, 3], reals=[1.5])
    check([0, 1, 2], "range", 3)
    check([5, 3], "range", integers=[5, 1, -2])
    check([0.5, 1], "range", reals=[0.5, 1.5, 0.5])
    check([1, 2, 3], "lin_space", reals=[1, 3], integers=[3], flags=[1])
    check([1, 4, 7], "lin_space", reals=[1, 3], integers=[3], flags=[0])
    check([2, 3, 4], "shape_of", X)
    check(3, "rank", X)
    check(4, "size_at", X, integers=[-1])


def test_blocks_of_space():
    x = normal(4, 2, 4, 3)
    deep = x.reshape(4, 1, 2, 2, 2, 3).transpose(0, 1, 3, 2, 4, 5).reshape(4, 1, 2, 12)
    check(deep, "space_to_depth", x, integers=[2, 1])
    check(deep.transpose(0, 3, 1, 2), "space_to_depth", x.transpose(0, 3, 1, 2), integers=[2, 0])
    wide = np.empty((1, 4, 8, 3))
    for batch in range(4):
        wide[0, batch // 2 :: 2, batch % 2 :: 2] = x[batch]
    check(wide[:, 1:, :-2], "batch_to_space", x, [[1, 0], [0, 2]], integers=[2])
    check(wide[:, 1:, :-2], "batch_to_space", x, [2, 2], [[1, 0], [0, 2]])


def test_slices():
    check(X[1:, :2, 1:], "slice", X, [1, 0, 1], [1, 2, -1])
    check(X[1:, :2, 1:], "slice", X, integers=[1, 0, 1, 1, 2, 3])
    # The masks are begin, ellipsis, end, new axis and shrink.
    for expected, masks, bounds in [
        (X[1:, ::-1], [2, 0, 3, 0, 0], [[1, 0], [0, 0], [1, -1]]),
        (X[-1, 0:3:2], [0, 0, 0, 0, 1], [[-1, 0], [0, 3], [1, 2]]),
        (X[None, ..., 2, None, :-1], [16, 2, 0, 9, 4], [[0, 0, 2, 0, 0], [0, 0, 3, 0, -1], [1] * 5]),
    ]:
        check(expected, "strided_slice", X, *bounds, integers=masks)
        check(expected, "strided_slice", X, integers=[*masks, *np.ravel(bounds)])


def test_indexing():
    check(X[:, [[2], [0]]], "gather", X, [[2], [0]], 1)
    check(X[:, :, [3, 1]], "gather", X, integers=[2, 3, 1])
    check(X[[1, 0], [2, 1]], "gather_nd", X, [[1, 2], [0, 1]])
    check([Y[0], 8, Y[2], Y[3]], "scatter_nd_update", Y, [[1], [1]], [7.0, 8.0])
    check(np.eye(3)[[2, 0]], "onehot", [2, 0], integers=[-1, 3])
    check(np.eye(3)[[2, 0]].T * 3 + 2, "onehot", [2, 0], 3, 5.0, 2.0, integers=[0])
    check(([5, 7], [0, 2]), "listdiff", [5, 6, 7], [6, 9])
    check((X[0, [1]], X[0, [0, 2]], X[0, :0]), "dynamic_partition", X[0], [1, 0, 1], integers=[3])
    check(X[0], "dynamic_stitch", [1], [2, 0], X[0, [1]], X[0, [2, 0]])
    check(X.diagonal(0, 1, 2), "matrix_diag_part", X)


def test_reductions():
    for name in ["sum", "mean", "max", "min", "prod"]:
        check(getattr(X, name)((0, 2)), "reduce_" + name, X, integers=[0, 2])
        check(getattr(X, name)(1, keepdims=True), "reduce_" + name, X, [1], reals=[1])
    check(X.var(1), "reduce_variance", X, integers=[1])
    check(X.var(1, ddof=1), "reduce_variance", X, integers=[1], flags=[0, 1])
    check(X.argmax(1), "argmax", X, 1)
    check(X.argmin(2), "argmin", X, integers=[2])
    check(X.cumsum(1) - X, "cumsum", X, integers=[1, 0, 1])
    check(X[::-1].cumsum(0)[::-1], "cumsum", X, 0, integers=[0, 1])
    check((-np.sort(-X)[..., :2], np.argsort(-X)[..., :2]), "top_k", X, integers=[2], flags=[1])


def test_products_and_normalisation():
    w, channels = normal(4, 5), normal(3)
    check(2 * (X[0] @ w).T, "matmul", X[0].T, w.T, integers=[1, 1, 1], reals=[2, 0])
    check(X @ Y, "mmul", X, Y)
    check(np.einsum("ijk,kli->jl", X, X.T), "tensormmul", X, X.T, integers=[2, 0, 2, 2, 2, 0])
    check(X[0] @ w + w[0], "xw_plus_b", X[0], w, w[0])
    check(X + channels[:, None], "biasadd", X, channels, flags=[1])
    logs = X - np.log(np.exp(X).sum(1, keepdims=True))
    check(logs, "log_softmax", X, integers=[1])
    scaled = (X - Y) / np.sqrt(Y * Y + 0.1)
    check(scaled + 3 * Y, "batchnorm", X, Y, Y * Y, 3 * Y, integers=[0, 1, 2], reals=[0.1])
    standard = (X - X.mean(2, keepdims=True)) / X.std(2, keepdims=True)
    check(standard * Y - Y, "layer_norm", X, Y, -Y, integers=[2], flags=[0])
    labels, weights = np.eye(3, dtype=np.float32)[[0, 2]], np.float32([3, 0])
    losses = -((labels * 0.7 + 0.1) * logs[:, :, 0]).sum(1) * weights
    for reduction, expected in enumerate([losses, losses.sum(), losses.sum() / 3, losses.sum()]):
        arguments = {"integers": [reduction], "reals": [0.3]}
        check(expected, "softmax_cross_entropy_loss", X[:, :, 0], weights, labels, **arguments)


def windows(pads, fill=0.0):
    """Of 3 by 2 cells, at strides 2 and 1, as [batch, row, column, channel, 3, 2]."""
    padded = np.pad(IMAGE, [(0, 0), *pads, (0, 0)], constant_values=fill)
    return sliding_window_view(padded, (3, 2), (1, 2))[:, ::2]


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(("same", "pads"), [(0, [(1, 1), (0, 0)]), (1, [(1, 1), (0, 1)])])
def test_windows(channels_last, same, pads):
    def check_window(expected, name, *inputs, before=(), after=()):
        order = (0, 1, 2, 3) if channels_last else (0, 3, 1, 2)
        integers = [3, 2, 2, 1, 1, 0, 1, 1, same, *before, channels_last, *after]
        check(expected.transpose(order), name, IMAGE.transpose(order), *inputs, integers=integers)

    w = normal(3, 2, 3, 4)
    y = np.einsum("brcihw,hwio->brco", windows(pads), w)
    for layout, order in enumerate([(0, 1, 2, 3), (3, 2, 0, 1), (3, 0, 1, 2)]):
        check_window(y + Y, "conv2d", w.transpose(order), Y, after=[layout])
    apart = np.einsum("brcihw,hwim->brcim", windows(pads), w)
    check_window(apart.reshape(*y.shape[:3], 12), "depthwise_conv2d", w)
    check_window(windows(pads, -np.inf).max((4, 5)), "maxpool2d", before=[0])
    check_window(np.nanmean(windows(pads, np.nan), (4, 5)), "avgpool2d", before=[0])
    check_window(windows(pads).mean((4, 5)), "avgpool2d", before=[1])


def test_other_windows():
    w = normal(2, 2, 4, 3)
    spread = np.einsum("brci,hwoi->brhcwo", IMAGE, w).reshape(2, 10, 12, 4)
    check(spread, "deconv2d", IMAGE, w, integers=[2, 2, 2, 2, 0, 0, 1, 1, 0, 1])
    line = np.einsum("btik,kio->bto", sliding_window_view(X, 2, 1), w[0])
    check(line, "conv1d", X, w[0], integers=[2, 1, 0, 1, 0, 1])
    cubes = sliding_window_view(IMAGE[None], (2, 2, 2), (1, 2, 3))
    integers = [2, 2, 2, 1, 1, 1, 0, 0, 0, 1, 1, 1, 0, 0, 1]
    check(cubes.max((5, 6, 7)), "maxpool3dnew", IMAGE[None], integers=integers)
    check(cubes.mean((5, 6, 7)), "avgpool3dnew", IMAGE[None], integers=integers)


def lstm(x, w, r, bias, h, c, peepholes):
    steps, (to_input, to_forget, to_output) = [], np.split(peepholes, 3)
    for row in x:
        i, f, g, o = np.split(row @ w + h @ r + bias, 4, 1)
        c = c / (1 + np.exp(-f - to_forget * c)) + np.tanh(g) / (1 + np.exp(-i - to_input * c))
        c = np.clip(c, -0.8, 0.8)
        h = np.tanh(c) / (1 + np.exp(-o - to_output * c))
        steps.append(h)
    return np.stack(steps), h, c


def test_lstm_layer():
    x = normal(5, 2, 4)
    parts = [normal(2, *shape) for shape in [(4, 12), (3, 12), (12,), (2, 3), (2, 3), (9,)]]
    first = [part[0] for part in parts]
    ahead, back = lstm(x, *first), lstm(x[::-1], *(part[1] for part in parts))
    common = {"flags": [1, 0, 1, 1, 1, 1, 1, 1], "reals": [0.8]}
    for layout, order in enumerate([(0, 1, 2), (1, 0, 2), (1, 2, 0)]):
        expected = (ahead[0].transpose(order), *ahead[1:])
        check(expected, "lstmLayer", x.transpose(order), *first, integers=[layout, 0, 2, 0, 0], **common)
    both, lasts = [ahead[0], back[0][::-1]], [np.stack([ahead[i], back[i]]) for i in (1, 2)]
    for direction, joined in [(2, sum(both)), (3, np.concatenate(both, 2)), (4, np.stack(both, 1))]:
        layout = 3 if direction == 4 else 0
        check((joined, *lasts), "lstmLayer", x, *parts, integers=[layout, direction, 2, 0, 0], **common)


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("dtype", ["bool", "float16", "float64", "int8", "int64", "uint8"])
def test_arrays_come_in_either_byte_order_and_memory_order(byte_order, dtype):
    array = np.asfortranarray(np.arange(24).reshape(2, 3, 4).astype(dtype))
    graph = FlatGraph()
    graph.node("identity", graph.constant(array, byte_order=byte_order), name="y")
    np.testing.assert_array_equal(graph.session().run({})["y"], array, strict=True)


def test_unsupported_ops_are_listed_at_once():
    graph = FlatGraph()
    graph.node("svd", graph.node("pad", X, [1], integers=[7], name="frame"), name="factors")
    with pytest.raises(tickgraph.UnsupportedError, match=r"(?s)pad with the mode 7.*'frame'.*svd.*'factors'"):
        graph.session()


def test_an_input_that_became_an_attribute_cannot_be_overridden():
    graph = FlatGraph()
    graph.node("concat", X, X, graph.constant(1, "axis"), flags=[1], name="join")
    with pytest.raises(tickgraph.RunError, match=r"'join'.*must keep its stored value"):
        graph.session().run({"axis": np.array(0)})
