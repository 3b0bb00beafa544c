#pragma once

#include <tickgraph/runtime/session/engine.h>

namespace tickgraph {

StepInfos describe_steps(const BoundPlan& bound);
/// For a node whose reference kernel the session ran itself.
StepInfos describe_evaluation(const Graph& graph, NodeId node, std::span<const Value> outputs);

/// The origins of these nodes, in order and each once.
std::vector<OriginId> origins_of(const Graph& graph, std::span<const NodeId> nodes);

}  // namespace tickgraph
