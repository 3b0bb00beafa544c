#include <array>
#include <cctype>
#include <cmath>

#include <tickgraph/graph/format/copy_budget.h>
#include <tickgraph/graph/ops/strided.h>
#include <tickgraph/graph/samediff/source.h>
#include <tickgraph/schemas/samediff_generated.h>

namespace tickgraph::samediff {
namespace {

constexpr const char* kExportAgain = ": export the model again, from SameDiff 1.0.0-beta4 to M2.1";

template <class Wide, class Narrow>
std::vector<Wide> widened(const std::vector<Narrow>& values) {
  return {values.begin(), values.end()};
}

/// Null unless the file has that layout.
template <class Root>
const Root* verified(const Buffer& file) {
  const auto* start = reinterpret_cast<const uint8_t*>(file.data());
  flatbuffers::Verifier verifier(start, file.size, verifier_limits(file.size));
  return verifier.VerifyBuffer<Root>(nullptr) ? flatbuffers::GetRoot<Root>(start) : nullptr;
}

bool is_layout(std::span<const int64_t> layout) {
  return layout.size() >= 4 && layout.size() % 2 == 0 && layout.front() == std::ssize(layout) / 2 - 2 &&
         (layout.back() == 'c' || layout.back() == 'f');
}

/// Strings are an offset for each and for the end, and then the text. Java puts their count in front, and its
/// words are big-endian. The native writer has no count, so it starts with a 0, and is little-endian.
Tensor decode_strings(const Shape& shape, std::span<const uint8_t> bytes) {
  const auto count = static_cast<size_t>(shape.elements());
  const auto word = [&](size_t index, bool big_endian) {
    uint64_t value = 0;
    for (size_t i = 0; i < sizeof value; ++i)
      value = value << 8 | bytes[index * sizeof value + (big_endian ? i : sizeof value - 1 - i)];
    return value;
  };
  const size_t words = bytes.size() / sizeof(uint64_t);
  const bool is_java = words > 0 && word(0, true) == count;
  const size_t lead = is_java ? 1 : 0;
  const size_t header = (lead + count + 1) * sizeof(uint64_t);
  if (words <= lead + count || (!is_java && word(0, false) != 0))
    fail(ErrorCode::InvalidModel, "its strings are damaged");
  const std::span<const uint8_t> characters = bytes.subspan(header);
  const Tensor tensor = Tensor::allocate(DataType::String, shape);
  for (size_t i = 0; i < count; ++i) {
    const uint64_t first = word(lead + i, is_java);
    const uint64_t last = word(lead + i + 1, is_java);
    if (first > last || last > characters.size()) fail(ErrorCode::InvalidModel, "its strings are damaged");
    tensor.data<std::string>()[i].assign(characters.data() + first, characters.data() + last);
  }
  return tensor;
}

Tensor decode_numbers(DataType type, const Shape& shape, std::span<const uint8_t> bytes, bool big_endian) {
  const size_t width = element_size(type);
  if (bytes.size() / width < static_cast<size_t>(shape.elements()))
    fail(ErrorCode::InvalidModel, "it has ", bytes.size(), " bytes, too few for ", type, shape);
  const Tensor tensor = Tensor::allocate(type, shape);
  const std::span<uint8_t> out(tensor.data<uint8_t>(), tensor.bytes());
  const size_t mirror = big_endian ? width - 1 : 0;
  for (size_t i = 0; i < out.size(); ++i) out[i] = bytes[i ^ mirror];
  if (type == DataType::Bool) std::ranges::for_each(out, [](uint8_t& byte) { byte = byte != 0 ? 1 : 0; });
  return tensor;
}

/// Arrays are written as they lie in memory.
Tensor in_row_major_order(const Tensor& stored, const Shape& strides) {
  const Shape& shape = stored.shape();
  const Shape dense = shape.strides();
  bool is_dense = true;
  double last = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    is_dense = is_dense && strides[axis] == dense[axis];
    last += strides[axis] < 0 ? HUGE_VAL
                              : static_cast<double>(strides[axis]) * static_cast<double>(shape[axis] - 1);
  }
  if (is_dense) return stored;
  if (last >= static_cast<double>(stored.elements()))
    fail(ErrorCode::InvalidModel, "the strides ", strides, " do not fit ", stored);
  Shape used = strides;
  for (size_t axis = 0; axis < shape.size(); ++axis) used[axis] = shape[axis] == 1 ? 0 : used[axis];
  const Tensor tensor = Tensor::allocate(stored.type(), shape);
  copy_strided({stored, 0, used}, tensor);
  return tensor;
}

class Reader {
 public:
  explicit Reader(const Buffer& file) : copy_(file.size) {}

