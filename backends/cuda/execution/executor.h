#pragma once

#include <tickgraph/backends/cuda/program.h>

namespace tickgraph::cuda {

std::unique_ptr<DevicePlan> bind_plan(CudaProgram& program, const Plan& plan,
                                      std::shared_ptr<const Tasks> tasks);

}  // namespace tickgraph::cuda
