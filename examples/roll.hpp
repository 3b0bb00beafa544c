#pragma once

#include <tickgraph/runtime/api/custom_op.hpp>

/// The custom op `example:Roll`, which rotates a float vector to the left by its attribute `shift`.
namespace roll {

inline size_t shift(const tickgraph::OpCall& call) {
  return call.number<size_t>("shift", 1) % std::max<size_t>(tickgraph::element_count(call.input(0)), 1);
}

inline void infer(const tickgraph::OpCall& call) {
  const tg_tensor& x = call.input(0);
  if (x.type != TG_FLOAT32 || x.rank != 1) throw std::invalid_argument("expected a float32 vector");
  call.set_output(0, x.type, tickgraph::shape_of(x));
}

inline void compute(const tickgraph::OpCall& call) {
  const float* x = tickgraph::elements<float>(call.input(0));
  std::rotate_copy(x, x + shift(call), x + call.input(0).shape[0],
                   tickgraph::elements<float>(call.output(0)));
}

}  // namespace roll
