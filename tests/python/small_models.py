import onnx
import onnx.parser


def parse(graph):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21, "test" : 1]>' + graph)


def identity(type_proto):
    x, y = (onnx.helper.make_value_info(name, type_proto) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["x"], ["y"])], "identity", [x], [y])
    return onnx.helper.make_model(graph)


RUNNING_SUM = parse("""
sum (float[n, ?] total, float[n, ?] sample) => (float[n, ?] twice, float[n, ?] next_total) {
    next_total = Add(total, sample)
    twice = Add(next_total, next_total)
}""")

COUNTER = parse("""
counter (int64 limit) => (int64 count) <int64 zero = {0}, int64 one = {1}> {
    count = Loop(limit, , zero) <body = body (int64 trip, bool go, int64 before) => (bool on, int64 after) {
        on = Identity(go)
        after = Add(before, one)
    }>
}""")
FOREVER = {"limit": 2**62}
