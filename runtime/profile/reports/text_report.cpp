#include <numeric>

#include <tickgraph/runtime/api/printable.hpp>
#include <tickgraph/runtime/profile/reports/format.h>
#include <tickgraph/runtime/profile/reports/report.h>
#include <tickgraph/runtime/profile/reports/summary.h>

namespace tickgraph {
namespace {

constexpr size_t kWidestName = 34;

std::string unless_zero(double value, std::string (*format)(double)) {
  return value > 0 ? format(value) : "";
}

std::string calls_text(double calls) {
  return calls == static_cast<double>(static_cast<int64_t>(calls)) ? text(static_cast<int64_t>(calls))
                                                                   : figure_text(calls);
}

class TextReport {
 public:
  TextReport(const RunRecord& record, size_t rows)
      : record_(record),
        nodes_(record.outline.nodes),
        summary_(summarize(record)),
        rows_(rows ? rows : SIZE_MAX) {}

  std::string str(Grouping grouping) const {
    std::string out = heading();
    if (record_.measured.wall.count() > 0) {
      out += overview() + '\n';
      out += grouping == Grouping::Node ? node_tables()
             : grouping == Grouping::Op ? group_table("op", summary_.ops)
                                        : group_table("scope", summary_.scopes);
    }
    if (record_.counted_runs() > 0) out += control_flow() + coverage() + slowest_runs();
    return out;
  }

 private:
  std::string heading() const {
    std::string line = text(record_.title(), ": ", count_text(record_.measured.wall.count(), "run"));
    if (record_.sessions > 1) line += text(" of ", record_.sessions, " sessions");
    if (record_.warmup.count() > 0)
      line += record_.only_warmup ? ", all of it warm-up"
                                  : text(" after ", record_.warmup.count(), " of warm-up");
    if (record_.stopped_runs > 0) line += text(", and ", record_.stopped_runs, " that stopped early");
    return detail::printable(line) + '\n';
  }

  std::string overview() const {
    const TimeBudget& budget = summary_.budget;
    const Histogram& wall = record_.measured.wall;
    TextTable table({{}, {}});
    table.add({"wall", text("median ", time_text(wall.median()), ", p99 ", time_text(wall.quantile(0.99)),
                            ", least ", time_text(wall.least), ", most ", time_text(wall.most))});
    table.add({"mean run",
               budget.overlap_ns > 0
                   ? text(time_text(budget.wall_ns), " elapsed; steps overlap, and their inner times sum to ",
                          time_text(budget.inner_ns))
                   : text(time_text(budget.wall_ns), " = inner ", time_text(budget.inner_ns), " + overhead ",
                          time_text(budget.overhead_ns))});
    table.add({"host work", text("dispatch ", time_text(budget.dispatch_ns), ", planning ",
                                 time_text(budget.plan_ns), ", transfers ", time_text(budget.transfer_ns),
                                 " for ", bytes_text(budget.transfer_bytes))});
    table.add({"start-up", text("load ", time_text(static_cast<double>(record_.load_ns)), ", planning ",
                                time_text(record_.warmup_plan_ns), ", slowest warm-up run ",
                                time_text(record_.warmup.most))});
    table.add({"peak memory", bytes_text(static_cast<double>(record_.peak_bytes))});
    std::vector<std::string> fallbacks;
    for (size_t id = 0; id < nodes_.size(); ++id)
      if (record_.nodes[id].kernel.on_host)
        fallbacks.push_back(text(nodes_[id].label(), " (", nodes_[id].op, ')'));
    table.add(
        {"host fallbacks", fallbacks.empty() ? "none" : list_text(fallbacks, std::min<size_t>(rows_, 4))});
    return table.str();
  }

  /// Its op, and the ops fused with it.
  std::string ops_of(OriginId id) const {
    constexpr size_t kWidest = 18;
    const std::vector<OriginId>& members = summary_.members[id];
    std::string ops = nodes_[id].op;
    for (size_t i = 0; i < members.size(); ++i) {
      const std::string& op = nodes_[members[i]].op;
      if (ops.size() + op.size() > kWidest && rows_ != SIZE_MAX) return text(ops, " +", members.size() - i);
      ops += '+' + op;
    }
    return ops;
  }

