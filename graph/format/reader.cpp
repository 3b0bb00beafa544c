#include <map>

#include <tickgraph/graph/format/container.h>
#include <tickgraph/graph/format/copy_budget.h>
#include <tickgraph/graph/ops/custom.h>
#include <tickgraph/graph/ops/registry.h>
#include <tickgraph/schemas/graph_generated.h>

namespace tickgraph {
namespace {

using tg::AttributeKind;

class Reader final : FieldVisitor {
 public:
  Reader(const tg::Sections& sections, const LoadOptions& options)
      : weights_(sections.weights), options_(options), copy_(sections.graph.size) {}

  Graph read(const tg::Graph& stored) {
    tensors_ = copy_.each(stored.tensors(), [&](const tg::Tensor& tensor) { return read(tensor); });
    const auto all = [&](const auto* tables) {
      return copy_.each(tables, [&](const auto& table) { return read(table); });
    };
    return {copy_(stored.name()),  all(stored.values()), all(stored.nodes()),   all(stored.regions()),
            all(stored.origins()), all(stored.inputs()), all(stored.outputs()), read(stored.metadata())};
  }

 private:
  Tensor read(const tg::Tensor& stored) {
    const auto type = static_cast<DataType>(stored.type());
    const Shape shape(copy_(stored.shape()));
    if (type == DataType::String) {
      const std::vector<std::string> strings = copy_(stored.strings());
      return Tensor::vector(strings).reshaped(shape);
    }
    if (stored.offset() < weights_end_ || stored.offset() % kBufferAlignment != 0) {
      fail(ErrorCode::InvalidModel, "a weight starts at the impossible offset ", stored.offset());
    }
    Tensor tensor(type, shape, weights_.view(stored.offset(), shape.elements() * element_size(type)));
    weights_end_ = stored.offset() + tensor.bytes();
    if (type == DataType::Bool &&
        std::ranges::any_of(tensor.span<uint8_t>(), [](uint8_t byte) { return byte > 1; })) {
      fail(ErrorCode::InvalidModel, "a bool tensor holds a byte other than 0 and 1");
    }
    return tensor;
  }

  Tensor tensor_at(int64_t id) const {
    if (id < kNone || id >= std::ssize(tensors_))
      fail(ErrorCode::InvalidModel, "tensor ", id, " does not exist");
    return id == kNone ? Tensor() : tensors_[id];
  }

  ValueInfo read(const tg::Value& stored) {
    ValueInfo value{
        copy_(stored.name()),
        {static_cast<DataType>(stored.type()), std::nullopt, stored.sequence(), stored.optional()}};
    if (stored.shape() == nullptr) return value;
    value.declared.shape = copy_.each(stored.shape(), [&](const tg::DeclaredDim& dim) {
      return DeclaredDim{dim.size(), copy_(dim.label())};
    });
    return value;
  }

  Node read(const tg::Node& stored) {
    return {read_op(stored), copy_(stored.inputs()), copy_(stored.outputs()), copy_(stored.regions()),
            stored.origin()};
  }

  Region read(const tg::Region& stored) {
    return {copy_(stored.parameters()), copy_(stored.nodes()), copy_(stored.results())};
  }

  Origin read(const tg::Origin& stored) {
    return {
        copy_(stored.name()),
        copy_(stored.op()),
        copy_(stored.path()),
        stored.region(),
        static_cast<ControlKind>(stored.control()),
        copy_.each(stored.arms(), [&](const tg::Arm& arm) { return Arm{copy_(arm.name()), arm.region()}; }),
        stored.parent(),
        read(stored.properties())};
  }

  Properties read(const flatbuffers::Vector<flatbuffers::Offset<tg::Property>>* stored) {
    return copy_.each(stored, [&](const tg::Property& property) {
      return std::pair(copy_(property.key()), copy_(property.value()));
    });
  }

  ModelMetadata read(const tg::Metadata* stored) {
    if (stored == nullptr) return {};
    return {copy_(stored->producer()),    copy_(stored->producer_version()),  copy_(stored->domain()),
            copy_(stored->description()), copy_(stored->graph_description()), stored->version(),
            read(stored->properties())};
  }

