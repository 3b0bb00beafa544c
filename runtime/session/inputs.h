#pragma once

#include <tickgraph/compiler/specialize/environment.h>

namespace tickgraph {

/// Checks a run's inputs against their declared types, and puts those that it needs into the environment.
/// Throws InvalidArgument, naming the input.
void admit_inputs(const Liveness& liveness, std::span<const Value> inputs, Environment& environment);

}  // namespace tickgraph
