"""The numbered op families against NumPy."""

import math

import flat_graph as fg
import numpy as np
import pytest
from flat_graph import check, evaluate

X = np.array([[-3.25, -1.5, -0.25], [0.375, 0.75, 2.75]], np.float32)
Y = np.array([[2, -0.625, -0.25], [-1.25, 3, 0.5]], np.float32)
ODD = np.array([0, -1, 2, np.inf, np.nan], np.float32)
erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softplus(x):
    return np.log1p(np.exp(x))


def rational_tanh(x):
    y = 2 * x / 3
    return 1.7159 * np.sign(y) * (1 - 1 / (1 + abs(y) + y**2 + 1.41645 * y**4))


# Each of these also has its derivative as an op.
SMOOTH = {
    "Tanh": np.tanh,
    "HardTanh": lambda x: np.clip(x, -1, 1),
    "Sigmoid": sigmoid,
    "HardSigmoid": lambda x: np.clip(x / 5 + 0.5, 0, 1),
    "LogSigmoid": lambda x: np.log(sigmoid(x)),
    "SoftSign": lambda x: x / (1 + abs(x)),
    "Tan": np.tan,
    "SELU": lambda x: 1.05070099 * np.where(x > 0, x, 1.67326324 * np.expm1(x)),
    "ELU": lambda x: np.where(x > 0, x, np.expm1(x)),
    "RationalTanh": rational_tanh,
    "RectifiedTanh": lambda x: np.maximum(np.tanh(x), 0),
    "Swish": lambda x: x * sigmoid(x),
    "Sinh": np.sinh,
    "ASinh": np.arcsinh,
    "GELU": lambda x: x * sigmoid(1.702 * x),
    "PreciseGELU": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "Mish": lambda x: x * np.tanh(softplus(x)),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_activations_and_their_derivatives(name):
    function, x = SMOOTH[name], X.astype(float)
    check(function(x), name, X, family=fg.STRICT)
    check((function(x + 1e-6) - function(x - 1e-6)) / 2e-6, name + "Derivative", X, family=fg.STRICT)


def test_transforms():
    unit, above_one = X / 4, abs(X) + 1
    for family, name, x, expected in [
        (fg.FLOAT, "Sqrt", abs(X), np.sqrt(abs(X))),
        (fg.FLOAT, "RSqrt", abs(X), abs(X) ** -0.5),
        (fg.SAME, "Abs", X, abs(X)),
        (fg.SAME, "Sign", X, np.sign(X)),
        (fg.SAME, "Ones", X, X * 0 + 1),
        (fg.SAME, "Neg", X, -X),
        (fg.SAME, "Round", np.float32([0.5, -2.5, 1.4]), [1, -3, 1]),
        (fg.SAME, "TimesOneMinus", X, X * (1 - X)),
        (fg.SAME, "Cube", X, X**3),
        (fg.SAME, "OneMinus", X, 1 - X),
        (fg.SAME, "Reciprocal", X, 1 / X),
        (fg.SAME, "Square", X, X * X),
        (fg.SAME, "Identity", X, X),
        (fg.SAME, "Copy", X, X),
        (fg.SAME, "Ceiling", X, np.ceil(X)),
        (fg.SAME, "Floor", X, np.floor(X)),
        (fg.SAME, "Reverse", X, X[::-1, ::-1]),
        (fg.BOOL, "IsInf", ODD, np.isinf(ODD)),
        (fg.BOOL, "IsNan", ODD, np.isnan(ODD)),
        (fg.BOOL, "IsFinite", ODD, np.isfinite(ODD)),
        (fg.BOOL, "IsInfOrNan", ODD, ~np.isfinite(ODD)),
        (fg.BOOL, "IsPositive", ODD, ODD > 0),
        (fg.BOOL, "IsNegative", ODD, ODD < 0),
        (fg.BOOL, "Not", X > 0, X <= 0),
        (fg.STRICT, "Cosine", X, np.cos(X)),
        (fg.STRICT, "Sin", X, np.sin(X)),
        (fg.STRICT, "Cosh", X, np.cosh(X)),
        (fg.STRICT, "Exp", X, np.exp(X)),
        (fg.STRICT, "Expm1", X, np.expm1(X)),
        (fg.STRICT, "Log", abs(X), np.log(abs(X))),
        (fg.STRICT, "Log1p", unit, np.log1p(unit)),
        (fg.STRICT, "SoftPlus", X, softplus(X)),
        (fg.STRICT, "ACos", unit, np.arccos(unit)),
        (fg.STRICT, "ASin", unit, np.arcsin(unit)),
        (fg.STRICT, "ATan", X, np.arctan(X)),
        (fg.STRICT, "ATanh", unit, np.arctanh(unit)),
        (fg.STRICT, "ACosh", above_one, np.arccosh(above_one)),
        (fg.STRICT, "ACoshDerivative", above_one, (above_one**2 - 1) ** -0.5),
        (fg.STRICT, "CubeDerivative", X, 3 * X * X),
        (fg.STRICT, "Erf", X, erf(X)),
        (fg.STRICT, "Erfc", X, 1 - erf(X)),
        (fg.STRICT, "Rint", X, np.rint(X)),
        (fg.STRICT, "SoftMax", X, np.exp(X) / np.exp(X).sum(1, keepdims=True)),
        (fg.ANY, "Assign", X, X),
        (fg.ANY, "IsMax", X, X.max() == X),
    ]:
        check(expected, name, x, family=family)
    check(2 * X + 3, "Affine", X, family=fg.STRICT, reals=[2, 3])
    check(2 * np.tanh(3 * X), "ScaledTanh", X, family=fg.STRICT, reals=[2, 3])
    check(np.clip(X, -1, 0.5), "ClipByValue", X, family=fg.SAME, reals=[-1, 0.5])
    check(X > 0.5, "MatchCondition", X, family=fg.BOOL, reals=[0.5, 0, 3])
    check(np.where(X < 0, 7, X), "CompareAndSet", X, family=fg.SAME, reals=[0, 7, 0, 2])


ARITHMETIC = {
    "Add": np.add,
    "Subtract": np.subtract,
    "Multiply": np.multiply,
    "Divide": np.divide,
    "ReverseDivide": lambda a, b: b / a,
    "ReverseSubtract": lambda a, b: b - a,
    "Max": np.maximum,
    "Min": np.minimum,
    "AMax": lambda a, b: np.where(abs(a) > abs(b), a, b),
    "AMin": lambda a, b: np.where(abs(a) < abs(b), a, b),
    "Copy": lambda a, b: b + 0 * a,
    "Mod": np.mod,
    "ReverseMod": lambda a, b: np.mod(b, a),
    "FloorMod": np.mod,
    "FloorDiv": np.floor_divide,
    "TruncateDiv": lambda a, b: np.trunc(a / b),
    "SquaredSubtract": lambda a, b: (a - b) ** 2,
    "SafeDivide": np.divide,
    "DivideNoNan": np.divide,
    "Atan2": np.arctan2,
}
COMPARISONS = {
    "EqualTo": np.equal,
    "NotEqualTo": np.not_equal,
    "GreaterThan": np.greater,
    "GreaterThanOrEqual": np.greater_equal,
    "LessThan": np.less,
    "LessThanOrEqual": np.less_equal,
    "Epsilon": np.isclose,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
}


@pytest.mark.parametrize("name", ARITHMETIC | COMPARISONS)
def test_each_family_finds_its_second_operand(name):
    function, twin = (ARITHMETIC | COMPARISONS)[name], int(name in COMPARISONS)
    check(function(X, Y), name, X, Y, family=fg.PAIRWISE + twin)
    check(function(X, np.float32(-0.25)), name, X, family=fg.SCALAR + twin, scalar=-0.25)
    check(function(X, Y[:, :1]), name, X, Y[:, 0], family=fg.BROADCAST + twin, axes=[0])


def test_other_functions_of_two_operands():
    for name, scalar, expected in [
        ("RELU", 0.5, np.maximum(X, 0.5)),
        ("RELU6", 0.5, np.clip(X, 0.5, 6)),
        ("LeakyRELU", 0.1, np.where(X < 0, X / 10, X)),
        ("LeakyRELUDerivative", 0.1, np.where(X < 0, 0.1, 1)),
        ("Step", 0.5, (X > 0.5) * 1),
        ("Pow", 2.0, X**2),
        ("PowDerivative", 3.0, 3 * X**2),
        ("ReversePow", 2.0, 2**X),
        ("FMod", 2.0, np.fmod(X, 2)),
        ("Remainder", 2.0, np.vectorize(math.remainder)(X, 2)),
        ("LstmClip", 1.0, np.clip(X, -1, 1)),
        ("SafeDivide", 0.0, X * 0),
    ]:
        check(expected, name, X, family=fg.SCALAR, scalar=scalar)
    check(np.log2(abs(X)), "LogX", abs(X), family=fg.SCALAR, scalar=2.0)
    check([0, -1, 2, np.inf, 5], "ReplaceNans", ODD, family=fg.SCALAR, scalar=5.0)
    check(2 * X + Y, "Axpy", X, Y, family=fg.PAIRWISE, reals=[2])
    check(abs(X - Y) / (abs(X) + abs(Y)), "RelativeError", X, Y, family=fg.PAIRWISE)
    check(np.exp(Y) - X * Y, "LogPoissonLoss", X, Y, family=fg.PAIRWISE)
    whole = np.int32([7, -7, 7, -7]), np.int32([2, 2, -2, -2])
    check([3, -4, -4, 3], "FloorDiv", *whole, family=fg.PAIRWISE)
    check([3, -3, -3, 3], "TruncateDiv", *whole, family=fg.PAIRWISE)
    check(whole[0] & whole[1], "LogicalAnd", *whole, family=fg.PAIRWISE)


def test_incomplete_gamma():
    x = np.float32([0, 0.1, 1, 2.5, 7, 30, 45, 200])
    check(erf(np.sqrt(x)), "IGamma", x * 0 + 0.5, x, family=fg.PAIRWISE)
    for order in [1, 4, 40]:
        tail = np.exp(-x.astype(float)) * sum(x.astype(float) ** k / math.factorial(k) for k in range(order))
        check(tail, "IGammac", x * 0 + order, x, family=fg.PAIRWISE)
        check(1 - tail, "IGamma", x * 0 + order, x, family=fg.PAIRWISE)


REDUCTIONS = {
    (fg.REDUCE_FLOAT, "Mean"): np.mean,
    (fg.REDUCE_FLOAT, "AMean"): lambda x, **how: abs(x).mean(**how),
    (fg.REDUCE_FLOAT, "Norm1"): lambda x, **how: abs(x).sum(**how),
    (fg.REDUCE_FLOAT, "Norm2"): lambda x, **how: np.sqrt((x * x).sum(**how)),
    (fg.REDUCE_FLOAT, "NormMax"): lambda x, **how: abs(x).max(**how),
    (fg.REDUCE_FLOAT, "SquaredNorm"): lambda x, **how: (x * x).sum(**how),
    (fg.REDUCE_SAME, "Sum"): np.sum,
    (fg.REDUCE_SAME, "Max"): np.max,
    (fg.REDUCE_SAME, "Min"): np.min,
    (fg.REDUCE_SAME, "Prod"): np.prod,
    (fg.REDUCE_SAME, "AMin"): lambda x, **how: abs(x).min(**how),
    (fg.REDUCE_LONG, "CountNonZero"): np.count_nonzero,
    (fg.REDUCE_LONG, "CountZero"): lambda x, **how: (x == 0).sum(**how),
    (fg.REDUCE_BOOL, "Any"): np.any,
    (fg.REDUCE_BOOL, "All"): np.all,
    (fg.INDEX_REDUCE, "IndexMax"): np.argmax,
    (fg.INDEX_REDUCE, "IndexMin"): np.argmin,
    (fg.INDEX_REDUCE, "IndexAbsoluteMax"): lambda x, **how: abs(x).argmax(**how),
    (fg.STATISTICS, "Variance"): lambda x, **how: x.var(ddof=1, **how),
    (fg.STATISTICS, "StandardDeviation"): lambda x, **how: x.std(ddof=1, **how),
}


@pytest.mark.parametrize(("family", "name"), REDUCTIONS)
def test_reductions_take_their_axes_in_every_form(family, name):
    function, x = REDUCTIONS[family, name], X - Y
    check(function(x), name, x, family=family)
    check(function(x, keepdims=True), name, x, family=family, axes=[2**31 - 1], flags=[1, 1])
    check(function(x, axis=1), name, x, family=family, axes=[-1])
    check(function(x, axis=0, keepdims=True), name, x, np.int32([0]), family=family, axes=[1], flags=[1])


def test_other_reductions():
    p, cube = abs(X), np.float32(np.random.default_rng(0).random((2, 3, 4)))
    cosine = (X * Y).sum(1) / np.linalg.norm(X, axis=1) / np.linalg.norm(Y, axis=1)
    check(-(p * np.log(p)).sum(), "Entropy", p, family=fg.REDUCE_FLOAT)
    check(-(p * np.log2(p)).sum(), "ShannonEntropy", p, family=fg.REDUCE_FLOAT)
    check((p**3).sum() ** (1 / 3), "NormP", X, family=fg.REDUCE_FLOAT, reals=[3])
    check([2, 0], "MatchCondition", X, family=fg.REDUCE_LONG, axes=[1], reals=[-1, 0, 2])
    check([-1, 1], "FirstIndex", X, family=fg.INDEX_REDUCE, axes=[1], reals=[0.5, 0, 3])
    check([-1, 2], "LastIndex", X, family=fg.INDEX_REDUCE, axes=[1], reals=[0.5, 0, 3])
    check(cube.swapaxes(0, 1).reshape(3, 8).argmax(1), "IndexMax", cube, family=fg.INDEX_REDUCE, axes=[2, 0])
    for name, expected in [
        ("ManhattanDistance", abs(X - Y).sum(1)),
        ("EuclideanDistance", np.linalg.norm(X - Y, axis=1)),
        ("CosineSimilarity", cosine),
        ("CosineDistance", 1 - cosine),
        ("Dot", (X * Y).sum(1)),
        ("JaccardDistance", 1 - np.minimum(X, Y).sum(1) / np.maximum(X, Y).sum(1)),
        ("SimpleHammingDistance", (X != Y).mean(1)),
    ]:
        check(expected, name, X, Y, family=fg.REDUCE_3, axes=[1])


def test_columns_and_images():
    x = np.float32(np.random.default_rng(0).random((2, 3, 5, 6)))
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)], constant_values=9)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, :, :, ::2]
    columns = windows.transpose(0, 1, 4, 5, 2, 3)
    check(columns, "Im2col", x, family=fg.SAME, reals=[3, 2, 2, 1, 1, 0, 1, 2, 0, 9])
    image = np.zeros_like(padded)
    for i, j, row, column in np.ndindex(columns.shape[2:]):
        image[:, :, 2 * row + i, column + 2 * j] += columns[:, :, i, j, row, column]
    check(image[:, :, 1:-1], "Col2Im", columns, family=fg.SAME, reals=[2, 1, 1, 0, 5, 6, 1, 2])


