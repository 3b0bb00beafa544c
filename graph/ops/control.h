#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

// The scheduler runs these two; their reference kernels only throw.

/// (selector) Runs one of its regions, which have no parameters, and gives its results. The selector has
/// one element: a Bool picks region 0 if false and 1 if true, and an integer is the region's number.
struct Branch {
  static constexpr OpTraits kTraits{
      .name = "Branch", .min_outputs = 0, .max_outputs = kAnyCount, .dynamic = true};

  static DataType output_type(Operands /*inputs*/, size_t /*output*/) { return DataType::Undefined; }
  void evaluate(Evaluation& call) const;
};

/// (limit?, condition?, carried...) gives (carried..., stacked...). Its one region takes (trip, carried...)
/// and gives (condition?, carried..., stacked...). It runs while the trip, an Int64 scalar from 0, is below
/// the limit and the latest condition is true. The first two inputs and the first result are always listed,
/// as kNone if left out. Carried values are assigned all at once, and may change shape. A stacked output
/// gains a first axis with one entry for each trip.
struct Loop {
  static constexpr OpTraits kTraits{.name = "Loop",
                                    .min_inputs = 0,
                                    .max_inputs = kAnyCount,
                                    .min_outputs = 0,
                                    .max_outputs = kAnyCount,
                                    .dynamic = true};

  static constexpr size_t kLimit = 0;
  static constexpr size_t kCondition = 1;
  static constexpr size_t kFirstCarried = 2;
  static DataType output_type(Operands /*inputs*/, size_t /*output*/) { return DataType::Undefined; }
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
