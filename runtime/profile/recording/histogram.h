#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <vector>

namespace tickgraph {

/// Durations in buckets at most 3% wide. It holds only the span of buckets that it has seen, so its size is
/// bounded whatever the number of entries.
struct Histogram {
  static constexpr int kBitsPerOctave = 5;
  static constexpr uint32_t kBuckets = 48 << kBitsPerOctave;

  uint32_t first_bucket = 0;
  std::vector<uint64_t> counts;
  double sum = 0;
  double least = std::numeric_limits<double>::infinity();
  double most = 0;

  void add(double ns) {
    const uint32_t bucket = bucket_of(ns);
    if (bucket - first_bucket >= counts.size()) cover(bucket);
    ++counts[bucket - first_bucket];
    sum += ns;
    least = std::min(least, ns);
    most = std::max(most, ns);
  }
  void merge(const Histogram& other);

  uint64_t count() const;
  /// `fraction` is from 0 to 1. It gives 0 if there are no entries.
  double quantile(double fraction) const;
  double median() const { return quantile(0.5); }

 private:
  /// A double's exponent and leading fraction bits already count buckets.
  static constexpr int kShift = 52 - kBitsPerOctave;
  static constexpr uint64_t kBitsOfOne = std::bit_cast<uint64_t>(1.0);

  static uint32_t bucket_of(double ns) {
    const uint64_t bucket = (std::bit_cast<uint64_t>(std::max(1.0, ns)) - kBitsOfOne) >> kShift;
    return static_cast<uint32_t>(std::min<uint64_t>(bucket, kBuckets - 1));
  }
  static double start_of(uint64_t bucket) { return std::bit_cast<double>(kBitsOfOne + (bucket << kShift)); }
  void cover(uint32_t bucket);
};

}  // namespace tickgraph
