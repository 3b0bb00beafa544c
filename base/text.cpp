#include <array>
#include <charconv>

#include <tickgraph/base/text.h>

namespace tickgraph {

std::string real_text(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

}  // namespace tickgraph
