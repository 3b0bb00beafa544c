#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include <tickgraph/base/error.h>
#include <tickgraph/memory/small_float.h>

namespace tickgraph {
namespace {

constexpr int kDoubleMantissaBits = 52;
constexpr int kDoubleBias = 1023;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + kDoubleBias) << kDoubleMantissaBits);
}

}  // namespace

SmallFloat::SmallFloat(DataType type) : SmallFloat(of(type)) {}

SmallFloat::SmallFloat(int exponent_bits, int mantissa_bits, int bias, Specials specials)
    : mantissa_bits_(mantissa_bits),
      bias_(bias),
      specials_(specials),
      sign_bit_(1U << (exponent_bits + mantissa_bits)),
      largest_(sign_bit_ - 1) {
  if (specials == Specials::Ieee) largest_ -= 1U << mantissa_bits;
  if (specials == Specials::NanAtTop || specials == Specials::PowerOfTwo) --largest_;
}

SmallFloat SmallFloat::of(DataType type) {
  switch (type) {
    case DataType::Float16: return {5, 10, 15, Specials::Ieee};
    case DataType::BFloat16: return {8, 7, 127, Specials::Ieee};
    case DataType::Float8E4M3FN: return {4, 3, 7, Specials::NanAtTop};
    case DataType::Float8E4M3FNUZ: return {4, 3, 8, Specials::NanAtMinusZero};
    case DataType::Float8E5M2: return {5, 2, 15, Specials::Ieee};
    case DataType::Float8E5M2FNUZ: return {5, 2, 16, Specials::NanAtMinusZero};
    case DataType::Float4E2M1: return {2, 1, 1, Specials::None};
    case DataType::Float8E8M0: return {8, 0, 127, Specials::PowerOfTwo};
    default: fail(ErrorCode::RunFailed, "expected numbers, got ", type);
  }
}

double SmallFloat::decode(uint32_t code) const {
  const uint32_t magnitude = code & (sign_bit_ - 1);
  const double sign = (code & sign_bit_) != 0 ? -1 : 1;
  if (magnitude > largest_) {
    const bool infinite = specials_ == Specials::Ieee && magnitude == largest_ + 1;
    return infinite ? sign * std::numeric_limits<double>::infinity() : kNan;
  }
  if (specials_ == Specials::NanAtMinusZero && code == sign_bit_) return kNan;
  const auto exponent = static_cast<int>(magnitude >> mantissa_bits_);
  if (specials_ == Specials::PowerOfTwo) return power_of_two(exponent - bias_);
  const uint32_t leading_one = 1U << mantissa_bits_;
  const uint32_t significand = (magnitude & (leading_one - 1)) | (exponent == 0 ? 0 : leading_one);
  return sign * significand * power_of_two(std::max(exponent, 1) - bias_ - mantissa_bits_);
}

uint32_t SmallFloat::encode(double value, bool saturate) const {
  if (std::isnan(value)) return nan_code();
  if (specials_ == Specials::PowerOfTwo) return encode_power_of_two(value, saturate);
  const uint32_t sign = std::signbit(value) ? sign_bit_ : 0;
  const uint64_t magnitude = round_magnitude(value);
  if (magnitude == 0 && specials_ == Specials::NanAtMinusZero) return 0;
  if (magnitude <= largest_) return sign | static_cast<uint32_t>(magnitude);
  if (specials_ == Specials::None || (saturate && sign_bit_ == 0x80)) return sign | largest_;
  return specials_ == Specials::NanAtMinusZero ? nan_code() : sign | (largest_ + 1);
}

uint32_t SmallFloat::nan_code() const {
  switch (specials_) {
    case Specials::Ieee: return largest_ + 1 + (1U << (mantissa_bits_ - 1));
    case Specials::NanAtMinusZero:
    case Specials::None: return sign_bit_;
    default: return largest_ + 1;
  }
}

// The code without its sign, as if the exponent had no upper limit.
uint64_t SmallFloat::round_magnitude(double value) const {
  constexpr uint64_t kLeadingOne = uint64_t{1} << kDoubleMantissaBits;
  const auto bits = std::bit_cast<uint64_t>(std::fabs(value));
  const int exponent = static_cast<int>(bits >> kDoubleMantissaBits) - kDoubleBias;
  const int stored_exponent = std::max(exponent, 1 - bias_);
  const int dropped = kDoubleMantissaBits - mantissa_bits_ + stored_exponent - exponent;
  if (dropped > kDoubleMantissaBits + 1) return 0;
  const uint64_t significand = (bits & (kLeadingOne - 1)) | kLeadingOne;
  const uint64_t odd = (significand >> dropped) & 1;
  const uint64_t rounded = (significand + (uint64_t{1} << (dropped - 1)) - 1 + odd) >> dropped;
  // The significand's leading one adds the last 1 to the exponent, and a subnormal has none.
  return (static_cast<uint64_t>(stored_exponent + bias_ - 1) << mantissa_bits_) + rounded;
}

uint32_t SmallFloat::encode_power_of_two(double value, bool saturate) const {
  const double magnitude = std::fabs(value);
  if (magnitude > decode(largest_)) return saturate ? largest_ : nan_code();
  if (magnitude <= decode(0)) return 0;
  const int exponent = std::ilogb(magnitude);
  return exponent + bias_ + (magnitude > power_of_two(exponent) ? 1 : 0);
}

}  // namespace tickgraph
