#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

/// Source text in which repeated layers are written once.
///
/// A *phase* is the code from one exchange to the next, printed with a *hole* for each number that may differ
/// from layer to layer. Phases that are alike but for their holes share one case of a switch. A table says in
/// which order the cases run, and with which numbers.
namespace tickgraph::cuda {

/// It may stand wherever an int may that need not be a constant expression.
std::string hole(int64_t value);
std::string with_holes_filled(std::string source);

inline constexpr size_t kPhasesPerPrologue = 12;

class PhaseTable {
 public:
  /// A statement that runs the phases in order, with `prologue` before at most kPhasesPerPrologue of them at
  /// a time. It has holes too, and may be nested in a phase of lesser `depth`. A phase declares nothing that
  /// another uses, and has no `break` of an outer loop.
  std::string add(std::span<const std::string> phases, const std::string& prologue, int depth);
  /// What must stand before all those statements.
  std::string source() const;

 private:
  std::vector<int64_t> numbers_;
};

}  // namespace tickgraph::cuda
