#pragma once

#include <cstdint>

#include <tickgraph/memory/data_type.h>

namespace tickgraph {

/// The encoding of a float type narrower than Float32.
class SmallFloat {
 public:
  explicit SmallFloat(DataType type);

  double decode(uint32_t code) const;
  /// Rounds to nearest even. Too large a value becomes the largest finite one if the type has eight bits and
  /// `saturate` is set, or if it has neither an infinity nor a NaN to give instead.
  uint32_t encode(double value, bool saturate) const;

 private:
  enum class Specials {
    /// The highest exponent holds the infinities and NaNs.
    Ieee,
    /// The highest magnitude is NaN.
    NanAtTop,
    /// The code of negative zero is NaN.
    NanAtMinusZero,
    None,
    /// No sign, mantissa or zero, and the highest code is NaN.
    PowerOfTwo,
  };

  SmallFloat(int exponent_bits, int mantissa_bits, int bias, Specials specials);
  static SmallFloat of(DataType type);
  uint32_t nan_code() const;
  uint64_t round_magnitude(double value) const;
  uint32_t encode_power_of_two(double value, bool saturate) const;

  int mantissa_bits_;
  int bias_;
  Specials specials_;
  uint32_t sign_bit_;
  /// The code of the largest finite value.
  uint32_t largest_;
};

}  // namespace tickgraph
