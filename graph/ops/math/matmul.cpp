#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/half.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/graph/ops/strided.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

/// The operands as stacks of matrices: [a_batch..., rows, depth] and [b_batch..., depth, columns].
struct MatMulSizes {
  MatMulSizes(const Operand& a, const Operand& b) {
    expect_rank_at_least(a, 1, "the left operand");
    expect_rank_at_least(b, 1, "the right operand");
    if (a.shape.back() != b.shape[b.rank() == 1 ? 0 : b.rank() - 2]) {
      fail(ErrorCode::RunFailed, "cannot multiply ", a, " by ", b, ": the inner sizes differ");
    }
    depth = a.shape.back();
    if (a.rank() > 1) {
      a_batch.assign(a.shape.begin(), a.shape.end() - 2);
      rows = a.shape[a.rank() - 2];
    }
    if (b.rank() > 1) {
      b_batch.assign(b.shape.begin(), b.shape.end() - 2);
      columns = b.shape.back();
    }
    batch = broadcast_shapes(a_batch, b_batch);
    shape = batch;
    if (a.rank() > 1) shape.push_back(rows);
    if (b.rank() > 1) shape.push_back(columns);
  }

  Dims a_batch;
  Dims b_batch;
  Dims batch;
  Dim rows = 1;
  Dim depth;
  Dim columns = 1;
  Dims shape;
};

/// `Sum` is the type that accumulates: an unsigned one makes integers wrap.
template <class Sum, class T>
std::vector<T> multiply(const MatMulSizes& sizes, const std::vector<T>& a, const std::vector<T>& b) {
  const int64_t rows = sizes.rows.hint();
  const int64_t depth = sizes.depth.hint();
  const int64_t columns = sizes.columns.hint();
  const Shape batch = hints(sizes.batch);
  const Shape a_strides = broadcast_strides(hints(sizes.a_batch), batch.size());
  const Shape b_strides = broadcast_strides(hints(sizes.b_batch), batch.size());
  std::vector<T> result(hints(sizes.shape).elements());
  if (result.empty()) return result;
  T* out = result.data();
  Shape point = first_point(batch.size());
  do {
    const T* left = a.data() + offset_of(point, a_strides) * rows * depth;
    const T* right = b.data() + offset_of(point, b_strides) * depth * columns;
    for (int64_t row = 0; row < rows; ++row, out += columns) {
      poll_stop(depth * columns);
      for (int64_t k = 0; k < depth; ++k) {
        const auto factor = static_cast<Sum>(left[row * depth + k]);
        const T* line = right + k * columns;
        for (int64_t column = 0; column < columns; ++column) {
          out[column] =
              static_cast<T>(static_cast<Sum>(out[column]) + factor * static_cast<Sum>(line[column]));
        }
      }
    }
  } while (next_point(point, batch));
  return result;
}

void check_quantized(Operands inputs, size_t index, const Dim& lines) {
  const Operand& operand = inputs[index];
  if (operand.type != DataType::Int8) expect_type(operand, DataType::UInt8, "an operand that is not int8");
  if (!has(inputs, index + 2)) return;
  const Operand& zero = inputs[index + 2];
  expect_type(zero, operand.type, "the zero point");
  const Dim count = product(zero.shape);
  if (count != 1 && count != lines) {
    fail(ErrorCode::RunFailed, "expected 1 or ", lines, " zero points for ", operand, ", got ", zero);
  }
}

/// Input `index` less its zero points, each of which serves `run` elements in a row.
std::vector<int64_t> centered(const Evaluation& call, size_t index, int64_t run) {
  std::vector<int64_t> values = to_integers(call.input(index));
  if (!call.has(index + 2)) return values;
  const std::vector<int64_t> zeros = to_integers(call.input(index + 2));
  for (size_t i = 0; i < values.size(); ++i) values[i] -= zeros[i / run % zeros.size()];
  return values;
}

}  // namespace

void MatMul::fields(FieldVisitor& visit) { visit("widens", widens); }

TensorTypes MatMul::infer(Operands inputs, size_t) const {
  const DataType type = output_type(inputs, 0);
  expect_number(inputs[0], "the left operand");
  for (const size_t i : {0, 1}) {
    if (!widens || !is_half(inputs[i].type))
      expect_type(inputs[i], type, i == 0 ? "the left operand" : "the right operand");
  }
  return {{type, MatMulSizes(inputs[0], inputs[1]).shape}};
}

void MatMul::evaluate(Evaluation& call) const {
  const std::vector<Operand> inputs = call.operands();
  const MatMulSizes sizes(inputs[0], inputs[1]);
  if (is_float(call.output().type())) {
    write_reals(call.output(), multiply<double>(sizes, to_reals(call.input(0)), to_reals(call.input(1))));
  } else {
    write_integers(call.output(),
                   multiply<uint64_t>(sizes, to_integers(call.input(0)), to_integers(call.input(1))));
  }
}

TensorTypes QuantizedMatMul::infer(Operands inputs, size_t) const {
  const MatMulSizes sizes(inputs[0], inputs[1]);
  check_quantized(inputs, 0, sizes.rows);
  check_quantized(inputs, 1, sizes.columns);
  if (has(inputs, kScale)) {
    expect_type(inputs[kScale], DataType::Float32, "the scale");
    if (const Dim count = product(inputs[kScale].shape); count != 1 && count != sizes.columns)
      fail(ErrorCode::RunFailed, "expected 1 or ", sizes.columns, " scales, got ", inputs[kScale]);
  }
  return {{output_type(inputs, 0), sizes.shape}};
}

void QuantizedMatMul::evaluate(Evaluation& call) const {
  const std::vector<Operand> inputs = call.operands();
  const MatMulSizes sizes(inputs[0], inputs[1]);
  const std::vector<int64_t> sums =
      multiply<uint64_t>(sizes, centered(call, 0, sizes.depth.hint()), centered(call, 1, 1));
  if (!call.has(kScale)) return write_integers(call.output(), sums);
  const std::span<const float> scales = call.input(kScale).span<const float>();
  for (size_t i = 0; i < sums.size(); ++i)
    call.output().data<float>()[i] = static_cast<float>(sums[i]) * scales[i % scales.size()];
}

}  // namespace tickgraph::op
