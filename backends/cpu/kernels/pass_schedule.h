#pragma once

#include <functional>

#include <tickgraph/program/kernel/kernel.h>

namespace tickgraph::cpu {

/// When each of a kernel's expressions is wanted, if its rows are too long for one tile. A pass goes along a
/// whole row, and can use the reductions of the passes before it.
class PassSchedule {
 public:
  PassSchedule(const Kernel& kernel, const std::function<bool(const Store&)>& moves_in_row);

  int passes() const { return passes_; }
  /// The first pass that can compute both. Either may be kNone.
  int ready(ExprId id, ExprId other = kNone) const;
  /// Whether this pass computes a value that a later one would take longer to compute again than to read.
  bool is_worth_keeping(ExprId id, int pass) const;

 private:
  struct Facts {
    int ready = 0;
    /// The first pass that needs it, and whether a later one needs it for something new.
    int first_needed = INT32_MAX;
    bool needed_again = false;
    /// In cheap operations, its arguments' included.
    int cost = 0;
  };

  void need(ExprId id, int pass);

  std::vector<Facts> facts_;
  int passes_ = 0;
};

}  // namespace tickgraph::cpu