  template <class Graph>
  SourceModel read_graph(const Graph& stored) {
    SourceModel model{.floats_only = !std::is_same_v<Graph, flat::GraphC>};
    model.variables = copy_.each(stored.variables(), [&](const auto& variable) {
      Variable result{read(*variable.id()), copy_(variable.name())};
      with_context([&] { return text("variable '", result.name, "'"); }, [&] { fill(result, variable); });
      return result;
    });
    model.nodes = copy_.each(stored.nodes(), [&](const auto& node) { return read_node(node); });
    if constexpr (requires { stored.outputs(); }) model.outputs = read(stored.outputs());
    return model;
  }

  /// Whether the first array's layout makes sense at this generation's width.
  template <class Graph>
  bool fits(const Graph* stored) {
    if (stored == nullptr || stored->variables() == nullptr) return false;
    for (const auto* variable : *stored->variables()) {
      if (variable->array() != nullptr)
        return is_layout(widened<int64_t>(copy_(variable->array()->layout())));
    }
    return false;
  }

 private:
  static Reference read(const flat::Pair& pair) { return {pair.id(), pair.index()}; }
  std::vector<Reference> read(const flatbuffers::Vector<flatbuffers::Offset<flat::Pair>>* pairs) {
    return copy_.each(pairs, [](const flat::Pair& pair) { return read(pair); });
  }

  /// An empty array's own type is not to be trusted, so it takes `declared` if there is one.
  template <class Array>
  Tensor read_array(const Array& stored, DataType declared) {
    constexpr int64_t kEmptyFlag = 8;
    const std::vector<int64_t> layout = widened<int64_t>(copy_(stored.layout()));
    if (!is_layout(layout)) fail(ErrorCode::InvalidModel, "its shape is damaged");
    const auto rank = static_cast<size_t>(layout.front());
    const Shape shape = std::span(layout).subspan(1, rank);
    const bool is_empty = (layout[1 + 2 * rank] & kEmptyFlag) != 0 || shape.elements() == 0;
    const DataType type =
        is_empty && declared != DataType::Undefined ? declared : to_data_type(stored.type());
    if (type == DataType::Undefined)
      fail(ErrorCode::Unsupported, "its element type ", int{stored.type()}, " is not supported");
    if (is_empty) return Tensor::allocate(type, shape.elements() == 0 ? shape : Shape{0});

    const std::vector<uint8_t> bytes = copy_(stored.bytes());
    return in_row_major_order(type == DataType::String
                                  ? decode_strings(shape, bytes)
                                  : decode_numbers(type, shape, bytes, stored.big_endian() != 0),
                              std::span(layout).subspan(1 + rank, rank));
  }

  template <class Stored>
  void fill(Variable& variable, const Stored& stored) {
    if constexpr (std::is_same_v<Stored, flat::VariableC>) {
      variable.type = to_data_type(stored.type());
      variable.waits_for = copy_(stored.waits_for());
      if (stored.kind() == flat::VariableKind::Placeholder && stored.shape() != nullptr)
        variable.shape = copy_(stored.shape());
    }
    if (stored.array() == nullptr) return;
    variable.value = read_array(*stored.array(), variable.type);
    variable.type = variable.value.type();
  }

