#include <bit>
#include <charconv>
#include <cstring>
#include <filesystem>

#include "numpy.h"
#include "terminal.h"

namespace tickgraph::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::pair<std::string_view, tg_type> kTypes[] = {
    {"f2", TG_FLOAT16}, {"f4", TG_FLOAT32}, {"f8", TG_FLOAT64}, {"i1", TG_INT8},
    {"i2", TG_INT16},   {"i4", TG_INT32},   {"i8", TG_INT64},   {"u1", TG_UINT8},
    {"u2", TG_UINT16},  {"u4", TG_UINT32},  {"u8", TG_UINT64},  {"b1", TG_BOOL}};

struct Header {
  /// NumPy's letter for the class of the type.
  char kind = 0;
  tg_type type = TG_UNDEFINED;
  size_t item_bytes = 0;
  bool big_endian = false;
  bool fortran_order = false;
  Sizes shape;
};

/// NumPy's strings are UTF-32. Paths are the one Unicode converter that the standard has not deprecated.
template <class To, class From>
std::basic_string<To> transcode(const std::basic_string<From>& text) try {
  return std::filesystem::path(text).string<To>();
} catch (const std::filesystem::filesystem_error&) {
  fail("a string is not valid Unicode");
}

std::string to_utf8(std::string_view utf32) {
  std::u32string letters(utf32.size() / sizeof(char32_t), U'\0');
  std::memcpy(letters.data(), utf32.data(), utf32.size());
  return transcode<char>(letters);
}

std::string to_utf32(std::string_view utf8) {
  const std::u32string letters = transcode<char32_t>(std::string(utf8));
  return {reinterpret_cast<const char*>(letters.data()), letters.size() * sizeof(char32_t)};
}

[[noreturn]] void fail_header(std::string_view key) { fail("the .npy header is damaged at '", key, "'"); }

/// The header is a Python dictionary. Gives the text from the start of a key's value on.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const size_t colon = dictionary.find(':', dictionary.find(key));
  const size_t start = colon == std::string_view::npos ? colon : dictionary.find_first_not_of(' ', colon + 1);
  if (start == std::string_view::npos) fail_header(key);
  return dictionary.substr(start);
}

void parse_type(std::string_view value, tg_type expected, Header& header) {
  if (value[0] == '[') fail("this is a structured array, expected a plain one");
  const size_t end = value.find(value[0], 1);
  if (end == std::string_view::npos || end < 3) fail_header("descr");
  const std::string_view code = value.substr(2, end - 2);
  header.big_endian = value[1] == '>';
  header.kind = code[0];
  uint32_t size = 0;
  std::from_chars(code.data() + 1, code.data() + code.size(), size);
  header.item_bytes = size_t{size} * (header.kind == 'U' ? 4 : 1);

  if (header.kind == 'O')
    fail(
        "this is a pickled array of Python objects, which is never loaded; save it with a plain dtype, such "
        "as float32 or str");
  for (const auto& [name, type] : kTypes)
    if (name == code) header.type = type;
  if (header.kind == 'U' || header.kind == 'S') header.type = TG_STRING;
  if ((header.kind == 'V' || code == "f1") && !is_numpy_type(expected) && tg_type_size(expected) == size)
    header.type = expected;
  if (header.type == TG_UNDEFINED) fail("the dtype '", value.substr(1, end - 1), "' is not supported");
}

Sizes parse_shape(std::string_view value) {
  const size_t end = value.find(')');
  if (value[0] != '(' || end == std::string_view::npos) fail_header("shape");
  Sizes shape;
  // Python 2 wrote an L after each size.
  for (size_t at = 1; (at = value.find_first_not_of(" ,L", at)) < end;) {
    const auto [after, error] = std::from_chars(&value[at], &value[end], shape.emplace_back());
    if (error != std::errc() || shape.back() < 0) fail_header("shape");
    at = after - value.data();
  }
  return shape;
}

/// Takes the header off the front of `bytes`.
Header take_header(std::string_view& bytes, tg_type expected) {
  const auto take = [&](size_t count) {
    if (bytes.size() < count) fail("the .npy header is cut short");
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  };
  if (!bytes.starts_with(kNpyMagic)) fail("this is not a NumPy array");
  const int version = static_cast<uint8_t>(take(kNpyMagic.size() + 2)[kNpyMagic.size()]);
  if (version < 1 || version > 3) fail("this .npy file has version ", version, ", expected 1 to 3");
  const std::string_view length_bytes = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const std::string_view dictionary = take(length);

  Header header;
  parse_type(value_of(dictionary, "descr"), expected, header);
  header.fortran_order = value_of(dictionary, "fortran_order").starts_with("True");
  header.shape = parse_shape(value_of(dictionary, "shape"));
  return header;
}

