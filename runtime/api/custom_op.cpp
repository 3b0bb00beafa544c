#include <deque>

#include <tickgraph/base/fork.h>
#include <tickgraph/graph/ops/custom.h>
#include <tickgraph/runtime/api/internal/objects.h>

namespace tickgraph::api {

class OpDefinition {
 public:
  explicit OpDefinition(const tg_op_definition& given)
      : domain(or_empty(given.domain)), name(required(given.name, "name")), functions(given) {
    required(given.infer, "infer");
    required(given.compute, "compute");
  }
  OpDefinition(const OpDefinition&) = delete;
  OpDefinition& operator=(const OpDefinition&) = delete;
  ~OpDefinition() {
    const HostCall call;
    if (owns_context && functions.release != nullptr) functions.release(functions.context);
  }

  const std::string domain;
  const std::string name;
  const tg_op_definition functions;
  bool owns_context = false;
};

namespace {

/// A node's attributes in C's form.
class AttributeList {
 public:
  explicit AttributeList(ForeignAttributes attributes) : attributes_(std::move(attributes)) {
    for (const auto& [name, value] : attributes_) {
      raw_.push_back(std::visit([&](const auto& content) { return point_at(content); }, value));
      raw_.back().name = name.c_str();
    }
  }
  AttributeList(const AttributeList&) = delete;
  AttributeList& operator=(const AttributeList&) = delete;

  std::span<const tg_attribute> raw() const { return raw_; }

 private:
  static tg_attribute point_at(const int64_t& value) { return {.count = 1, .integers = &value}; }
  static tg_attribute point_at(const double& value) { return {.count = 1, .reals = &value}; }
  static tg_attribute point_at(const std::vector<int64_t>& values) {
    return {.count = values.size(), .integers = values.data()};
  }
  static tg_attribute point_at(const std::vector<double>& values) {
    return {.count = values.size(), .reals = values.data()};
  }
  tg_attribute point_at(const std::string& value) { return point_at(std::span(&value, 1)); }
  tg_attribute point_at(std::span<const std::string> values) {
    std::vector<tg_string>& list = strings_.emplace_back();
    for (const std::string& value : values) list.push_back(lend_string(value));
    return {.count = list.size(), .strings = list.data()};
  }
  tg_attribute point_at(const Tensor& value) {
    if (value.type() == DataType::String) return point_at(value.span<const std::string>());
    return {.count = 1, .tensor = &tensors_.emplace_back(describe(value))};
  }

  const ForeignAttributes attributes_;
  std::deque<std::vector<tg_string>> strings_;
  std::deque<tg_tensor> tensors_;
  std::vector<tg_attribute> raw_;
};

void expect_numeric(DataType type) {
  if (type == DataType::String) fail(ErrorCode::Unsupported, "a custom op cannot take or give strings");
}

class ApplicationKernel final : public op::CustomKernel {
 public:
  ApplicationKernel(std::shared_ptr<const OpDefinition> definition, const ForeignAttributes& attributes)
      : definition_(std::move(definition)), attributes_(attributes) {}

  TensorTypes infer(Operands inputs, size_t outputs) const override {
    std::vector<tg_tensor> tensors(inputs.size() + outputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      expect_numeric(inputs[i].type);
      tensors[i] = {.type = static_cast<tg_type>(inputs[i].type),
                    .rank = static_cast<int32_t>(inputs[i].rank())};
      std::ranges::copy(pinned(inputs[i].shape), tensors[i].shape);
    }
    call(definition_->functions.infer, tensors, inputs.size(), nullptr);
    TensorTypes types;
    for (size_t i = 0; i < outputs; ++i) {
      const tg_tensor& output = tensors[inputs.size() + i];
      if (tg_type_size(output.type) == 0 || output.rank < 0 || std::cmp_greater(output.rank, kMaxRank)) {
        fail(ErrorCode::RunFailed, "the shape rule must give output ", i, " a numeric type and up to ",
             kMaxRank, " axes, not type ", output.type, " and rank ", output.rank);
      }
      types.push_back({to_type(output.type), to_dims(std::span(output.shape, output.rank))});
    }
    return types;
  }

  void compute(std::span<const Value> inputs, std::span<const Value> outputs) const override {
    run(definition_->functions.compute, inputs, outputs, {}, nullptr);
  }
  bool has_cuda_launcher() const override { return definition_->functions.launch_cuda != nullptr; }
  void launch_cuda(std::span<const Value> inputs, std::span<const Value> outputs, int device_index,
                   Stream stream) const override {
    run(definition_->functions.launch_cuda, inputs, outputs, {DeviceKind::Cuda, device_index}, stream);
  }

 private:
  void run(tg_op_function function, std::span<const Value> inputs, std::span<const Value> outputs,
           const Device& device, Stream stream) const {
    // On the stack if they fit, so that a warm run allocates nothing.
    std::array<tg_tensor, 12> few;
    const size_t count = inputs.size() + outputs.size();
    std::vector<tg_tensor> many(count > few.size() ? count : 0);
    const std::span tensors(many.empty() ? few.data() : many.data(), count);
    for (size_t i = 0; i < count; ++i) {
      const Value& value = i < inputs.size() ? inputs[i] : outputs[i - inputs.size()];
      tensors[i] = value.is_none() ? tg_tensor{} : describe(value.tensor(), device);
    }
    call(function, tensors, inputs.size(), stream);
  }

  void call(tg_op_function function, std::span<tg_tensor> tensors, size_t input_count, Stream stream) const {
    const tg_op_call arguments{.size = sizeof(tg_op_call),
                               .attributes = attributes_.raw().data(),
                               .attribute_count = attributes_.raw().size(),
                               .inputs = tensors.data(),
                               .input_count = input_count,
                               .outputs = tensors.data() + input_count,
                               .output_count = tensors.size() - input_count,
                               .stream = stream};
    const HostCall host_call;
    if (const char* problem = function(definition_->functions.context, &arguments))
      fail(ErrorCode::RunFailed, problem);
  }

  std::shared_ptr<const OpDefinition> definition_;
  AttributeList attributes_;
};

}  // namespace

const std::string& OpObject::domain() const { return definition->domain; }

const std::string& OpObject::name() const { return definition->name; }

Op OpObject::instantiate(const ForeignAttributes& attributes) const {
  return op::Custom{domain(), name(), attributes,
                    std::make_shared<ApplicationKernel>(definition, attributes)};
}

}  // namespace tickgraph::api

using namespace tickgraph::api;

tg_status tg_op_create(const tg_op_definition* definition, tg_op** op) {
  return guarded([&] {
    tg_op*& result = cleared(op, "op");
    const auto made = std::make_shared<OpDefinition>(read_struct(required(definition, "definition")));
    result = create<OpObject>(made);
    made->owns_context = true;
  });
}

tg_status tg_op_release(tg_op* op) {
  return guarded([&] { release<OpObject>(op); });
}
