#include <array>
#include <charconv>
#include <cmath>

#include <tickgraph/base/error.h>
#include <tickgraph/memory/convert.h>
#include <tickgraph/memory/small_float.h>

namespace tickgraph {
namespace {

/// Conversions pass through a block of doubles or integers that stays in the cache.
constexpr int64_t kBlock = 256;

template <class Stored, class Wide>
void widen(const Tensor& tensor, int64_t first, std::span<Wide> values) {
  std::copy_n(tensor.data<Stored>() + first, values.size(), values.begin());
}

template <class Stored, class Wide>
void narrow(const Tensor& tensor, int64_t first, std::span<const Wide> values) {
  Stored* out = tensor.data<Stored>() + first;
  for (const Wide value : values) *out++ = static_cast<Stored>(value);
}

/// Calls `body(start, block)` for each block of `count` elements.
template <class Wide, class Body>
void in_blocks(size_t count, const Body& body) {
  std::array<Wide, kBlock> block;
  for (size_t start = 0; start < count; start += kBlock) {
    body(static_cast<int64_t>(start), std::span(block.data(), std::min<size_t>(kBlock, count - start)));
  }
}

/// Truncates to the range of an integer type.
class Saturation {
 public:
  explicit Saturation(DataType type) {
    const int value_bits = type_info(type).bits - (is_signed(type) ? 1 : 0);
    highest_ = UINT64_MAX >> (64 - value_bits);
    lowest_ = is_signed(type) ? static_cast<int64_t>(~highest_) : 0;
  }

  int64_t operator()(double value) const {
    if (std::isnan(value)) return 0;
    if (value >= static_cast<double>(highest_)) return static_cast<int64_t>(highest_);
    if (value <= static_cast<double>(lowest_)) return lowest_;
    return value < 0 ? static_cast<int64_t>(value) : static_cast<int64_t>(static_cast<uint64_t>(value));
  }

 private:
  uint64_t highest_;
  int64_t lowest_;
};

void read_small_floats(const Tensor& tensor, int64_t first, std::span<double> values) {
  const SmallFloat format(tensor.type());
  const uint32_t mask = (1U << type_info(tensor.type()).bits) - 1;
  const bool wide = element_size(tensor.type()) == 2;
  for (double& value : values) {
    value = format.decode(wide ? tensor.data<uint16_t>()[first] : tensor.data<uint8_t>()[first] & mask);
    ++first;
  }
}

void write_small_floats(const Tensor& tensor, int64_t first, std::span<const double> values, bool saturate) {
  const SmallFloat format(tensor.type());
  const bool wide = element_size(tensor.type()) == 2;
  for (const double value : values) {
    const uint32_t code = format.encode(value, saturate);
    if (wide) {
      tensor.data<uint16_t>()[first++] = static_cast<uint16_t>(code);
    } else {
      tensor.data<uint8_t>()[first++] = static_cast<uint8_t>(code);
    }
  }
}

void read_small_integers(const Tensor& tensor, int64_t first, std::span<int64_t> values) {
  const int64_t range = int64_t{1} << type_info(tensor.type()).bits;
  const int64_t sign_bit = is_signed(tensor.type()) ? range / 2 : 0;
  const uint8_t* in = tensor.data<uint8_t>() + first;
  for (int64_t& value : values) value = ((*in++ & (range - 1)) ^ sign_bit) - sign_bit;
}

void store_reals(const Tensor& tensor, int64_t first, std::span<const double> values, bool saturate) {
  switch (tensor.type()) {
    case DataType::Float32: return narrow<float>(tensor, first, values);
    case DataType::Float64: return narrow<double>(tensor, first, values);
    case DataType::Bool: return narrow<bool>(tensor, first, values);
    default: break;
  }
  if (!is_integer(tensor.type())) return write_small_floats(tensor, first, values, saturate);
  const Saturation truncate(tensor.type());
  in_blocks<int64_t>(values.size(), [&](int64_t start, std::span<int64_t> block) {
    std::ranges::transform(values.subspan(start, block.size()), block.begin(), truncate);
    write_integers(tensor, first + start, block);
  });
}

std::string element_text(const Tensor& tensor, int64_t index) {
  if (!is_float(tensor.type())) {
    const int64_t value = read_integer(tensor, index);
    return is_signed(tensor.type()) ? text(value) : text(static_cast<uint64_t>(value));
  }
  const double value = read_real(tensor, index);
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
  if (tensor.type() == DataType::Float64) return real_text(value);
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), static_cast<float>(value)).ptr};
}

template <class Number>
bool parse_whole(std::string_view digits, Number& value) {
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  return error == std::errc() && end == digits.end();
}

void parse_element(const std::string& source, const Tensor& to, int64_t index, bool saturate) {
  const std::string_view digits = std::string_view(source).substr(source.starts_with('+') ? 1 : 0);
  if (is_integer(to.type())) {
    if (int64_t value = 0; parse_whole(digits, value)) return write_integer(to, index, value);
    if (uint64_t value = 0; parse_whole(digits, value)) {
      return write_integer(to, index, static_cast<int64_t>(value));
    }
  }
  double value = 0;
  if (!parse_whole(digits, value)) fail(ErrorCode::RunFailed, "expected a number, got '", source, "'");
  store_reals(to, index, {&value, 1}, saturate);
}

void expect_count(const Tensor& tensor, size_t count) {
  if (count != static_cast<size_t>(tensor.elements())) {
    fail(ErrorCode::Internal, tensor, " cannot take ", count, " elements");
  }
}

}  // namespace

