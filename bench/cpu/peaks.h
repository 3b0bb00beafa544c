#pragma once

#include <cstddef>

/// What one core of this machine can do at best, measured.
namespace tickgraph::bench {

double peak_multiply_adds_per_second();
/// When the same `bytes` are read over and over, from whichever cache or memory holds that many.
double peak_bytes_per_second(size_t bytes);

}  // namespace tickgraph::bench
