#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/onnx/lowerings/stored_weights.h>
#include <tickgraph/graph/ops/math/determinant.h>

namespace tickgraph::onnx_import {
namespace {

Term matrix_product(const Call& call) { return matmul_as_stored(call, call.input(0), call.input(1)); }

Term gemm(const Call& call) {
  const auto operand = [&](size_t index, std::string_view flag) {
    return call.flag(flag) ? transpose_as_stored(call, call.input(index), {1, 0}) : call.input(index);
  };
  const Term a = operand(0, "transA");
  const Term product = times(matmul_as_stored(call, a, operand(1, "transB")), call.real("alpha", 1));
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

/// The distance between each row of one matrix and each row of another.
Term distances(const Call& call) {
  const Term difference = unsqueeze(call.input(0), {1}) - call.input(1);
  const Term squares = reduce(op::ReduceKind::Sum, difference * difference, {2}, false);
  return call.choice("metric", {"sqeuclidean", "euclidean"}) == 0 ? squares : sqrt(squares);
}

constexpr ImportRule kLinearLowerings[] = {
    {"Det", same_as<op::Determinant>},
    {"Gemm", gemm},
    {"MatMul", matrix_product},
    {"com.microsoft:CDist", distances},
    {"com.microsoft:FusedGemm", fused_gemm},
    {"com.microsoft:FusedMatMul", fused_matmul},
    {"com.microsoft:TransposeMatMul", fused_matmul},
};

}  // namespace

ImportRules linear_lowerings() { return kLinearLowerings; }

}  // namespace tickgraph::onnx_import
