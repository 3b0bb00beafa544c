#include <numeric>

#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/graph/ops/strided.h>

namespace tickgraph::op {
namespace {

void copy_input(Evaluation& call) {
  copy_elements(call.input(0), 0, call.output(), 0, call.output().elements());
}

/// The elements of an input that holds one number for each axis.
Dims per_axis(const Operand& operand, std::string_view role) {
  expect_integer(operand, role);
  if (hints(operand.shape).elements() > static_cast<int64_t>(kMaxRank)) {
    fail(ErrorCode::Unsupported, "a tensor may have at most ", kMaxRank, " dimensions, but ", role, " is ",
         operand);
  }
  return operand.dims();
}

void expect_no_negative(const Dims& sizes, std::string_view role) {
  if (std::ranges::any_of(sizes, [](const Dim& size) { return size < 0; })) {
    fail(ErrorCode::RunFailed, "expected no negative number in ", role, ", got ", sizes);
  }
}

}  // namespace

void Reshape::fields(FieldVisitor& visit) { visit("allow_zero", allow_zero); }

TensorTypes Reshape::infer(Operands inputs, size_t) const {
  const Operand& x = inputs[0];
  const Dims wanted = per_axis(inputs[1], "the shape");
  const auto refuse = [&] { fail(ErrorCode::RunFailed, "cannot reshape ", x, " to ", wanted); };
  Dims shape = wanted;
  Dim* inferred = nullptr;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Dim& size = shape[axis];
    if (axis < x.rank() && size.same(x.shape[axis])) continue;
    if (size < 0) {
      if (size != -1 || inferred != nullptr) refuse();
      inferred = &size;
      size = 1;
    } else if (!allow_zero && size == 0) {
      if (axis >= x.rank()) refuse();
      size = x.shape[axis];
    }
  }
  const Dim total = product(x.shape);
  if (inferred != nullptr) {
    const Dim known = product(shape);
    if (known == 0) refuse();
    const std::optional<Dim> exact = exact_quotient(total, known);
    *inferred = exact ? *exact : total / known;
  }
  if (product(shape) != total) refuse();
  return {{x.type, std::move(shape)}};
}

void Reshape::evaluate(Evaluation& call) const { copy_input(call); }

TensorTypes Squeeze::infer(Operands inputs, size_t) const {
  const Operand& x = inputs[0];
  std::vector<bool> removed(x.rank());
  if (has(inputs, 1)) {
    for (const size_t axis : resolve_axes(inputs[1].integers(), x.rank())) {
      if (x.shape[axis] != 1) fail(ErrorCode::RunFailed, "expected axis ", axis, " to have size 1, got ", x);
      removed[axis] = true;
    }
  } else {
    for (size_t axis = 0; axis < x.rank(); ++axis) removed[axis] = x.shape[axis] == 1;
  }
  Dims shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (!removed[axis]) shape.push_back(x.shape[axis]);
  }
  return {{x.type, std::move(shape)}};
}

void Squeeze::evaluate(Evaluation& call) const { copy_input(call); }

TensorTypes Unsqueeze::infer(Operands inputs, size_t) const {
  const Shape listed = pinned(per_axis(inputs[1], "the list of axes"));
  std::vector<size_t> axes = resolve_axes(listed, inputs[0].rank() + listed.size());
  std::ranges::sort(axes);
  Dims shape = inputs[0].shape;
  for (const size_t axis : axes) shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), 1);
  return {{inputs[0].type, std::move(shape)}};
}

void Unsqueeze::evaluate(Evaluation& call) const { copy_input(call); }

void Transpose::fields(FieldVisitor& visit) {
  visit("perm", perm);
  visit("swap", swap);
}

std::vector<size_t> Transpose::permutation(Operands inputs) const {
  const size_t rank = inputs[0].rank();
  const std::vector<int64_t> axes = has(inputs, 1) ? inputs[1].integers() : perm;
  if (swap ? axes.size() != 2 : !axes.empty() && axes.size() != rank) {
    fail(ErrorCode::RunFailed, "the axes ", axes, " do not reorder a tensor of rank ", rank);
  }
  if (!swap && !axes.empty()) return resolve_axes(axes, rank);
  std::vector<size_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (swap) {
    std::swap(order[resolve_axis(axes[0], rank)], order[resolve_axis(axes[1], rank)]);
  } else {
    std::ranges::reverse(order);
  }
  return order;
}

TensorTypes Transpose::infer(Operands inputs, size_t) const {
  Dims shape;
  for (const size_t axis : permutation(inputs)) shape.push_back(inputs[0].shape[axis]);
  return {{inputs[0].type, std::move(shape)}};
}

void Transpose::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  const Shape dense = x.shape().strides();
  Shape strides;
  for (const size_t axis : permutation(call.operands())) strides.push_back(dense[axis]);
  copy_strided({x, 0, strides}, call.output());
}

TensorTypes Expand::infer(Operands inputs, size_t) const {
  const Dims shape = per_axis(inputs[1], "the shape");
  expect_no_negative(shape, "the shape");
  return {{inputs[0].type, broadcast_shapes(inputs[0].shape, shape)}};
}

void Expand::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  copy_strided({x, 0, broadcast_strides(x.shape(), call.output().rank())}, call.output());
}

