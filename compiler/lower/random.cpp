#include <cmath>
#include <numbers>

#include <tickgraph/compiler/kernel_builder.h>
#include <tickgraph/compiler/lower/lowering.h>
#include <tickgraph/graph/ops/math/random.h>

namespace tickgraph {
namespace {

/// op::CounterSeries as a kernel's expressions.
class SeriesKernel : public KernelBuilder {
 public:
  SeriesKernel(Emitter& emit, const Dims& shape, const RandomStream& stream)
      : KernelBuilder(emit, shape), shape_(shape) {
    base_ = mix(apply(ScalarOp::Add, load({emit.scalar_table(), stream.key_element}), load({stream.draws})));
  }

  /// Draw number `first` of the `count` that each element takes, as a fraction with that many bits.
  ExprId uniform(int64_t first, int64_t count, int bits, DataType type) {
    Affine number{first, row_major_strides(shape_)};
    for (Dim& stride : number.strides) stride *= count;
    const ExprId step = apply(ScalarOp::Mul, index(std::move(number)), word(op::CounterSeries::kStride));
    const ExprId top = shift_right(mix(apply(ScalarOp::Add, base_, step)), 64 - bits);
    return apply(ScalarOp::Mul, cast(top, type), constant(type, std::ldexp(1.0, -bits)));
  }

 private:
  ExprId word(uint64_t bits) { return size(static_cast<int64_t>(bits)); }

  /// The kernel's own shift keeps the sign.
  ExprId shift_right(ExprId x, int bits) {
    return apply(ScalarOp::And, apply(ScalarOp::ShiftRight, x, word(bits)), word(UINT64_MAX >> bits));
  }

  ExprId mix(ExprId x) {
    for (const auto [shift, factor] : op::CounterSeries::kRounds) {
      x = apply(ScalarOp::Xor, x, shift_right(x, shift));
      if (factor != 1) x = apply(ScalarOp::Mul, x, word(factor));
    }
    return x;
  }

  const Dims& shape_;
  ExprId base_ = kNone;
};

/// By the Box-Muller transform.
ExprId draw_normal(SeriesKernel& kernel, DataType type) {
  using enum ScalarOp;
  const int bits = op::CounterSeries::fraction_bits(type);
  const ExprId above_zero = kernel.apply(Sub, kernel.constant(type, 1), kernel.uniform(0, 2, bits, type));
  const ExprId radius =
      kernel.apply(Sqrt, kernel.apply(Mul, kernel.constant(type, -2), kernel.apply(Log, above_zero)));
  const ExprId angle =
      kernel.apply(Mul, kernel.constant(type, 2 * std::numbers::pi), kernel.uniform(1, 2, bits, type));
  return kernel.apply(Mul, radius, kernel.apply(Cos, angle));
}

Views lower_random(const LoweringContext& node) {
  const auto& random = node.attributes<op::Random>();
  if (!random.uses_counter() || !node.is_arithmetic()) return {};
  Emitter& emit = node.emit;
  const RandomStream stream = emit.add_random_stream();
  const DataType type = arithmetic_type(node.type());
  const View result = emit.temporary(node.type(), node.shape());
  SeriesKernel kernel(emit, result.shape, stream);
  kernel.store(result, random.distribution == op::Distribution::Normal
                           ? draw_normal(kernel, type)
                           : kernel.uniform(0, 1, op::CounterSeries::fraction_bits(node.type()), type));
  kernel.emit();

  const View draws{stream.draws};
  KernelBuilder counter(emit, {});
  counter.store(draws, counter.apply(ScalarOp::Add, counter.load(draws), counter.size(1)));
  counter.emit();
  return {result};
}

}  // namespace

LoweringRules random_rules() {
  static constexpr auto kRules =
      std::to_array<LoweringRules::value_type>({{op::Random::kTraits.name, lower_random}});
  return kRules;
}

}  // namespace tickgraph
