#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

// A value is live or dead, and any op but Merge is skipped, with dead outputs, if it reads a dead one. These
// two exist only while a graph is being built: GraphBuilder::finish raises them to Branch nodes.

/// (value, predicate) Sends the value to output 0 if the predicate's one element is zero, and otherwise to
/// output 1. The other output is dead.
struct Switch {
  static constexpr OpTraits kTraits{.name = "Switch",
                                    .min_inputs = 2,
                                    .max_inputs = 2,
                                    .min_outputs = 2,
                                    .max_outputs = 2,
                                    .dynamic = true};

  void evaluate(Evaluation&) const { fail(ErrorCode::Internal, "a Switch was not raised"); }
};

/// (a, b) Passes on whichever is live. If both are, that is the one behind more Switches, or else `a`.
struct Merge {
  static constexpr OpTraits kTraits{.name = "Merge", .min_inputs = 2, .max_inputs = 2, .dynamic = true};

  void evaluate(Evaluation&) const { fail(ErrorCode::Internal, "a Merge was not raised"); }
};

}  // namespace tickgraph::op
