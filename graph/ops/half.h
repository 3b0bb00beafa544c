#pragma once

#include <tickgraph/memory/data_type.h>

namespace tickgraph {

/// The 16-bit floats, which are for storage: arithmetic on them is done in Float32.
inline bool is_half(DataType type) { return type == DataType::Float16 || type == DataType::BFloat16; }

}  // namespace tickgraph
