#include <cmath>
#include <map>

#include <tickgraph/runtime/profile/reports/diff.h>
#include <tickgraph/runtime/profile/reports/format.h>
#include <tickgraph/runtime/profile/reports/summary.h>

namespace tickgraph {
namespace {

/// Two processes that do the same work differ by about this much, however steady each is.
constexpr double kLeastNoise = 0.02;
/// About what reading the clock costs.
constexpr double kLeastNodeNoiseNs = 25;
/// A smaller change in an arm's entries per execution is not reported.
constexpr double kLeastControlChange = 0.01;

/// Twice the distance from the median to the quartile on the side of `other`: the interquartile range, if the
/// times spread evenly. A busy machine stretches only the upper side, which cannot explain a faster median.
/// Times that gather around two values, with and without a preemption, do not spread evenly, so the spread
/// ends at the farthest time that was seen.
double spread_towards(const Histogram& times, const Histogram& other) {
  const double median = times.median();
  return other.median() > median ? std::min(2 * (times.quantile(0.75) - median), times.most - median)
                                 : std::min(2 * (median - times.quantile(0.25)), median - times.least);
}

/// Half the width of a box plot's notch: medians whose notches do not overlap differ at about 95% confidence.
double notch(const Histogram& times, const Histogram& other) {
  return 1.58 * spread_towards(times, other) /
         std::sqrt(std::max<double>(1, static_cast<double>(times.count())));
}

TimeChange change_of(const Histogram& before, const Histogram& after) {
  return {before.median(), after.median(),
          std::max(notch(before, after) + notch(after, before), kLeastNoise * before.median())};
}

/// Among many nodes some would pass a test of confidence by chance, so they must leave their usual range.
TimeChange node_change_of(const Histogram& before, const Histogram& after) {
  TimeChange change = change_of(before, after);
  change.noise_ns = std::max(
      {change.noise_ns, spread_towards(before, after), spread_towards(after, before), kLeastNodeNoiseNs});
  return change;
}

/// For each node before, the node after, or kNone.
std::vector<OriginId> match_nodes(const std::vector<Outline::Node>& before,
                                  const std::vector<Outline::Node>& after) {
  std::vector<OriginId> matches(before.size(), kNone);
  std::vector<bool> taken(after.size());
  const auto match_by = [&](bool by_name, bool by_path) {
    const auto key = [&](const Outline::Node& node) {
      return text(node.op, '\0', by_name ? node.name : "", '\0', by_path ? node.path : "");
    };
    std::multimap<std::string, OriginId> candidates;
    for (OriginId id = 0; id < std::ssize(after); ++id)
      if (!taken[id] && (by_path || !after[id].name.empty())) candidates.emplace(key(after[id]), id);
    for (size_t id = 0; id < before.size(); ++id) {
      const auto [found, end] = candidates.equal_range(key(before[id]));
      if (matches[id] != kNone || found == end) continue;
      matches[id] = found->second;
      taken[found->second] = true;
      candidates.erase(found);
    }
  };
  match_by(true, true);
  match_by(true, false);
  match_by(false, true);
  return matches;
}

/// A node that only one side reached is explained by the branch around it.
bool went_another_way(const NodeCounts& before, const NodeCounts& after) {
  if (before.executions == 0 || after.executions == 0) return false;
  if (before.arm_entries.size() != after.arm_entries.size()) return true;
  for (size_t arm = 0; arm < before.arm_entries.size(); ++arm) {
    const double was = static_cast<double>(before.arm_entries[arm]) / static_cast<double>(before.executions);
    const double is = static_cast<double>(after.arm_entries[arm]) / static_cast<double>(after.executions);
    if ((was == 0) != (is == 0) || std::abs(is - was) > kLeastControlChange * std::max(1.0, was)) return true;
  }
  return false;
}

std::string kernel_text(const RunRecord& record, OriginId id) {
  const auto& [counts, times, kernel] = record.nodes[id];
  if (counts.executions == 0) return "did not run";
  if (kernel.group == kNone) return "folded";
  return kernel.group == id ? kernel.name : "fused into " + record.outline.nodes[kernel.group].label();
}

std::string signed_time(double ns) { return (ns > 0 ? "+" : "") + time_text(ns); }

std::string ratio_text(const TimeChange& change) {
  if (change.before_ns <= 0) return {};
  return (change.difference_ns() > 0 ? "+" : "") + percent_text(change.difference_ns() / change.before_ns);
}

}  // namespace

RecordDiff diff_records(const RunRecord& before, const RunRecord& after) {
  if (before.measured.wall.count() == 0 || after.measured.wall.count() == 0)
    fail(ErrorCode::InvalidArgument, "a profile with no finished run cannot be compared");
  RecordDiff diff{change_of(before.wall(), after.wall())};
  diff.medians_before.resize(after.nodes.size());
  const auto note_time = [&](const Outline::Node& node, const TimeChange& time, std::string was,
                             std::string is, OriginId id) {
    if (time.significant())
      diff.times.push_back({node.label(), node.op, node.path, time, std::move(was), std::move(is), id});
  };

  const std::vector<OriginId> matches = match_nodes(before.outline.nodes, after.outline.nodes);
  std::vector<bool> matched(after.nodes.size());
  for (OriginId id = 0; id < std::ssize(matches); ++id) {
    const Outline::Node& node = before.outline.nodes[id];
    const NodeRecord& was = before.nodes[id];
    const OriginId match = matches[id];
    if (match == kNone) {
      diff.removed.push_back(node.label());
      note_time(node, node_change_of(was.times.inner, {}), kernel_text(before, id), "absent", kNone);
      continue;
    }
    matched[match] = true;
    const NodeRecord& is = after.nodes[match];
    note_time(node, node_change_of(was.times.inner, is.times.inner), kernel_text(before, id),
              kernel_text(after, match), match);
    diff.medians_before[match] = was.times.inner.median();
    if (went_another_way(was.counts, is.counts))
      diff.controls.push_back({node.label(),
                               node.op,
                               node.path,
                               {},
                               control_text(node, was.counts),
                               control_text(after.outline.nodes[match], is.counts),
                               match});
  }
  for (OriginId id = 0; id < std::ssize(matched); ++id) {
    if (matched[id]) continue;
    diff.added.push_back(after.outline.nodes[id].label());
    note_time(after.outline.nodes[id], node_change_of({}, after.nodes[id].times.inner), "absent",
              kernel_text(after, id), id);
  }
  std::ranges::stable_sort(diff.times, std::greater(),
                           [](const RecordDiff::Node& node) { return std::abs(node.time.difference_ns()); });
  return diff;
}

std::string diff_text(const RecordDiff& diff, size_t rows) {
  const size_t widest = rows == 0 ? SIZE_MAX : 48;
  if (rows == 0) rows = SIZE_MAX;
  std::string out =
      text("Median run: ", time_text(diff.wall.before_ns), " -> ", time_text(diff.wall.after_ns), " (",
           ratio_text(diff.wall), diff.wall.significant() ? "; the noise is " : ", within the noise of ",
           time_text(diff.wall.noise_ns), ")\n");

  TextTable times({{"node", false, widest},
                   {"op"},
                   {"before", true},
                   {"after", true},
                   {"change", true},
                   {"", true},
                   {"kernel"}});
  for (const auto& [label, op, path, time, was, is, id] :
       std::span(diff.times).first(std::min(rows, diff.times.size())))
    times.add({label, op, time_text(time.before_ns), time_text(time.after_ns),
               signed_time(time.difference_ns()), ratio_text(time), was == is ? was : text(was, " -> ", is)});
  if (diff.times.size() > rows) times.add({text('(', diff.times.size() - rows, " more)")});
  out += times.empty() ? "\nNo node changed by more than the noise.\n"
                       : "\nNodes that changed by more than the noise\n" + times.str();

  TextTable controls({{"node", false, widest}, {"op"}, {"before"}, {"after"}});
  for (const RecordDiff::Node& node : diff.controls)
    controls.add({node.label, node.op, node.before, node.after});
  if (!controls.empty()) out += "\nBranches and loops that went another way\n" + controls.str();

  TextTable unmatched({{}, {}});
  if (!diff.removed.empty()) unmatched.add({"removed", list_text(diff.removed, rows)});
  if (!diff.added.empty()) unmatched.add({"added", list_text(diff.added, rows)});
  return unmatched.empty() ? out : out + "\nNodes that only one side has\n" + unmatched.str();
}

}  // namespace tickgraph
