#pragma once

#include <functional>
#include <optional>

#include <tickgraph/program/kernel/simplify.h>

namespace tickgraph {

/// An axis that two boxes of points have in common, or that only one of them has.
struct CommonAxis {
  Dim extent;
  AxisSource first;
  AxisSource second;
};

/// Pairs the points of two boxes at which two accesses touch the same element, splitting axes as needed.
/// It lists the axes along which they move, fastest first, or gives nothing unless both touch just the
/// same elements, once each.
std::optional<std::vector<CommonAxis>> align_accesses(const Dims& first_extents, const Affine& first,
                                                      const Dims& second_extents, const Affine& second);

/// Equal for all the inputs that pass the guards, of which it may add some.
bool equivalent(const Affine& a, const Affine& b);

/// How many loads in the whole program read a buffer. Merging takes off those that it removes.
using ReadCounts = std::vector<int32_t>;

/// Makes `producer` also do the work of `consumer`, which runs right after it and reads what it stores,
/// and drops stores that nothing reads any more. If that cannot be done, or would not pay, nothing changes.
bool merge_kernels(Kernel& producer, const Kernel& consumer, ReadCounts& reads);

}  // namespace tickgraph
