#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

/// (x, axis) Running sums, or products, along an axis. With `exclusive` an entry leaves itself out.
struct Cumulative {
  static constexpr OpTraits kTraits{.name = "Cumulative", .min_inputs = 2, .max_inputs = 2};
  bool product = false;
  bool exclusive = false;
  bool reverse = false;
  /// The entries and the results are logarithms, so a sum is log(exp(a) + exp(b)).
  bool logarithmic = false;

  void fields(FieldVisitor& visit);
  void validate() const;
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
