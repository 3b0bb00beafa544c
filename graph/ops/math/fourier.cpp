#include <bit>
#include <complex>
#include <numbers>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/lanes.h>
#include <tickgraph/graph/ops/math/fourier.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

/// The forward transform of one length, in n log n steps. A length that is no power of two becomes a
/// convolution with a chirp (Bluestein's method).
class Transform {
 public:
  explicit Transform(size_t length)
      : size_(std::has_single_bit(length) ? length : std::bit_ceil(2 * length)) {
    for (size_t i = 0; i < size_ / 2; ++i) twiddles_.push_back(turn(i, size_));
    if (size_ == length) return;
    filter_.resize(size_);
    for (size_t i = 0; i < length; ++i) {
      chirp_.push_back(turn(i * i % (2 * length), 2 * length));
      filter_[i] = filter_[(size_ - i) % size_] = std::conj(chirp_[i]) / static_cast<double>(size_);
    }
    radix2(filter_);
  }

  void operator()(Signal& signal) const {
    for (size_t i = 0; i < chirp_.size(); ++i) signal[i] *= chirp_[i];
    signal.resize(size_);
    radix2(signal);
    if (chirp_.empty()) return;
    for (size_t i = 0; i < size_; ++i) signal[i] = std::conj(signal[i] * filter_[i]);
    radix2(signal);
    signal.resize(chirp_.size());
    for (size_t i = 0; i < chirp_.size(); ++i) signal[i] = std::conj(signal[i]) * chirp_[i];
  }

 private:
  static Complex turn(size_t part, size_t whole) {
    return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole));
  }

  void radix2(Signal& signal) const {
    for (size_t i = 1, mirrored = 0; i < size_; ++i) {
      mirrored ^= size_ - (size_ >> (std::countr_zero(i) + 1));
      if (i < mirrored) std::swap(signal[i], signal[mirrored]);
    }
    for (size_t half = 1; half < size_; half *= 2) {
      poll_stop(static_cast<int64_t>(4 * size_));
      const size_t stride = size_ / (2 * half);
      for (size_t start = 0; start < size_; start += 2 * half) {
        for (size_t i = 0; i < half; ++i) {
          const Complex turned = signal[start + half + i] * twiddles_[i * stride];
          signal[start + half + i] = signal[start + i] - turned;
          signal[start + i] += turned;
        }
      }
    }
  }

  size_t size_;
  Signal twiddles_;
  Signal chirp_;
  Signal filter_;
};

Dim single(const Operand& operand) {
  const Dims values = operand.dims();
  if (values.size() != 1) fail(ErrorCode::RunFailed, "expected one integer, got ", operand);
  return values[0];
}

size_t signal_axis(Operands inputs) {
  const Dims& shape = inputs[0].shape;
  const size_t axis = resolve_axis(has(inputs, 2) ? single(inputs[2]).pin() : -2, shape.size());
  if (!is_float(inputs[0].type) || axis + 1 == shape.size() || shape.back() < 1 || shape.back() > 2) {
    fail(ErrorCode::RunFailed, "expected floats with a last axis of 1 or 2 after axis ", axis, ", got ",
         inputs[0]);
  }
  return axis;
}

Dim signal_length(const Dft& op, Operands inputs) {
  const Dim given = inputs[0].shape[signal_axis(inputs)];
  const Dim length = has(inputs, 1) ? single(inputs[1]) : op.inverse && op.onesided ? (given - 1) * 2 : given;
  if (length < 1) fail(ErrorCode::RunFailed, "the length is ", length, ", expected at least 1");
  return length;
}

Shape without_last(const Shape& shape) { return std::span(shape.begin(), shape.end() - 1); }

}  // namespace

void Dft::fields(FieldVisitor& visit) {
  visit("inverse", inverse);
  visit("onesided", onesided);
}

TensorTypes Dft::infer(Operands inputs, size_t /*outputs*/) const {
  Dims shape = inputs[0].shape;
  const Dim length = signal_length(*this, inputs);
  shape[signal_axis(inputs)] = onesided && !inverse ? length / 2 + 1 : length;
  shape.back() = onesided && inverse ? 1 : 2;
  return {{inputs[0].type, shape}};
}

void Dft::evaluate(Evaluation& call) const {
  if (call.output().elements() == 0) return;
  const std::vector<Operand> operands = call.operands();
  const int64_t length = signal_length(*this, operands).hint();
  const Lanes from(without_last(call.input(0).shape()), signal_axis(operands));
  const Lanes to(without_last(call.output().shape()), signal_axis(operands));
  const int64_t parts_in = call.input(0).shape().back();
  const int64_t parts_out = call.output().shape().back();
  const std::vector<double> x = to_reals(call.input(0));
  std::vector<double> y(call.output().elements());
  const Transform transform(length);
  Signal signal;
  for (int64_t lane = 0; lane < from.count(); ++lane) {
    signal.assign(length, 0);
    for (int64_t i = 0; i < std::min(from.length(), inverse && onesided ? length / 2 + 1 : length); ++i) {
      const double* parts = &x[from.at(lane, i) * parts_in];
      signal[i] = {parts[0], parts_in == 2 ? parts[1] : 0};
      if (inverse && onesided && i > 0) signal[length - i] = std::conj(signal[i]);
    }
    transform(signal);
    for (int64_t i = 0; i < to.length(); ++i) {
      // The inverse is the forward transform read backwards.
      const Complex value = inverse ? signal[(length - i) % length] / static_cast<double>(length) : signal[i];
      y[to.at(lane, i) * parts_out] = value.real();
      if (parts_out == 2) y[to.at(lane, i) * 2 + 1] = value.imag();
    }
  }
  write_reals(call.output(), y);
}

}  // namespace tickgraph::op
