#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

/// (x, starts) `count` positions of an axis, from the one that entry `entry` of the `entries` starts names.
/// It fails unless all of them exist. Only the compiler makes it, so no file holds one.
struct SliceAt {
  static constexpr OpTraits kTraits{.name = "SliceAt", .min_inputs = 2, .max_inputs = 2};
  int64_t axis = 0;
  int64_t count = 1;
  int64_t entry = 0;
  int64_t entries = 1;

  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
