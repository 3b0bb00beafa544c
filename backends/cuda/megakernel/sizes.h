#pragma once

#include <tickgraph/backends/gpu/persistent_layout.h>
#include <tickgraph/program/plan.h>

namespace tickgraph::cuda {

/// What a megakernel's code assumes about the plan's sizes.
///
/// The sizes of its matmuls and attention are *fixed*, but for the batch size, which is only *bounded*: there
/// is room on the chip for the largest, and the kernel is given the present one. Lengths and capacities are
/// neither.
class MegaSizes {
 public:
  MegaSizes(const Plan& plan, StepId first, StepId last);

  bool is_fixed(const Dim& dim) const { return depends_only_on(dim, fixed_); }
  /// A fixed Dim is bounded too.
  bool is_bounded(const Dim& dim) const { return depends_only_on(dim, fixed_ | batch_); }
  bool are_bounded(std::span<const Dim> dims) const;

  /// The plan's value, or the most that a bounded Dim may be. It remembers having relied on either.
  int64_t operator()(const Dim& dim) { return pins_(dim); }
  int64_t most(const Dim& dim);
  int64_t most_elements(std::span<const Dim> shape);

  /// The kernel with constants for its fixed Dims.
  Kernel pinned(Kernel kernel);
  /// The same at the largest batch, to judge its cost by.
  Kernel largest(Kernel kernel) const;

  const std::vector<std::pair<Dim, int64_t>>& pins() const { return pins_.pinned(); }
  const std::vector<std::pair<Dim, int64_t>>& bounds() const { return bounds_; }

 private:
  static bool depends_only_on(const Dim& dim, SymbolSet symbols) {
    return !dim.is_run_time() && (dim.symbols() & ~symbols) == 0;
  }

  const Sizes& present_;
  SymbolSet fixed_ = 0;
  SymbolSet batch_ = 0;
  Sizes largest_;
  gpu::PinnedSizes pins_;
  std::vector<std::pair<Dim, int64_t>> bounds_;
};

/// The kernel with each of its Dims replaced.
Kernel with_dims(Kernel kernel, const std::function<Dim(const Dim&)>& replacement);

}  // namespace tickgraph::cuda
