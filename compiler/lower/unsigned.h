#pragma once

#include <tickgraph/compiler/kernel_builder.h>

/// Kernels have no unsigned words. These compute on a UInt32 or a UInt64 as the signed integer with the same
/// bits, which is what `load_bits` gives.
namespace tickgraph {

inline bool is_unsigned_word(DataType type) { return type == DataType::UInt32 || type == DataType::UInt64; }

/// False for powers, and for divisions of a UInt32, which an Int64 does sooner.
bool has_unsigned_form(ScalarOp function, DataType type);
ExprId apply_unsigned(KernelBuilder& kernel, ScalarOp function, const std::array<ExprId, 3>& args);
/// The nearest Float32 or Float64 to a UInt64.
ExprId unsigned_to_float(KernelBuilder& kernel, ExprId bits, DataType type);
/// The bits of the UInt32 or UInt64 to which a float truncates and saturates.
ExprId float_to_unsigned(KernelBuilder& kernel, ExprId real, DataType type);

}  // namespace tickgraph
