// Included once for each target, as Highway's own headers are.
#if defined(TICKGRAPH_SIMD_VECTOR_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TICKGRAPH_SIMD_VECTOR_LOOP_INL_H
#undef TICKGRAPH_SIMD_VECTOR_LOOP_INL_H
#else
#define TICKGRAPH_SIMD_VECTOR_LOOP_INL_H
#endif

#include <hwy/highway.h>

#include <tickgraph/backends/cpu/kernels/vector_loop.h>

HWY_BEFORE_NAMESPACE();
namespace tickgraph::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Rows shorter than a vector are computed one element at a time, so bytes do not fill the widest ones.
template <class T>
using LoopTag = hn::CappedTag<T, 32>;

/// One input, `kVectors` at a time. One that is broadcast reads copies of its element, so no trip must ask.
template <class Tag, int kVectors>
class LoopInput {
  using T = hn::TFromD<Tag>;
  static constexpr int64_t kWidth = HWY_MAX_LANES_D(Tag);

 public:
  /// Room that outlives the input, and starts with nothing in it.
  struct Copies {
    Copies() {}
    T elements[kVectors * kWidth];
  };

  HWY_INLINE LoopInput(const LoopOperands& operands, size_t index, int64_t first, Copies&& copies)
      : next_(reinterpret_cast<const T*>(operands.in[index])) {
    if ((operands.broadcast >> index & 1U) == 0) {
      next_ += first;
      return;
    }
    HWY_UNROLL(4)
    for (int i = 0; i < kVectors; ++i)
      hn::StoreU(hn::Set(Tag(), *next_), Tag(), copies.elements + i * kWidth);
    next_ = copies.elements;
    step_ = 0;
  }

  HWY_INLINE hn::Vec<Tag> at(int vector) const { return hn::LoadU(Tag(), next_ + vector * kWidth); }
  HWY_INLINE void skip(int vectors) { next_ += vectors * step_; }

 private:
  const T* next_;
  int64_t step_ = kWidth;
};

/// A VectorLoop of `Op::of`, which takes a vector of each type `In`, with as many lanes as `Op::Tag`. If it
/// is right only for some values, `Op::covers` says whether it is for these.
template <class Op, class... In>
class LoopOf {
  static constexpr int64_t kWidth = HWY_MAX_LANES_D(Op::Tag);

  /// The functions that cover all values are so cheap that counting the trips would show.
  static constexpr int kTogether = Op::kIsPartial ? 1 : 4;
  template <class T>
  using Input = LoopInput<hn::Rebind<T, typename Op::Tag>, kTogether>;

  template <int kVectors, class... Inputs>
  static HWY_INLINE int64_t run_by(std::byte* out, int64_t column, int64_t end, Inputs&... inputs) {
    for (; column <= end - kVectors * kWidth; column += kVectors * kWidth, (inputs.skip(kVectors), ...)) {
      if constexpr (Op::kIsPartial) {
        if (!Op::covers(inputs.at(0)...)) [[unlikely]]
          break;
      }
      HWY_UNROLL(4)
      for (int i = 0; i < kVectors; ++i) {
        const auto result = Op::of(inputs.at(i)...);
        const hn::DFromV<decltype(result)> tag;
        hn::StoreU(result, tag, reinterpret_cast<hn::TFromD<decltype(tag)>*>(out) + column + i * kWidth);
      }
    }
    return column;
  }

  static HWY_INLINE int64_t run_on(std::byte* out, int64_t column, int64_t end, Input<In>... inputs) {
    if constexpr (kTogether > 1) column = run_by<kTogether>(out, column, end, inputs...);
    return run_by<1>(out, column, end, inputs...);
  }

  template <size_t... kInput>
  static HWY_INLINE int64_t run_with(const LoopOperands& operands, int64_t first, int64_t end,
                                     std::index_sequence<kInput...> /*inputs*/) {
    return run_on(operands.out, first, end,
                  Input<In>(operands, kInput, first, typename Input<In>::Copies())...);
  }

  static int64_t run(const LoopOperands& operands, int64_t first, int64_t end) {
    return run_with(operands, first, end, std::index_sequence_for<In...>());
  }

 public:
  static constexpr VectorLoop kLoop{run, kWidth};
};

template <class Op, class... In>
constexpr const VectorLoop* loop_of() {
  return &LoopOf<Op, In...>::kLoop;
}

/// The loop of `Function<function, T>`, or null unless it is one of those listed. Each takes `kArity`
/// operands.
template <template <ScalarOp, class> class Function, class T, int kArity, ScalarOp... kFunctions>
const VectorLoop* find_loop(ScalarOp function) {
  const VectorLoop* found = nullptr;
  if constexpr (kArity == 1) {
    ((found = function == kFunctions ? loop_of<Function<kFunctions, T>, T>() : found), ...);
  } else {
    ((found = function == kFunctions ? loop_of<Function<kFunctions, T>, T, T>() : found), ...);
  }
  return found;
}

}  // namespace tickgraph::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
