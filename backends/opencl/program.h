#pragma once

#include <tickgraph/backends/opencl/contraction.h>

namespace tickgraph::opencl {

/// Builds the program's kernels. The arguments must outlive the result.
std::unique_ptr<DeviceProgram> compile_program(const Program& program, DeviceState& device,
                                               Contractions& contractions, ConstantCache& constants);

}  // namespace tickgraph::opencl
