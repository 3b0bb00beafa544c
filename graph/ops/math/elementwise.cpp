#include <array>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/graph/ops/strided.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

constexpr int64_t kBlock = 256;

/// An input seen in the output's shape. A single element is never spread out in memory.
class BroadcastInput {
 public:
  BroadcastInput(const Tensor& tensor, const Shape& shape)
      : tensor_(tensor.elements() == 1 ? tensor : broadcast_to(tensor, shape)) {}

  const Tensor& tensor() const { return tensor_; }
  int64_t at(int64_t index) const { return tensor_.elements() == 1 ? 0 : index; }

  template <class Wide>
  void read(int64_t first, std::span<Wide> values,
            void (*reader)(const Tensor&, int64_t, std::span<Wide>)) const {
    if (tensor_.elements() != 1) return reader(tensor_, first, values);
    reader(tensor_, 0, values.first(1));
    std::ranges::fill(values, Wide{values[0]});
  }

 private:
  Tensor tensor_;
};

template <class Wide, class Function>
void apply_in_blocks(std::span<const BroadcastInput> inputs, const Tensor& out, const Function& function,
                     void (*reader)(const Tensor&, int64_t, std::span<Wide>),
                     void (*writer)(const Tensor&, int64_t, std::span<const Wide>)) {
  std::array<Wide, kBlock> a;
  std::array<Wide, kBlock> b;
  const bool binary = inputs.size() == 2;
  for (int64_t first = 0; first < out.elements(); first += kBlock) {
    poll_stop(20 * kBlock);
    const auto count = static_cast<size_t>(std::min(kBlock, out.elements() - first));
    inputs[0].read(first, std::span(a.data(), count), reader);
    if (binary) inputs[1].read(first, std::span(b.data(), count), reader);
    for (size_t i = 0; i < count; ++i) a[i] = function(a[i], binary ? b[i] : 0);
    writer(out, first, {a.data(), count});
  }
}

void select(std::span<const BroadcastInput> inputs, const Tensor& out) {
  const uint8_t* condition = inputs[0].tensor().data<uint8_t>();
  for (int64_t i = 0; i < out.elements(); ++i) {
    const BroadcastInput& chosen = inputs[condition[inputs[0].at(i)] != 0 ? 1 : 2];
    copy_elements(chosen.tensor(), chosen.at(i), out, i, 1);
  }
}

void compare_strings(const BroadcastInput& a, const BroadcastInput& b, const Tensor& out) {
  for (int64_t i = 0; i < out.elements(); ++i) {
    out.data<bool>()[i] = a.tensor().data<std::string>()[a.at(i)] == b.tensor().data<std::string>()[b.at(i)];
  }
}

}  // namespace

void Elementwise::fields(FieldVisitor& visit) {
  std::string name(to_string(function));
  visit("function", name);
  const auto found = std::ranges::find(scalar_ops(), name, &ScalarInfo::name);
  if (found == scalar_ops().end()) fail(ErrorCode::Unsupported, "the function '", name, "' is not known");
  function = found->op;
}

TensorTypes Elementwise::infer(Operands inputs, size_t) const {
  const ScalarInfo& info = scalar_info(function);
  if (std::ssize(inputs) != info.arity) {
    fail(ErrorCode::RunFailed, function, " takes ", info.arity, " inputs, got ", inputs.size());
  }
  const bool selects = function == ScalarOp::Select;
  if (selects) expect_type(inputs[0], DataType::Bool, "the condition");
  const DataType type = inputs.back().type;
  Dims shape;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!has(inputs, i)) fail(ErrorCode::RunFailed, "input ", i, " of ", function, " is missing");
    if (inputs[i].type != type && !(selects && i == 0)) {
      fail(ErrorCode::RunFailed, function, " takes operands of one type, got ", inputs[i], " and ",
           inputs.back());
    }
    shape = broadcast_shapes(shape, inputs[i].shape);
  }
  if (!accepts(function, type)) fail(ErrorCode::RunFailed, function, " does not apply to ", type);
  return {{info.gives_bool ? DataType::Bool : type, std::move(shape)}};
}

void Elementwise::evaluate(Evaluation& call) const {
  const Tensor& out = call.output();
  if (out.elements() == 0) return;
  std::vector<BroadcastInput> inputs;
  inputs.reserve(call.inputs.size());
  for (const Value& input : call.inputs) inputs.emplace_back(input.tensor(), out.shape());
  const DataType type = inputs.back().tensor().type();
  if (function == ScalarOp::Select) return select(inputs, out);
  if (type == DataType::String) return compare_strings(inputs[0], inputs[1], out);
  if (is_float(type)) {
    return apply_in_blocks<double>(inputs, out, scalar_info(function).real, read_reals, write_reals);
  }
  const auto on_integers = [&](int64_t a, int64_t b) { return apply_integer(function, type, a, b); };
  apply_in_blocks<int64_t>(inputs, out, on_integers, read_integers, write_integers);
}

void Cast::fields(FieldVisitor& visit) {
  visit("to", to);
  visit("saturate", saturate);
}

TensorTypes Cast::infer(Operands inputs, size_t) const {
  const DataType type = has(inputs, 1) ? inputs[1].type : to;
  if (type == DataType::Undefined) fail(ErrorCode::RunFailed, "the type to convert to is missing");
  return {{type, inputs[0].shape}};
}

void Cast::evaluate(Evaluation& call) const { convert_into(call.input(0), call.output(), saturate); }

}  // namespace tickgraph::op
