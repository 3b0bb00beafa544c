#include <algorithm>
#include <map>
#include <unordered_map>

#include <tickgraph/backends/cuda/megakernel/phases.h>
#include <tickgraph/base/text.h>

namespace tickgraph::cuda {
namespace {

constexpr char kHoleStart = '\x01';
constexpr char kHoleEnd = '\x02';
constexpr int64_t kNoCase = -1;
/// Constant memory has 64 KiB.
constexpr size_t kLargestConstantTable = 12'000;

/// The phases that are alike.
struct Case {
  /// With kHoleStart alone for each hole.
  std::string pattern;
  /// For each hole, its value in each phase.
  std::vector<std::vector<int64_t>> holes;
  /// Those that vary, less their first values, with their places in a row of the table.
  std::map<std::vector<int64_t>, size_t> columns;
  size_t uses = 0;
  /// Whether it is ever followed by the next case, and by anything else; and whether it follows any case but
  /// the one before.
  bool leads_on = false;
  bool leads_away = false;
  bool is_entered = false;

  std::string source(const std::string& row) {
    std::string result;
    for (size_t next = 0; const char letter : pattern) {
      if (letter != kHoleStart) {
        result += letter;
        continue;
      }
      std::vector<int64_t> values = holes[next++];
      const int64_t first = values.front();
      for (int64_t& value : values) value -= first;
      if (std::ranges::count(values, 0) == std::ssize(values)) {
        result += hole(first);
      } else {
        const size_t column = columns.try_emplace(std::move(values), 1 + columns.size()).first->second;
        result += text("(tg_numbers[", row, " + ", column, "] + ", hole(first), ')');
      }
    }
    return result;
  }
};

std::pair<std::string, std::vector<int64_t>> split_holes(const std::string& phase) {
  std::string pattern;
  std::vector<int64_t> values;
  for (size_t at = 0; at < phase.size(); ++at) {
    pattern += phase[at];
    if (phase[at] != kHoleStart) continue;
    const size_t end = phase.find(kHoleEnd, at);
    values.push_back(std::stoll(phase.substr(at + 1, end - at - 1)));
    at = end;
  }
  return {std::move(pattern), std::move(values)};
}

}  // namespace

std::string hole(int64_t value) { return text(kHoleStart, value, kHoleEnd); }

std::string with_holes_filled(std::string source) {
  std::erase_if(source, [](char letter) { return letter == kHoleStart || letter == kHoleEnd; });
  return source;
}

std::string PhaseTable::add(std::span<const std::string> phases, const std::string& prologue, int depth) {
  std::vector<Case> cases;
  std::unordered_map<std::string, size_t> by_pattern;
  // For each phase, its case and which of that case's uses it is.
  std::vector<std::pair<size_t, size_t>> order;
  for (const std::string& phase : phases) {
    const auto [pattern, values] = split_holes(phase);
    const auto [found, is_new] = by_pattern.try_emplace(pattern, cases.size());
    if (is_new) cases.push_back({pattern, std::vector<std::vector<int64_t>>(values.size())});
    Case& own = cases[found->second];
    for (size_t i = 0; i < values.size(); ++i) own.holes[i].push_back(values[i]);
    order.emplace_back(found->second, own.uses++);
  }

  std::string source;
  if (cases.size() == phases.size()) {
    for (size_t i = 0; i < phases.size(); ++i)
      source += text(i % kPhasesPerPrologue == 0 ? prologue : "", "{\n", phases[i], "}\n");
    return source;
  }
  const std::string row = text("row", depth);
  cases.front().is_entered = true;
  cases[order.back().first].leads_away = true;
  for (size_t i = 1; i < order.size(); ++i) {
    Case& before = cases[order[i - 1].first];
    const bool is_next = order[i].first == order[i - 1].first + 1 && order[i].first % kPhasesPerPrologue != 0;
    (is_next ? before.leads_on : before.leads_away) = true;
    cases[order[i].first].is_entered |= !is_next;
  }
  // The switch is slow, so a case falls through to the next wherever it can.
  for (size_t i = 0; i < cases.size(); ++i) {
    Case& own = cases[i];
    const std::string body = own.source(row);
    source += text(own.is_entered ? text("case ", i, ": ") : "", "{\n", body, row,
                   " += ", 1 + own.columns.size(), ";\n",
                   !own.leads_on    ? "break;\n"
                   : own.leads_away ? text("if (tg_numbers[", row, "] != ", i + 1, ") break;\n")
                                    : "",
                   "}\n");
  }
  const std::string first = hole(std::ssize(numbers_));
  for (const auto& [number, use] : order) {
    const size_t start = numbers_.size();
    numbers_.resize(start + 1 + cases[number].columns.size(), static_cast<int64_t>(number));
    for (const auto& [values, column] : cases[number].columns) numbers_[start + column] = values[use];
  }
  // No case falls through to this.
  numbers_.push_back(kNoCase);
  return text("#pragma unroll 1\nfor (int ", row, " = ", first, "; ", row,
              " != ", hole(std::ssize(numbers_) - 1), ";) {\n", prologue, "switch (tg_numbers[", row,
              "]) {\n", source, "default: __builtin_unreachable();\n}\n}\n");
}

std::string PhaseTable::source() const {
  std::string source =
      text("static ", numbers_.size() < kLargestConstantTable ? "__constant__" : "__device__ const",
           " int tg_numbers[] = {");
  for (const int64_t number : numbers_) source += text(number, ", ");
  return source + "0};\n";
}

}  // namespace tickgraph::cuda