  /// Two tables whose rows share their numbers, since one would be too wide for a terminal.
  std::string node_tables() const {
    std::vector<OriginId> order(nodes_.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](OriginId id) { return summary_.costs[id].outer_ns == 0; });
    std::ranges::stable_sort(order, std::greater(), [&](OriginId id) { return summary_.costs[id].inner_ns; });
    const size_t shown = std::min(rows_, order.size());
    return time_table(order, shown) + kernel_table(std::span(order).first(shown));
  }

  std::string time_table(std::span<const OriginId> order, size_t shown) const {
    TextTable table({{"#", true},
                     {"node", false, widest_name()},
                     {"op and fused ops"},
                     {"inner", true},
                     {"share", true},
                     {"outer", true},
                     {"calls", true},
                     {"median", true},
                     {"p99", true}});
    for (size_t rank = 0; rank < shown; ++rank) {
      const OriginId id = order[rank];
      const Cost& cost = summary_.costs[id];
      const Histogram& inner = record_.nodes[id].times.inner;
      table.add({text(rank + 1), nodes_[id].label(), ops_of(id), time_text(cost.inner_ns),
                 share(cost.inner_ns), time_text(cost.outer_ns), unless_zero(cost.calls, calls_text),
                 unless_zero(inner.median(), time_text), unless_zero(inner.quantile(0.99), time_text)});
    }
    double rest_ns = 0;
    for (const OriginId id : order.subspan(shown)) rest_ns += summary_.costs[id].inner_ns;
    for (const auto& [label, ns] : remainder(order.size() - shown, rest_ns))
      table.add({"", label, "", time_text(ns), share(ns)});
    return table.str();
  }

  std::string kernel_table(std::span<const OriginId> order) const {
    TextTable table(
        {{"#", true}, {"op"}, {"kernel"}, {"bytes", true}, {"GFLOP/s", true}, {"GB/s", true}, {"shapes"}});
    for (size_t rank = 0; rank < order.size(); ++rank) {
      const Cost& cost = summary_.costs[order[rank]];
      const NodeKernel& kernel = record_.nodes[order[rank]].kernel;
      if (cost.inner_ns == 0) continue;
      table.add({text(rank + 1), nodes_[order[rank]].op,
                 text(kernel.name, kernel.on_host ? " (on the host)" : ""),
                 unless_zero(cost.bytes, bytes_text), unless_zero(cost.gflops(), figure_text),
                 unless_zero(cost.gbytes_per_second(), figure_text), kernel.shapes});
    }
    return table.empty() ? "" : '\n' + table.str();
  }

  std::string group_table(const char* heading, const std::vector<CostGroup>& groups) const {
    // A scope costs at least as much as one inside it, so a cut by cost keeps the tree whole.
    std::vector<size_t> shown(groups.size());
    std::iota(shown.begin(), shown.end(), 0);
    std::ranges::stable_sort(shown, std::greater(), [&](size_t i) { return groups[i].cost.inner_ns; });
    shown.resize(std::min(shown.size(), rows_));
    std::ranges::sort(shown);

    TextTable table({{heading},
                     {"nodes", true},
                     {"inner", true},
                     {"share", true},
                     {"outer", true},
                     {"calls", true},
                     {"median node", true},
                     {"p99", true},
                     {"bytes", true},
                     {"GFLOP/s", true},
                     {"GB/s", true}});
    double rest_ns = summary_.budget.inner_ns - summary_.budget.unowned_ns;
    for (const size_t index : shown) {
      const auto& [name, depth, nodes, cost, inner] = groups[index];
      if (depth == 0) rest_ns -= cost.inner_ns;
      table.add({std::string(2 * depth, ' ') + name, text(nodes), time_text(cost.inner_ns),
                 share(cost.inner_ns), time_text(cost.outer_ns), unless_zero(cost.calls, calls_text),
                 unless_zero(inner.median(), time_text), unless_zero(inner.quantile(0.99), time_text),
                 unless_zero(cost.bytes, bytes_text), unless_zero(cost.gflops(), figure_text),
                 unless_zero(cost.gbytes_per_second(), figure_text)});
    }
    for (const auto& [label, ns] : remainder(groups.size() - shown.size(), std::max(0.0, rest_ns)))
      table.add({label, "", time_text(ns), share(ns)});
    return table.str();
  }

