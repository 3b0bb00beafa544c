#pragma once

#include <tickgraph/runtime/profile/recording/record.h>

namespace tickgraph {

/// What one node, or all of an op type or a name scope, cost in the mean measured run.
struct Cost {
  double inner_ns = 0;
  double outer_ns = 0;
  double calls = 0;
  double flops = 0;
  double bytes = 0;

  double gflops() const { return inner_ns > 0 ? flops / inner_ns : 0; }
  double gbytes_per_second() const { return inner_ns > 0 ? bytes / inner_ns : 0; }
};

struct CostGroup {
  std::string name;
  /// How many scopes enclose it.
  size_t depth = 0;
  size_t nodes = 0;
  Cost cost;
  /// One entry for each of its nodes in each run.
  Histogram inner;
};

/// Where the mean measured run's time went. Inner time plus overhead, less overlap, is the wall time.
struct TimeBudget {
  double wall_ns = 0;
  double inner_ns = 0;
  double overhead_ns = 0;
  /// By how much the summed inner times exceed the elapsed time, where steps run side by side.
  double overlap_ns = 0;
  /// These are not inner time. On a GPU they may pass while kernels run.
  double dispatch_ns = 0;
  double plan_ns = 0;
  double transfer_ns = 0;
  double transfer_bytes = 0;
  /// The part of the inner time that belongs to no node.
  double unowned_ns = 0;
};

/// The figures that every report shows.
struct Summary {
  TimeBudget budget;
  /// One for each node.
  std::vector<Cost> costs;
  /// For each node that leads a step, the other nodes fused into it.
  std::vector<std::vector<OriginId>> members;
  /// The costliest first.
  std::vector<CostGroup> ops;
  /// A scope is a name's start, up to a slash, and includes those inside it. Each is followed by those, the
  /// costliest first.
  std::vector<CostGroup> scopes;

  double share(double inner_ns) const { return budget.wall_ns > 0 ? inner_ns / budget.wall_ns : 0; }
};

Summary summarize(const RunRecord& record);

/// As `then_branch 75.0%, else_branch 25.0%` or `12.5 trips`, per execution. Empty if it was not reached.
std::string control_text(const Outline::Node& node, const NodeCounts& counts);

}  // namespace tickgraph
