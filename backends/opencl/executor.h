#pragma once

#include <tickgraph/backends/opencl/launch.h>

namespace tickgraph::opencl {

/// A plan whose executors queue these launches, one entry for each step. A loop that has a launch runs on the
/// device, except in a timed run, where each step needs an event of its own.
std::unique_ptr<DevicePlan> make_plan(const Plan& plan, std::vector<BoundStep> steps, Residency& residency);

}  // namespace tickgraph::opencl
