#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

/// (cache, rows, starts?, length?) Writes consecutive positions of an axis, as into a key/value cache. For
/// entry b of the first axis they begin at `starts[b]`; a single start serves all entries, and none means 0.
/// With `length`, a shorter cache is first extended to that with zeros. A position outside the axis fails, or
/// with `circular` wraps around.
struct CacheUpdate {
  static constexpr OpTraits kTraits{
      .name = "CacheUpdate", .min_inputs = 2, .max_inputs = 4, .shape_inputs = 0b1000};
  static constexpr size_t kStarts = 2;
  static constexpr size_t kLength = 3;

  int64_t axis = -2;
  bool circular = false;

  void fields(FieldVisitor& visit);
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
