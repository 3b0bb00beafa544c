#pragma once

#include <tickgraph/graph/op.h>

namespace tickgraph::op {

/// (x, length?, axis?) The discrete Fourier transform of ONNX's DFT. The last axis holds a real part, or a
/// real and an imaginary one, and the default axis is the one before it. With `onesided` the signal is
/// real, and its spectrum lacks the mirrored half.
struct Dft {
  static constexpr OpTraits kTraits{.name = "Dft", .max_inputs = 3, .shape_inputs = 0b110};
  bool inverse = false;
  bool onesided = false;

  void fields(FieldVisitor& visit);
  TensorTypes infer(Operands inputs, size_t outputs) const;
  void evaluate(Evaluation& call) const;
};

}  // namespace tickgraph::op
