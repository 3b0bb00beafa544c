#pragma once

#include <string>

namespace tickgraph::cuda {

/// Machine code for compute capability `architecture` (90 for 9.0), by NVRTC. It needs no GPU. Throws Device
/// with the compiler's log.
std::string compile_to_cubin(const std::string& source, int architecture);

/// All but the source that the result depends on.
std::string compiler_identity(int architecture);

}  // namespace tickgraph::cuda