TensorTypes Tile::infer(Operands inputs, size_t) const {
  const Operand& x = inputs[0];
  Dims shape = per_axis(inputs[1], "the list of repeats");
  if (shape.size() != x.rank()) {
    fail(ErrorCode::RunFailed, "expected a repeat count for each axis of ", x, ", got ", shape);
  }
  expect_no_negative(shape, "the repeats");
  for (size_t axis = 0; axis < x.rank(); ++axis) shape[axis] *= x.shape[axis];
  return {{x.type, std::move(shape)}};
}

void Tile::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  const Tensor& out = call.output();
  if (out.elements() == 0) return;
  const Shape strides = out.shape().strides();
  copy_strided({x, 0, x.shape().strides()}, {out, 0, strides}, x.shape());
  // What is filled so far doubles along one axis after another.
  Shape filled = x.shape();
  for (size_t axis = x.rank(); axis-- > 0;) {
    while (filled[axis] < out.shape()[axis]) {
      Shape part = filled;
      part[axis] = std::min(filled[axis], out.shape()[axis] - filled[axis]);
      copy_strided({out, 0, strides}, {out, filled[axis] * strides[axis], strides}, part);
      filled[axis] += part[axis];
    }
  }
}

void Concat::fields(FieldVisitor& visit) { visit("axis", axis); }

TensorTypes Concat::infer(Operands inputs, size_t) const {
  const auto own_size = [&](const Operand& part) {
    const int64_t own_axis = part.rank() == 1 ? 0 : axis < 0 ? axis + std::ssize(part.shape) : axis;
    return own_axis >= 0 && own_axis < std::ssize(part.shape) ? part.shape[own_axis] : Dim(1);
  };
  // Asking whether a count is 0 ends the program here, which only parts that differ in shape need.
  const auto matches_front = [&](const Operand& part) {
    if (part.rank() != inputs.front().rank()) return false;
    const size_t along = resolve_axis(axis, part.rank());
    for (size_t i = 0; i < part.rank(); ++i) {
      if (i != along && part.shape[i].hint() != inputs.front().shape[i].hint()) return false;
    }
    return true;
  };
  const auto adds_nothing = [&](const Operand& part) {
    return !(own_size(part).is_counted() && std::ranges::all_of(inputs, matches_front)) &&
           own_size(part) == 0;
  };
  const auto filled = std::ranges::find_if_not(inputs, adds_nothing);
  const Operand& first =
      filled != inputs.end() ? *filled : *std::ranges::max_element(inputs, {}, &Operand::rank);
  const size_t along = resolve_axis(axis, first.rank());
  Dims shape = first.shape;
  for (const Operand& part : inputs) {
    if (&part == &first || (part.type == first.type && adds_nothing(part))) continue;
    bool fits = part.type == first.type && part.rank() == first.rank();
    for (size_t i = 0; fits && i < shape.size(); ++i) {
      if (i == along) continue;
      fits = part.shape[i] == shape[i];
      if (part.shape[i].is_constant()) shape[i] = part.shape[i];
    }
    if (!fits) fail(ErrorCode::RunFailed, "cannot join ", first, " and ", part, " along axis ", along);
    shape[along] += part.shape[along];
  }
  return {{first.type, std::move(shape)}};
}

void Concat::evaluate(Evaluation& call) const {
  const Tensor& out = call.output();
  const size_t along = resolve_axis(axis, out.rank());
  const Shape strides = out.shape().strides();
  int64_t position = 0;
  for (const Value& input : call.inputs) {
    const Tensor& part = input.tensor();
    if (part.elements() == 0) continue;
    copy_strided({part, 0, part.shape().strides()}, {out, position * strides[along], strides}, part.shape());
    position += part.shape()[along];
  }
}

void Split::fields(FieldVisitor& visit) { visit("axis", axis); }

TensorTypes Split::infer(Operands inputs, size_t outputs) const {
  const Operand& x = inputs[0];
  const size_t along = resolve_axis(axis, x.rank());
  const Dim& total = x.shape[along];
  const auto count = static_cast<int64_t>(outputs);
  Dims sizes;
  if (has(inputs, 1)) {
    sizes = inputs[1].dims();
    expect_no_negative(sizes, "the sizes");
    if (sizes.size() != outputs || std::accumulate(sizes.begin(), sizes.end(), Dim()) != total) {
      fail(ErrorCode::RunFailed, "expected ", outputs, " sizes that add up to ", total, ", got ", sizes);
    }
  } else if (total % count == 0) {
    sizes.assign(outputs, total / count);
  } else {
    const Dim full = ceil_div(total, count);
    for (Dim left = total; sizes.size() < outputs; left -= sizes.back())
      sizes.push_back(std::min(full, left));
  }
  TensorTypes types(outputs, {x.type, x.shape});
  for (size_t i = 0; i < outputs; ++i) types[i].shape[along] = sizes[i];
  return types;
}

void Split::evaluate(Evaluation& call) const {
  const Tensor& x = call.input(0);
  const size_t along = resolve_axis(axis, x.rank());
  const Shape strides = x.shape().strides();
  int64_t position = 0;
  for (const Value& output : call.outputs) {
    copy_strided({x, position * strides[along], strides}, output.tensor());
    position += output.tensor().shape()[along];
  }
}

}  // namespace tickgraph::op
