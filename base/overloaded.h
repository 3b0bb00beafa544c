#pragma once

namespace tickgraph {

/// Joins lambdas into one visitor for `std::visit`, which then refuses to compile if a case is missing.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace tickgraph
