#include <map>

#include <tickgraph/base/checked.h>
#include <tickgraph/graph/format/container.h>
#include <tickgraph/schemas/graph_generated.h>

namespace tickgraph {
namespace {

using flatbuffers::Offset;
using tg::AttributeKind;

class Writer final : FieldVisitor {
  // It comes first, since its type is deduced.
  template <class Items>
  auto list(const Items& items) {
    std::vector<decltype(write(items[0]))> offsets;
    offsets.reserve(items.size());
    for (const auto& item : items) offsets.push_back(write(item));
    expect_room(offsets.size() * sizeof(uint32_t));
    return builder_.CreateVector(offsets);
  }

 public:
  void save(const Graph& graph, const std::filesystem::path& path) {
    const auto values = list(graph.values);
    const auto nodes = list(graph.nodes);
    const auto regions = list(graph.regions);
    const auto origins = list(graph.origins);
    const auto inputs = list(graph.inputs);
    const auto outputs = list(graph.outputs);
    const auto name = write(graph.name);
    const auto metadata = write(graph.metadata);
    const auto tensors = builder_.CreateVector(tensors_);
    tg::FinishGraphBuffer(builder_, tg::CreateGraph(builder_, name, tensors, values, nodes, regions, origins,
                                                    inputs, outputs, metadata));
    tg::write_container(path, std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize())),
                        weights_);
  }

 private:
  /// FlatBuffers only asserts its limit, so each part of any size is checked before it goes in.
  void expect_room(size_t bytes) const {
    constexpr size_t kMostBytes = FLATBUFFERS_MAX_BUFFER_SIZE - (size_t{1} << 20);
    if (builder_.GetSize() + bytes > kMostBytes) {
      fail(ErrorCode::Unsupported, "a graph's nodes, names and strings may take at most 2 GB");
    }
  }

  template <class T>
  Offset<flatbuffers::Vector<T>> numbers(std::span<const T> values) {
    expect_room(values.size_bytes());
    return values.empty() ? 0 : builder_.CreateVector(values.data(), values.size());
  }
  Offset<flatbuffers::Vector<int32_t>> ids(std::span<const int32_t> values) { return numbers(values); }

  Offset<flatbuffers::String> write(const std::string& value) {
    expect_room(value.size());
    return builder_.CreateString(value);
  }
  Offset<flatbuffers::String> unless_empty(const std::string& value) {
    return value.empty() ? 0 : write(value);
  }

  Offset<tg::DeclaredDim> write(const DeclaredDim& dim) {
    return tg::CreateDeclaredDim(builder_, dim.size, unless_empty(dim.label));
  }
  Offset<tg::Value> write(const ValueInfo& value);
  Offset<tg::Node> write(const Node& node);
  Offset<tg::Region> write(const Region& region) {
    const auto parameters = ids(region.parameters);
    const auto nodes = ids(region.nodes);
    return tg::CreateRegion(builder_, parameters, nodes, ids(region.results));
  }
  Offset<tg::Arm> write(const Arm& arm) { return tg::CreateArm(builder_, write(arm.name), arm.region); }
  Offset<tg::Origin> write(const Origin& origin);
  Offset<tg::Input> write(const GraphInput& input) {
    const int32_t default_tensor = tensor_id(input.default_value);
    return tg::CreateInput(builder_, write(input.name), input.value, default_tensor);
  }
  Offset<tg::Output> write(const GraphOutput& output) {
    const int32_t map_keys = tensor_id(output.map_keys);
    return tg::CreateOutput(builder_, write(output.name), output.value, map_keys);
  }
  Offset<tg::Property> write(const Properties::value_type& property) {
    const auto key = write(property.first);
    return tg::CreateProperty(builder_, key, write(property.second));
  }
  Offset<tg::Metadata> write(const ModelMetadata& metadata);

  /// A tensor that several nodes share is stored once.
  int32_t tensor_id(const Tensor& tensor);

  /// `fill` receives the attribute's builder, so what it refers to must have been written.
  template <class Fill>
  void attribute(std::string_view name, AttributeKind kind, const Fill& fill) {
    const auto stored_name = builder_.CreateSharedString(name.data(), name.size());
    tg::AttributeBuilder attribute(builder_);
    fill(attribute);
    attribute.add_name(stored_name);
    attribute.add_kind(kind);
    attributes_.push_back(attribute.Finish());
  }
  using Fields = tg::AttributeBuilder&;