void read_reals(const Tensor& tensor, int64_t first, std::span<double> values) {
  switch (tensor.type()) {
    case DataType::Float32: return widen<float>(tensor, first, values);
    case DataType::Float64: return widen<double>(tensor, first, values);
    case DataType::UInt64: return widen<uint64_t>(tensor, first, values);
    default: break;
  }
  if (is_float(tensor.type())) return read_small_floats(tensor, first, values);
  in_blocks<int64_t>(values.size(), [&](int64_t start, std::span<int64_t> block) {
    read_integers(tensor, first + start, block);
    std::ranges::copy(block, values.begin() + start);
  });
}

void read_integers(const Tensor& tensor, int64_t first, std::span<int64_t> values) {
  switch (tensor.type()) {
    case DataType::Int64:
    case DataType::UInt64: return widen<int64_t>(tensor, first, values);
    case DataType::Int32: return widen<int32_t>(tensor, first, values);
    case DataType::UInt32: return widen<uint32_t>(tensor, first, values);
    case DataType::Int16: return widen<int16_t>(tensor, first, values);
    case DataType::UInt16: return widen<uint16_t>(tensor, first, values);
    case DataType::Int8: return widen<int8_t>(tensor, first, values);
    case DataType::UInt8:
    case DataType::Bool: return widen<uint8_t>(tensor, first, values);
    default: break;
  }
  if (is_integer(tensor.type())) return read_small_integers(tensor, first, values);
  if (!is_float(tensor.type())) fail(ErrorCode::RunFailed, "expected numbers, got ", tensor);
  const Saturation truncate(DataType::Int64);
  in_blocks<double>(values.size(), [&](int64_t start, std::span<double> block) {
    read_reals(tensor, first + start, block);
    std::ranges::transform(block, values.begin() + start, truncate);
  });
}

void write_reals(const Tensor& tensor, int64_t first, std::span<const double> values) {
  store_reals(tensor, first, values, true);
}

void write_integers(const Tensor& tensor, int64_t first, std::span<const int64_t> values) {
  if (tensor.type() == DataType::Bool) return narrow<bool>(tensor, first, values);
  if (tensor.type() == DataType::Float32) return narrow<float>(tensor, first, values);
  if (!is_integer(tensor.type())) {
    return in_blocks<double>(values.size(), [&](int64_t start, std::span<double> block) {
      std::ranges::copy(values.subspan(start, block.size()), block.begin());
      write_reals(tensor, first + start, block);
    });
  }
  const int bits = type_info(tensor.type()).bits;
  if (bits == 64) return narrow<int64_t>(tensor, first, values);
  if (bits == 32) return narrow<int32_t>(tensor, first, values);
  if (bits == 16) return narrow<int16_t>(tensor, first, values);
  uint8_t* out = tensor.data<uint8_t>() + first;
  for (const int64_t value : values) *out++ = static_cast<uint8_t>(value & ((1 << bits) - 1));
}

double read_real(const Tensor& tensor, int64_t index) {
  double value = 0;
  read_reals(tensor, index, {&value, 1});
  return value;
}

int64_t read_integer(const Tensor& tensor, int64_t index) {
  int64_t value = 0;
  read_integers(tensor, index, {&value, 1});
  return value;
}

void write_real(const Tensor& tensor, int64_t index, double value) {
  write_reals(tensor, index, {&value, 1});
}

void write_integer(const Tensor& tensor, int64_t index, int64_t value) {
  write_integers(tensor, index, {&value, 1});
}

std::vector<double> to_reals(const Tensor& tensor) {
  std::vector<double> values(tensor.elements());
  if (!values.empty()) read_reals(tensor, 0, values);
  return values;
}

std::vector<int64_t> to_integers(const Tensor& tensor) {
  std::vector<int64_t> values(tensor.elements());
  if (!values.empty()) read_integers(tensor, 0, values);
  return values;
}

void write_reals(const Tensor& tensor, std::span<const double> values) {
  expect_count(tensor, values.size());
  write_reals(tensor, 0, values);
}

void write_integers(const Tensor& tensor, std::span<const int64_t> values) {
  expect_count(tensor, values.size());
  write_integers(tensor, 0, values);
}

void convert_into(const Tensor& from, const Tensor& to, bool saturate) {
  const int64_t count = from.elements();
  expect_count(to, count);
  if (from.type() == to.type()) return copy_elements(from, 0, to, 0, count);
  const bool to_small_float = is_float(to.type()) && element_size(to.type()) < sizeof(float);
  if (from.type() == DataType::String) {
    for (int64_t i = 0; i < count; ++i) parse_element(from.data<std::string>()[i], to, i, saturate);
  } else if (to.type() == DataType::String) {
    for (int64_t i = 0; i < count; ++i) to.data<std::string>()[i] = element_text(from, i);
  } else if (is_float(from.type()) || to_small_float ||
             (from.type() == DataType::UInt64 && is_float(to.type()))) {
    in_blocks<double>(count, [&](int64_t start, std::span<double> block) {
      read_reals(from, start, block);
      store_reals(to, start, block, saturate);
    });
  } else {
    in_blocks<int64_t>(count, [&](int64_t start, std::span<int64_t> block) {
      read_integers(from, start, block);
      write_integers(to, start, block);
    });
  }
}

Tensor converted(const Tensor& from, DataType type) {
  if (from.type() == type) return from;
  Tensor result = Tensor::allocate(type, from.shape());
  convert_into(from, result);
  return result;
}

}  // namespace tickgraph