  /// The rows that make a table's shares add up to the wall time.
  std::vector<std::pair<std::string, double>> remainder(size_t rows_left_out, double their_ns) const {
    const TimeBudget& budget = summary_.budget;
    std::vector<std::pair<std::string, double>> rows;
    if (rows_left_out > 0) rows.emplace_back(text('(', rows_left_out, " more)"), their_ns);
    if (budget.unowned_ns > 0) rows.emplace_back("(steps of no node)", budget.unowned_ns);
    if (budget.overhead_ns > 0) rows.emplace_back("(overhead)", budget.overhead_ns);
    return rows;
  }

  std::string control_flow() const {
    TextTable table({{"node", false, widest_name()}, {"op"}, {"executions", true}, {"per execution"}});
    size_t reached = 0;
    for (size_t id = 0; id < nodes_.size(); ++id) {
      const NodeCounts& counts = record_.nodes[id].counts;
      if (nodes_[id].arms.empty() || counts.executions == 0 || reached++ >= rows_) continue;
      table.add(
          {nodes_[id].label(), nodes_[id].op, text(counts.executions), control_text(nodes_[id], counts)});
    }
    if (reached > rows_) table.add({text('(', reached - rows_, " more)")});
    if (table.empty()) return {};
    return text("\nBranches and loops, over all ", count_text(record_.counted_runs(), "run"), '\n',
                table.str());
  }

  /// Nodes that never ran are listed by the outermost arm that was never entered, or else singly.
  std::string coverage() const {
    const std::vector<Outline::Region>& regions = record_.outline.regions;
    std::vector<int32_t> dead_root(regions.size(), kNone);
    for (int32_t id = 1; id < std::ssize(regions); ++id) {
      const auto [parent, owner, arm] = regions[id];
      const bool entered = record_.nodes[owner].counts.arm_entries[arm] > 0;
      dead_root[id] = dead_root[parent] != kNone || entered ? dead_root[parent] : id;
    }
    std::vector<size_t> dead_nodes(regions.size());
    std::vector<std::string> unneeded;
    size_t ran = 0;
    for (size_t id = 0; id < nodes_.size(); ++id) {
      if (record_.nodes[id].counts.executions > 0) {
        ++ran;
      } else if (const int32_t root = dead_root[nodes_[id].region]; root != kNone) {
        ++dead_nodes[root];
      } else {
        unneeded.push_back(nodes_[id].label());
      }
    }
    TextTable table({{"", true}, {}});
    for (size_t id = 0, listed = 0; id < regions.size(); ++id) {
      if (dead_nodes[id] == 0 || listed++ >= rows_) continue;
      const Outline::Node& owner = nodes_[regions[id].owner];
      table.add({text(dead_nodes[id]), text("in ", owner.arms[regions[id].arm], " of ", owner.label())});
    }
    if (!unneeded.empty())
      table.add({text(unneeded.size()),
                 "not needed or not reached: " + list_text(unneeded, rows_ == SIZE_MAX ? rows_ : 3)});
    return text("\nCoverage: ", ran, " of ", count_text(nodes_.size(), "node"), " ran",
                table.empty() ? "\n" : ". Never ran:\n", table.str());
  }

  std::string slowest_runs() const {
    if (record_.measured.wall.count() < 2) return {};
    TextTable table({{"run", true}, {"wall", true}, {"planning", true}, {"furthest above its median"}});
    for (const SlowRun& run : record_.slowest) {
      const auto excess = [&](const NodeState& state) {
        return static_cast<double>(state.inner_ns.value_or(0)) - record_.nodes[state.id].times.inner.median();
      };
      const auto worst = std::ranges::max_element(run.states, {}, excess);
      table.add({text(run.number), time_text(static_cast<double>(run.wall_ns)),
                 unless_zero(static_cast<double>(run.plan_ns), time_text),
                 worst != run.states.end() && excess(*worst) > 0
                     ? text(nodes_[worst->id].label(), " +", time_text(excess(*worst)))
                     : "no node"});
    }
    return "\nSlowest runs\n" + table.str();
  }

  size_t widest_name() const { return rows_ == SIZE_MAX ? SIZE_MAX : kWidestName; }
  std::string share(double inner_ns) const { return percent_text(summary_.share(inner_ns)); }

  const RunRecord& record_;
  const std::vector<Outline::Node>& nodes_;
  Summary summary_;
  size_t rows_;
};

}  // namespace

std::string profile_text(const RunRecord& record, Grouping grouping, size_t rows) {
  return TextReport(record, rows).str(grouping);
}

}  // namespace tickgraph