/// The number of elements, once the data is known to hold them all.
size_t checked_count(const Header& header, size_t available) {
  if (std::ranges::count(header.shape, 0) > 0) return 0;
  // Even strings of no length count as a byte, so that a tiny file cannot ask for much memory.
  const size_t most = header.item_bytes > 0 ? available / header.item_bytes : size_t{1} << 20;
  size_t count = 1;
  bool overflow = false;
  for (const int64_t size : header.shape) overflow |= __builtin_mul_overflow(count, size, &count);
  if (overflow || count > most)
    fail("the array is cut short: its shape is ", shape_text(header.shape), ", and it has only ", available,
         " bytes");
  return count;
}

/// Copies the elements into row-major order and this machine's byte order.
void copy_elements(const Header& header, size_t count, std::span<const char> bytes, char* to) {
  const char* const from = bytes.data();
  const size_t item = header.item_bytes;
  if (count * item == 0) return;
  if (!header.fortran_order) std::memcpy(to, from, count * item);
  for (size_t index = 0; header.fortran_order && index < count; ++index) {
    size_t source = 0;
    size_t rest = index;
    for (size_t axis = header.shape.size(); axis-- > 0; rest /= header.shape[axis])
      source = source * header.shape[axis] + rest % header.shape[axis];
    std::memcpy(to + index * item, from + source * item, item);
  }
  const size_t word = header.kind == 'U' ? 4 : header.kind == 'S' ? 1 : item;
  for (size_t at = 0; header.big_endian && at < count * item; at += word)
    std::reverse(to + at, to + at + word);
}

Value decode_strings(const Header& header, size_t count, std::span<const char> data) {
  std::string ordered(count * header.item_bytes, '\0');
  copy_elements(header, count, data, ordered.data());
  std::vector<std::string> strings(count);
  for (size_t i = 0; i < count; ++i) {
    strings[i] = ordered.substr(i * header.item_bytes, header.item_bytes);
    if (header.kind == 'U') strings[i] = to_utf8(strings[i]);
    strings[i].erase(strings[i].find_last_not_of('\0') + 1);
  }
  return Value::strings(header.shape, strings);
}

std::string encode_header(const std::string& descr, const Sizes& shape) {
  constexpr size_t kAlignment = 64;
  std::string sizes;
  for (const int64_t size : shape) sizes += join(size, ", ");
  std::string dictionary = join("{'descr': '", descr, "', 'fortran_order': False, 'shape': (", sizes, "), }");
  dictionary.append(kAlignment - 1 - (kNpyMagic.size() + 4 + dictionary.size()) % kAlignment, ' ') += '\n';
  return join(kNpyMagic, '\1', '\0', static_cast<char>(dictionary.size()),
              static_cast<char>(dictionary.size() >> 8), dictionary);
}

std::string encode_strings(const Value& tensor) {
  std::vector<std::string> wide(tensor.size());
  size_t item_bytes = 4;
  for (size_t i = 0; i < wide.size(); ++i) {
    wide[i] = to_utf32(tensor.string(i));
    item_bytes = std::max(item_bytes, wide[i].size());
  }
  std::string bytes = encode_header(join("<U", item_bytes / 4), tensor.shape());
  for (const std::string& item : wide) bytes.append(item).append(item_bytes - item.size(), '\0');
  return bytes;
}

}  // namespace

Value decode_npy(std::string_view bytes, tg_type expected) {
  const Header header = take_header(bytes, expected);
  const size_t count = checked_count(header, bytes.size());
  if (header.type == TG_STRING) return decode_strings(header, count, bytes);
  Value tensor = Value::zeros(header.type, header.shape);
  char* const data = static_cast<char*>(tensor.tensor().data);
  copy_elements(header, count, bytes, data);
  if (header.type == TG_BOOL) std::transform(data, data + count, data, [](char byte) { return byte != 0; });
  return tensor;
}

std::string encode_npy(const Value& tensor) {
  const tg_tensor raw = tensor.tensor();
  if (raw.type == TG_STRING) return encode_strings(tensor);
  const size_t size = tg_type_size(raw.type);
  const std::string_view code =
      std::ranges::find(kTypes, raw.type, [](const auto& entry) { return entry.second; })->first;
  return encode_header(join(size == 1 ? '|' : '<', code), tensor.shape())
      .append(static_cast<const char*>(raw.data), tensor.size() * size);
}

}  // namespace tickgraph::cli
