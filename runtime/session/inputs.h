#pragma once

#include <tickgraph/compiler/specialize/environment.h>

namespace tickgraph {

/// Checks a run's inputs against their declared types, and puts those that it needs into the environment.
/// Throws InvalidArgument, naming the input.
void admit_inputs(const Liveness& liveness, std::span<const Value> inputs, Environment& environment);

/// The inputs, with zeros for each that is missing, needs a value and declares its type and all its sizes.
std::vector<Value> with_zeros_for_missing(const Graph& graph, std::span<const Value> inputs);

}  // namespace tickgraph
