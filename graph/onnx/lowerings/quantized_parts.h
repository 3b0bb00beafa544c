#pragma once

#include <tickgraph/graph/onnx/call.h>

/// The steps that quantised ops share.
namespace tickgraph::onnx_import {

/// As Float32.
Term real(Term x);
Term rounded(Term x);
/// As Float32, less the zero point if there is one.
Term centered(Term x, Term zero);
/// Rounds, adds the zero point and saturates to its type.
Term to_steps(Term scaled, Term zero);
/// x as UInt8 over its own range, with the scale and the zero point.
Terms quantize_to_range(Term x);
/// A vector has an entry for each row; any other rank broadcasts as it is.
Term per_row(Term scale);
/// The QuantizedMatMul of these operands, as Float32 and times the factor.
Term scaled_matmul(const Terms& operands, Term factor);

}  // namespace tickgraph::onnx_import
