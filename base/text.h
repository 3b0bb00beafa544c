#pragma once

#include <concepts>
#include <ranges>
#include <string>
#include <string_view>

namespace tickgraph {

/// The shortest decimal text that reads back as `value`.
std::string real_text(double value);

/// Appends strings, numbers, anything with a `to_string` overload, and ranges of those as `[1, 2]`.
template <class T>
void append_text(std::string& out, const T& part) {
  if constexpr (std::convertible_to<const T&, std::string_view>) {
    out += std::string_view(part);
  } else if constexpr (std::same_as<T, char>) {
    out += part;
  } else if constexpr (std::integral<T>) {
    out += std::to_string(part);
  } else if constexpr (std::floating_point<T>) {
    out += real_text(part);
  } else if constexpr (std::ranges::range<T>) {
    const char* separator = "";
    out += '[';
    for (const auto& element : part) {
      out += separator;
      append_text(out, element);
      separator = ", ";
    }
    out += ']';
  } else {
    out += to_string(part);
  }
}

/// The parts joined with nothing between them. It compiles far faster than std::format.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string out;
  (append_text(out, parts), ...);
  return out;
}

}  // namespace tickgraph