  template <class Stored>
  SourceNode read_node(const Stored& stored) {
    SourceNode node{.id = stored.id(),
                    .name = copy_(stored.name()),
                    .inputs = read(stored.inputs()),
                    .integers = widened<int64_t>(copy_(stored.integers())),
                    .reals = widened<double>(copy_(stored.reals())),
                    .dimensions = widened<int64_t>(copy_(stored.dimensions()))};
    if (node.inputs.empty()) {
      for (const int32_t id : copy_(stored.input_ids())) node.inputs.push_back({id});
    }
    if constexpr (std::is_same_v<Stored, flat::NodeC>) {
      node.op = identify_op(false, stored.op_type(), stored.op_number(), copy_(stored.op_name()));
      node.flags = copy_(stored.flags());
      node.types = copy_(stored.types());
      node.output_names = copy_(stored.output_names());
      node.output_types = copy_(stored.output_types());
      node.waits_for = copy_(stored.waits_for_ops());
      std::ranges::move(copy_(stored.waits_for_variables()), std::back_inserter(node.waits_for));
      if (stored.scalar() == nullptr) return node;
      node.scalar = with_context([&] { return text("the scalar of node '", node.name, "'"); },
                                 [&] { return read_array(*stored.scalar(), DataType::Undefined); });
    } else {
      node.op = identify_op(true, stored.op_type(), stored.op_number(), "");
      node.scalar = Tensor::scalar(stored.scalar());
    }
    return node;
  }

  CopyBudget copy_;
};

/// Generations A and B have fewer slots.
bool reaches_op_name(const flat::Opaque* node) {
  const uint8_t* slots = reinterpret_cast<const flatbuffers::Table*>(node)->GetVTable();
  return flatbuffers::ReadScalar<flatbuffers::voffset_t>(slots) > flat::NodeC::VT_OP_NAME;
}

bool has_op_name(const flat::NodeC* node) {
  return node->op_name() != nullptr && !node->op_name()->empty() &&
         std::ranges::all_of(node->op_name()->string_view().substr(0, 64),
                             [](unsigned char letter) { return std::isprint(letter) != 0; });
}

}  // namespace

DataType to_data_type(int64_t number) {
  using enum DataType;
  constexpr int64_t kUtf8 = 50;
  constexpr std::array kTypes{Undefined, Bool,   Undefined, Float16,   Undefined, Float32,
                              Float64,   Int8,   Int16,     Int32,     Int64,     UInt8,
                              UInt16,    UInt32, UInt64,    Undefined, Undefined, BFloat16};
  if (number == kUtf8) return String;
  return number >= 0 && number < std::ssize(kTypes) ? kTypes[number] : Undefined;
}

SourceModel read_source(const Buffer& file) {
  const auto* outline = verified<flat::Outline>(file);
  if (outline == nullptr || outline->nodes() == nullptr || outline->nodes()->empty())
    fail(ErrorCode::InvalidModel, "the file is a damaged SameDiff graph, or a FlatBuffer of another kind");
  if (std::any_of(outline->nodes()->begin(), outline->nodes()->end(), reaches_op_name)) {
    const auto* graph = verified<flat::GraphC>(file);
    if (graph != nullptr && std::any_of(graph->nodes()->begin(), graph->nodes()->end(), has_op_name))
      return Reader(file).read_graph(*graph);
    fail(ErrorCode::Unsupported,
         "the SameDiff file is damaged, or from a development build of late 2018, whose op numbers are "
         "not known",
         kExportAgain);
  }
  if (const auto* graph = verified<flat::GraphB>(file); Reader(file).fits(graph))
    return Reader(file).read_graph(*graph);
  if (const auto* graph = verified<flat::GraphA>(file); Reader(file).fits(graph))
    return Reader(file).read_graph(*graph);
  fail(ErrorCode::Unsupported, "the SameDiff file is damaged, or has the layout of 2017", kExportAgain);
}

}  // namespace tickgraph::samediff
