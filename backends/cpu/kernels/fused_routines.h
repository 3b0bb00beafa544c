#pragma once

#include <tickgraph/backends/cpu/kernels/instruction.h>

namespace tickgraph::cpu {

enum class PairTerm : uint8_t { Product, SquaredDifference, AbsoluteDifference };

/// Operations that each do the work of several of a kernel's expressions.
struct FusedRoutines {
  /// In these five, `in[1]` and `in[2]` are the same along a row. The first gives `(in[0] - in[1]) * in[2]`
  /// as Float32, for an `in[0]` of that type: Int8, UInt8 or Float32.
  Operation (*center_and_scale)(DataType type) = nullptr;
  /// `in[0] - in[1] - in[2]` and `exp(in[0] - in[1])` in Float32.
  Operation subtract_twice = nullptr;
  Operation shifted_exp = nullptr;
  /// Limits the Float64 `in[0]` to the other two.
  Operation clamp_doubles = nullptr;
  /// `in[0] * (erf(in[0] / sqrt(2)) + 1) / 2` in Float32.
  Operation gelu = nullptr;

  /// The elements of the table `in[1]` at the unsigned bytes `in[0]`.
  Operation (*look_up_bytes)(int64_t element_size) = nullptr;
  /// Sums the terms of a vector that starts in each row of `in[0]` and one that starts in each column of
  /// `in[1]`. The column table holds their length, and then the stride of each in elements.
  Operation (*sum_pairs)(PairTerm term, DataType type) = nullptr;
  /// A reduction along rows, by Min or Max, of the Int32 positions at which `in[0]` is NaN or equals its
  /// row's `in[1]`. The address of `in[2]` is the first position. If there is none it gives INT32_MAX or -1.
  Operation (*search_rows)(ScalarOp function, DataType type) = nullptr;
  /// Reductions along rows that add the products, or the differences, of the Float32 `in[0]` and `in[1]`.
  Operation sum_products = nullptr;
  Operation sum_differences = nullptr;
  /// A reduction in either direction that adds Int32s as Int64s.
  Operation sum_widened = nullptr;
};

}  // namespace tickgraph::cpu
