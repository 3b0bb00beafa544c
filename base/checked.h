#pragma once

#include <concepts>
#include <type_traits>

#include <tickgraph/base/error.h>

namespace tickgraph {

template <std::integral T>
T checked_add(T a, std::type_identity_t<T> b) {
  T sum{};
  if (__builtin_add_overflow(a, b, &sum)) fail(ErrorCode::Unsupported, "size overflow in ", a, " + ", b);
  return sum;
}

template <std::integral T>
T checked_mul(T a, std::type_identity_t<T> b) {
  T product{};
  if (__builtin_mul_overflow(a, b, &product)) fail(ErrorCode::Unsupported, "size overflow in ", a, " * ", b);
  return product;
}

/// The smallest multiple of `step` that is at least `value`, for non-negative values.
template <std::integral T>
T round_up(T value, std::type_identity_t<T> step) {
  return checked_add<T>(value, step - 1) / step * step;
}

}  // namespace tickgraph
