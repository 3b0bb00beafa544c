#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/onnx/lowerings/stored_weights.h>
#include <tickgraph/graph/ops/math/determinant.h>
#include <tickgraph/graph/ops/math/ordering.h>
#include <tickgraph/graph/ops/movement/indexing.h>

namespace tickgraph::onnx_import {
namespace {

Term matrix_product(const Call& call) { return matmul_as_stored(call, call.input(0), call.input(1)); }

/// From opset 29 on, the first operand may be a vector, which stays as it is, or a batch.
Term transposed_matrices(const Call& call, Term x) {
  if (call.opset() < 29) return transpose_as_stored(call, x, {1, 0});
  return either(equal(rank(x), 1), [&] { return Terms{x}; }, [&] { return Terms{swap_axes(x, -2, -1)}; })[0];
}

Term gemm(const Call& call) {
  // Opset 6 had to ask for what is now always allowed.
  call.ignore({"broadcast"});
  const Term a = call.flag("transA") ? transposed_matrices(call, call.input(0)) : call.input(0);
  const Term b = call.flag("transB") ? transpose_as_stored(call, call.input(1), {1, 0}) : call.input(1);
  const Term product = times(matmul_as_stored(call, a, b), call.real("alpha", 1));
  const double beta = call.real("beta", 1);
  return call.optional(2) && beta != 0 ? product + times(call.input(2), beta) : product;
}

Term fused_gemm(const Call& call) { return fused_activation(call, gemm(call)); }

Term fused_matmul(const Call& call) {
  const auto operand = [&](size_t index, std::string_view batch_flag, std::string_view flag) {
    const Term x = call.flag(batch_flag) ? move_first_axis(call.input(index), -2) : call.input(index);
    return call.flag(flag) ? swap_axes(x, -2, -1) : x;
  };
  const Term a = operand(0, "transBatchA", "transA");
  return times(matmul(a, operand(1, "transBatchB", "transB")), call.real("alpha", 1));
}

/// Each group multiplies only the rows that chose it, and one that none chose costs nothing.
Term grouped_matmul(const Call& call) {
  const Term x = call.input(0);
  const Term weights = call.flag("transB") ? swap_axes(call.input(1), 1, 2) : call.input(1);
  const Term choices = cast(call.input(2), DataType::Int64);
  const Term flat = reshape(choices, extent(choices));
  const Term groups =
      checked(flat, less_equal(0, flat) & less(flat, dim(weights, 0)), "a group index is out of range");
  const auto each_group = [&](Term group, const Terms& done) {
    const Term places = squeeze(emit(op::NonZero{}, {equal(groups, group)}), {0});
    const auto multiply = [&] {
      Term rows = matmul(gather(x, places / dim(choices, 1)), gather(weights, group));
      if (call.optional(3)) rows = rows + gather(call.input(3), group);
      return Terms{emit(op::ScatterND{}, {done[0], unsqueeze(places, {1}), rows})};
    };
    return Terms{{}, either(equal(shape(places), 0), [&] { return done; }, multiply)[0]};
  };
  const Term zeros = expand(literal(0, x), {shape(groups), dim(weights, 2)});
  const Term y = repeat(call.builder(), squeeze(dim(weights, 0), {0}), {}, {zeros}, each_group)[0];
  return reshape(y, {shape(choices), dim(weights, 2)});
}

/// The distance between each row of one matrix and each row of another.
Term distances(const Call& call) {
  const Term difference = unsqueeze(call.input(0), {1}) - call.input(1);
  const Term squares = reduce(op::ReduceKind::Sum, difference * difference, {2}, false);
  return call.choice("metric", {"sqeuclidean", "euclidean"}) == 0 ? squares : sqrt(squares);
}

constexpr ImportRule kLinearLowerings[] = {
    {"Det", same_as<op::Determinant>},           {"Gemm", gemm},
    {"GroupedMatMul", grouped_matmul},           {"MatMul", matrix_product},
    {"com.microsoft:CDist", distances},          {"com.microsoft:FusedGemm", fused_gemm},
    {"com.microsoft:FusedMatMul", fused_matmul}, {"com.microsoft:TransposeMatMul", fused_matmul},
};

}  // namespace

ImportRules linear_lowerings() { return kLinearLowerings; }

}  // namespace tickgraph::onnx_import
