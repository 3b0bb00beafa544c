#pragma once

#include <cstddef>
#include <cstdint>

namespace tickgraph {

inline constexpr size_t kMaxRank = 12;
inline constexpr int64_t kMaxElements = int64_t{1} << 40;
/// The results of one step times the terms of each. It leaves cost models room for small factors.
inline constexpr int64_t kMaxStepTerms = int64_t{1} << 56;
inline constexpr size_t kMaxNodes = size_t{1} << 24;
/// How deep branches and loops may nest. It bounds the recursion of every pass.
inline constexpr size_t kMaxNesting = 128;

}  // namespace tickgraph
