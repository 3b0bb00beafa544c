#pragma once

#include <tickgraph/backends/cpu/kernels/fused_routines.h>
#include <tickgraph/program/plan.h>

namespace tickgraph::cpu {

/// A kernel's only reduction, if that compares each vector of one set with each of another, as a matrix of
/// distances does. Like a matmul it uses each element many times, so one instruction does it for a whole tile
/// of results, and the rest of the kernel is then a map.
struct Pairwise {
  PairTerm term = PairTerm::Product;
  /// The Loads that move along a tile's rows, and along its columns.
  ExprId by_row = kNone;
  ExprId by_column = kNone;
  /// The last two outer axes are the rows and the columns, unless the last is too short for that.
  bool is_transposed = false;
};

std::optional<Pairwise> find_pairwise(const Kernel& kernel, const Sizes& sizes);

}  // namespace tickgraph::cpu