  GraphInput read(const tg::Input& stored) {
    return {copy_(stored.name()), stored.value(), tensor_at(stored.default_tensor())};
  }
  GraphOutput read(const tg::Output& stored) {
    return {copy_(stored.name()), stored.value(), tensor_at(stored.map_keys())};
  }

  Op read_op(const tg::Node& stored) {
    constexpr const char* kAdvice =
        " is not known to tickgraph " TICKGRAPH_VERSION ": a newer one may have written it";
    const std::string_view name = stored.op()->string_view();
    const Op* blank = find_op(name);
    if (blank == nullptr) fail(ErrorCode::Unsupported, "the op '", name, "'", kAdvice);
    if (stored.attributes() != nullptr) {
      for (const tg::Attribute* attribute : *stored.attributes())
        unread_.emplace(attribute->name()->string_view(), attribute);
    }
    Op op = with_context([&] { return text("op ", name); }, [&] { return blank->visit_fields(*this); });
    if (!unread_.empty())
      fail(ErrorCode::Unsupported, "the attribute '", unread_.begin()->first, "' of ", name, kAdvice);
    return op.is<op::Custom>() ? supplied(*op.as<op::Custom>()) : op;
  }

  Op supplied(const op::Custom& stored) const {
    const auto op = options_.custom_op ? options_.custom_op(stored.domain, stored.name, stored.attributes())
                                       : std::nullopt;
    if (!op)
      fail(ErrorCode::Unsupported, "the custom op ", stored.domain, ':', stored.name, " was not given");
    return *op;
  }

  /// Null if the node lacks it.
  const tg::Attribute* take(std::string_view name, AttributeKind kind) {
    const auto entry = unread_.extract(name);
    if (entry.empty()) return nullptr;
    if (entry.mapped()->kind() != kind) {
      fail(ErrorCode::InvalidModel, "expected attribute '", name, "' to be of kind ",
           tg::EnumNameAttributeKind(kind));
    }
    return entry.mapped();
  }

  void operator()(std::string_view name, int64_t& value) override {
    if (const auto* stored = take(name, AttributeKind::Integer)) value = stored->integer();
  }
  void operator()(std::string_view name, double& value) override {
    if (const auto* stored = take(name, AttributeKind::Real)) value = stored->real().value_or(0);
  }
  void operator()(std::string_view name, std::string& value) override {
    if (const auto* stored = take(name, AttributeKind::Text)) value = copy_(stored->text());
  }
  void operator()(std::string_view name, std::vector<int64_t>& value) override {
    if (const auto* stored = take(name, AttributeKind::Integers)) value = copy_(stored->integers());
  }
  void operator()(std::string_view name, std::vector<double>& value) override {
    if (const auto* stored = take(name, AttributeKind::Reals)) value = copy_(stored->reals());
  }
  void operator()(std::string_view name, std::vector<std::string>& value) override {
    if (const auto* stored = take(name, AttributeKind::Texts)) value = copy_(stored->texts());
  }
  void operator()(std::string_view name, Tensor& value) override {
    if (const auto* stored = take(name, AttributeKind::Tensor)) value = tensor_at(stored->integer());
  }

  Buffer weights_;
  const LoadOptions& options_;
  CopyBudget copy_;
  size_t weights_end_ = 0;
  std::vector<Tensor> tensors_;
  std::map<std::string_view, const tg::Attribute*> unread_;
};

}  // namespace

Graph tg::read_graph(const Buffer& file, const LoadOptions& options) {
  const Sections sections = open_container(file, options.verify_checksums);
  const auto* start = reinterpret_cast<const uint8_t*>(sections.graph.data());
  flatbuffers::Verifier verifier(start, sections.graph.size, verifier_limits(sections.graph.size));
  if (!VerifyGraphBuffer(verifier))
    fail(ErrorCode::InvalidModel, "the .tg file is damaged: its graph is malformed");
  return Reader(sections, options).read(*GetGraph(start));
}

}  // namespace tickgraph
