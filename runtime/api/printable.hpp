#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tickgraph::inline v1::detail {

/// The length of the UTF-8 character that `text` starts with, or 0 if it is malformed or would steer a
/// terminal: a control code, a line separator or a change of writing direction.
inline size_t printable_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3F);
  }
  const uint32_t least = length == 4 ? 0x10000 : length == 3 ? 0x800 : 0xA0;
  const bool invalid = code < least || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF);
  const bool steers = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return invalid || steers ? 0 : length;
}

/// `text` as one line of valid UTF-8 that is safe to print. Other bytes are spelled `\x1b`.
inline std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length > 0) {
      result += text.substr(0, length);
    } else {
      const auto byte = static_cast<uint8_t>(text[0]);
      const char* const digits = "0123456789abcdef";
      result += {'\\', 'x', digits[byte >> 4], digits[byte & 15]};
    }
    text.remove_prefix(length > 0 ? length : 1);
  }
  return result;
}

}  // namespace tickgraph::inline v1::detail