@pytest.mark.parametrize(
    ("name", "reals", "mean", "variance"),
    [
        ("UniformDistribution", [2, 4], 3, 1 / 3),
        ("GaussianDistribution", [5, 2], 5, 4),
        ("BernoulliDistribution", [0.3], 0.3, 0.21),
        ("BinomialDistribution", [10, 0.3], 3, 2.1),
        ("LogNormalDistribution", [0, 0.25], 1.0317, 0.0687),
        ("TruncatedNormalDistribution", [5, 1], 5, 0.7737),
        ("ExponentialDistribution", [2], 0.5, 0.25),
        ("PoissonDistribution", [3], 3, 3),
        ("PoissonDistribution", [400], 400, 400),
        ("GammaDistribution", [0.7, 2], 0.35, 0.175),
    ],
)
def test_distributions_have_their_moments(name, reals, mean, variance):
    (draws,) = evaluate(name, [200, 200], family=fg.RANDOM, reals=reals)
    assert draws.shape == (200, 200)
    # Each bound is more than six standard errors away.
    assert abs(draws.mean() - mean) < 0.04 * variance**0.5
    assert draws.var() == pytest.approx(variance, 0.12)


def test_random_ops_on_arrays():
    ones = np.ones(40000, np.float32)
    (kept,) = evaluate("DropOutInverted", ones, family=fg.RANDOM, reals=[0.25])
    assert set(kept) == {0, 4}
    assert kept.mean() == pytest.approx(1, 0.06)
    (chosen,) = evaluate("Choice", np.arange(40.0), np.float32([0, 1, 0, 1] + [0] * 36), family=fg.RANDOM)
    assert set(chosen) == {1, 3}
