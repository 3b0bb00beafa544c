#include <bit>

#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/movement/layout.h>

namespace tickgraph::onnx_import {
namespace {

/// Numbers of `count` digits, lowest first. Both ways work on Int64, along the last axis.
class Digits {
 public:
  Digits(int64_t radix, int64_t count) : radix_(radix), powers_{1} {
    while (std::ssize(powers_) < count) powers_.push_back(powers_.back() * radix);
  }

  int64_t count() const { return std::ssize(powers_); }
  /// The bits that the largest number takes.
  int64_t width() const { return std::bit_width(static_cast<uint64_t>(powers_.back()) * radix_ - 1); }
  Term numbers_for(Term digits) const {
    return (digits + static_cast<double>(count() - 1)) / static_cast<double>(count());
  }

  /// The last number is filled up with zeros.
  Term join(Term digits) const {
    const Term numbers = numbers_for(dim(digits, -1));
    const Term missing = numbers * static_cast<double>(count()) - dim(digits, -1);
    const Term whole =
        emit(op::Pad{}, {digits, Ints{0, missing}.beside(digits), {}, Ints{-1}.beside(digits)});
    const Term rows = reshape(whole, {shape(digits, 0, -1), numbers, count()});
    return reduce(op::ReduceKind::Sum, rows * Ints(powers_).beside(digits), {-1}, false);
  }

  Term split(Term numbers) const {
    const Term shifted = unsqueeze(numbers, {-1}) / Ints(powers_).beside(numbers);
    const Term digits = elementwise(ScalarOp::Mod, shifted, static_cast<double>(radix_));
    return reshape(digits, {shape(numbers, 0, -1), extent(digits, -2)});
  }

 private:
  int64_t radix_;
  std::vector<int64_t> powers_;
};

Digits code_groups(const Call& call) {
  if (call.has("bits") == call.has("radix") || call.has("bits") == call.has("group_size"))
    fail(ErrorCode::InvalidModel, "it needs either the attribute 'bits' or both 'radix' and 'group_size'");
  if (call.has("bits") && call.count("bits") > 8) fail(ErrorCode::InvalidModel, "a code has at most 8 bits");
  const int64_t radix = call.has("bits") ? int64_t{1} << call.count("bits") : call.count("radix");
  const int64_t size = call.has("bits") ? 1 : call.count("group_size");
  if (radix < 2 || radix > 256)
    fail(ErrorCode::InvalidModel, "attribute 'radix' is ", radix, ", expected 2 to 256");
  for (int64_t room = INT64_MAX, i = 0; i < size; ++i, room /= radix) {
    if (room < radix) fail(ErrorCode::InvalidModel, size, " codes of radix ", radix, " do not fit 63 bits");
  }
  return {radix, size};
}

Digits word_bits(DataType type) {
  if (type != DataType::UInt8 && type != DataType::UInt32)
    fail(ErrorCode::InvalidModel, "expected words of uint8 or uint32, got ", type);
  return {2, type_info(type).bits};
}

/// Applies `function` to the first input as Int64, with the axis that is packed last.
Term along_packed_axis(const Call& call, DataType result, const std::function<Term(Term)>& function) {
  const int64_t axis = call.integer("axis", -1);
  const Term x = cast(call.input(0), DataType::Int64);
  if (axis == -1) return cast(function(x), result);
  const Term y = function(move_first_axis(move_axis_first(x, axis), -1));
  return cast(move_first_axis(move_axis_first(y, -1), axis), result);
}

Term pack_codes(const Call& call) {
  const Digits groups = code_groups(call);
  const DataType type = call.data_type("output_type", DataType::UInt8);
  return along_packed_axis(call, type, [&](Term codes) {
    return word_bits(type).join(Digits(2, groups.width()).split(groups.join(codes)));
  });
}

Term unpack_codes(const Call& call) {
  const Digits groups = code_groups(call);
  const Digits word = word_bits(call.known_type(call.input(0)));
  const Term count = reshape(call.input(1), {1});
  const Term bits = groups.numbers_for(count) * static_cast<double>(groups.width());
  return along_packed_axis(call, DataType::UInt8, [&](Term words) {
    const Term fits = less_equal(0, count) & equal(dim(words, -1), word.numbers_for(bits));
    const Term stream = word.split(checked(words, fits, "the number of words does not fit the count"));
    return slice(groups.split(Digits(2, groups.width()).join(slice(stream, -1, {0}, bits))), -1, {0}, count);
  });
}

constexpr ImportRule kPackingLowerings[] = {
    {"Pack", pack_codes},
    {"Unpack", unpack_codes},
};

}  // namespace

ImportRules packing_lowerings() { return kPackingLowerings; }

}  // namespace tickgraph::onnx_import
