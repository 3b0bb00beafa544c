#pragma once

#include <array>
#include <string>
#include <vector>

#include <tickgraph/graph/graph.h>
#include <tickgraph/graph/ops/math/scalar.h>

/// The kernel IR: scalar expressions over a box of points, with index maps and reductions. Element-wise
/// chains, data movement, softmax, normalisation and small contractions are all this one form. Loops and
/// branches around kernels are Program steps, and a barrier stands between any two steps that conflict.
namespace tickgraph {

using BufferId = int32_t;
using ExprId = int32_t;

/// `offset` plus the sum of each stride times the point's coordinate on that axis. It counts elements,
/// and a stride may be zero or negative.
struct Affine {
  Dim offset;
  Dims strides;
};

enum class ExprKind : uint8_t {
  /// `real` for a float type, else `integer`.
  Constant,
  /// The Int64 value of `at`.
  Index,
  /// The element of `buffer` at `at`, plus the Int64 `args[0]` if given. If the Bool `args[1]` is given
  /// and false, it reads nothing and gives 0. `type` has the size of the buffer's type, but may differ.
  Load,
  /// `function` of `args`. An integer division by zero is a failure of `node`, and divides by 1.
  Apply,
  /// `args[0]` converted as memory/convert.h describes.
  Cast,
  /// The Int64 index `args[0]` into an axis of `args[1]` elements, at least one; if negative it counts from
  /// the end. Out of range, it is a failure of `node`, and gives 0.
  Check,
  /// `args[0]` combined over the inner axes by `function`: Add, Mul, Min or Max. Never of Bool. The inner
  /// axes hold at least one point.
  Reduce,
};

/// Arithmetic happens in Bool, Int32, Int64, Float32 and Float64. Only Load, Cast and stores also see
/// Int8, UInt8, Int16, UInt16, Float16 and BFloat16, and a Cast has such a type on one side at most.
struct Expr {
  ExprKind kind = ExprKind::Constant;
  DataType type = DataType::Undefined;
  ScalarOp function = ScalarOp::Add;
  /// Earlier expressions, or kNone.
  std::array<ExprId, 3> args{kNone, kNone, kNone};
  BufferId buffer = kNone;
  NodeId node = kNone;
  double real = 0;
  int64_t integer = 0;
  Affine at;
};

/// Writes `value` to the element of `buffer` at `at`, plus the Int64 `offset` if given.
struct Store {
  BufferId buffer = kNone;
  Affine at;
  ExprId value = kNone;
  ExprId offset = kNone;
};

/// The last `inner_rank` axes form a row. A Reduce has one value per row, and later expressions may use
/// it at every point of that row, so a row can take several passes. A store whose strides on the inner
/// axes are all zero happens once per row. A kernel has inner axes only if it has a Reduce.
///
/// Points are independent: no two write one element. A kernel reads an element that it also writes only
/// if it has no Reduce, and only at the point that writes it; a point's loads come before its stores.
/// Every extent is at least 1, and there may be no axes at all.
struct Kernel {
  Dims extents;
  size_t inner_rank = 0;
  std::vector<Expr> exprs;
  std::vector<Store> stores;

  size_t outer_rank() const { return extents.size() - inner_rank; }
  /// Whether `at` moves along an inner axis.
  bool moves_in_row(const Affine& at) const;
  /// For each expression, whether it differs between the points of a row.
  std::vector<bool> varies_in_row() const;
  /// Whether it holds a Check or an integer division.
  bool can_fail() const;
};

bool is_arithmetic_type(DataType type);
std::string to_string(const Kernel& kernel);

}  // namespace tickgraph