  void operator()(std::string_view name, int64_t& value) override {
    attribute(name, AttributeKind::Integer, [&](Fields fields) { fields.add_integer(value); });
  }
  void operator()(std::string_view name, double& value) override {
    attribute(name, AttributeKind::Real, [&](Fields fields) { fields.add_real(value); });
  }
  void operator()(std::string_view name, std::string& value) override {
    attribute(name, AttributeKind::Text,
              [stored = unless_empty(value)](Fields fields) { fields.add_text(stored); });
  }
  void operator()(std::string_view name, std::vector<int64_t>& value) override {
    attribute(name, AttributeKind::Integers,
              [stored = numbers<int64_t>(value)](Fields fields) { fields.add_integers(stored); });
  }
  void operator()(std::string_view name, std::vector<double>& value) override {
    attribute(name, AttributeKind::Reals,
              [stored = numbers<double>(value)](Fields fields) { fields.add_reals(stored); });
  }
  void operator()(std::string_view name, std::vector<std::string>& value) override;
  void operator()(std::string_view name, Tensor& value) override {
    attribute(name, AttributeKind::Tensor,
              [id = tensor_id(value)](Fields fields) { fields.add_integer(id); });
  }

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Offset<tg::Attribute>> attributes_;
  std::vector<Offset<tg::Tensor>> tensors_;
  std::multimap<const std::byte*, std::pair<Tensor, int32_t>> stored_;
  std::vector<std::span<const std::byte>> weights_;
  size_t weights_size_ = 0;
};

Offset<tg::Value> Writer::write(const ValueInfo& value) {
  expect_room(0);
  const DeclaredType& declared = value.declared;
  const auto shape = declared.shape ? list(*declared.shape) : 0;
  return tg::CreateValue(builder_, unless_empty(value.name), static_cast<uint8_t>(declared.type), shape,
                         declared.sequence, declared.optional);
}

Offset<tg::Node> Writer::write(const Node& node) {
  attributes_.clear();
  node.op.visit_fields(*this);
  const auto attributes = attributes_.empty() ? 0 : builder_.CreateVector(attributes_);
  const auto op = builder_.CreateSharedString(node.op.name().data(), node.op.name().size());
  const auto inputs = ids(node.inputs);
  const auto outputs = ids(node.outputs);
  return tg::CreateNode(builder_, op, attributes, inputs, outputs, ids(node.regions), node.origin);
}

Offset<tg::Origin> Writer::write(const Origin& origin) {
  const auto name = unless_empty(origin.name);
  const auto op = unless_empty(origin.op);
  const auto path = unless_empty(origin.path);
  const auto arms = origin.arms.empty() ? 0 : list(origin.arms);
  const auto properties = origin.properties.empty() ? 0 : list(origin.properties);
  return tg::CreateOrigin(builder_, name, op, path, origin.region,
                          static_cast<tg::ControlKind>(origin.control), arms, origin.parent, properties);
}

Offset<tg::Metadata> Writer::write(const ModelMetadata& metadata) {
  const auto producer = unless_empty(metadata.producer);
  const auto producer_version = unless_empty(metadata.producer_version);
  const auto domain = unless_empty(metadata.domain);
  const auto description = unless_empty(metadata.description);
  const auto graph_description = unless_empty(metadata.graph_description);
  return tg::CreateMetadata(builder_, producer, producer_version, domain, description, graph_description,
                            metadata.version, list(metadata.properties));
}

void Writer::operator()(std::string_view name, std::vector<std::string>& value) {
  attribute(name, AttributeKind::Texts, [stored = list(value)](Fields fields) { fields.add_texts(stored); });
}

int32_t Writer::tensor_id(const Tensor& tensor) {
  if (!tensor.defined()) return kNone;
  for (auto [entry, end] = stored_.equal_range(tensor.data()); entry != end; ++entry) {
    const auto& [other, id] = entry->second;
    if (other.type() == tensor.type() && other.shape() == tensor.shape()) return id;
  }
  const auto id = static_cast<int32_t>(tensors_.size());
  stored_.emplace(tensor.data(), std::pair(tensor, id));
  const auto type = static_cast<uint8_t>(tensor.type());
  const auto shape = numbers<int64_t>(tensor.shape());
  if (tensor.type() == DataType::String) {
    tensors_.push_back(tg::CreateTensor(builder_, type, shape, 0, list(tensor.span<std::string>())));
    return id;
  }
  tensors_.push_back(tg::CreateTensor(builder_, type, shape, weights_size_));
  weights_.emplace_back(tensor.data(), tensor.bytes());
  weights_size_ += round_up(tensor.bytes(), kBufferAlignment);
  return id;
}

}  // namespace

void save_graph(const Graph& graph, const std::filesystem::path& path) { Writer().save(graph, path); }

}  // namespace tickgraph
