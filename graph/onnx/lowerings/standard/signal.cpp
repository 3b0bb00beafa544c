#include <numbers>

#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/math/fourier.h>

namespace tickgraph::onnx_import {
namespace {

Term dft(const Call& call) {
  const Term axis = call.opset() < 20 ? call.ints({call.integer("axis", 1)}) : call.optional(2);
  return emit(op::Dft{call.flag("inverse"), call.flag("onesided")}, {call.input(0), call.optional(1), axis});
}

Term as_size(Term number) { return reshape(cast(number, DataType::Int64), {1}); }

Term stft(const Call& call) {
  const Term signal = reshape(call.input(0), {shape(call.input(0), 0, 2), extent(call.input(0), 2)});
  const Term step = as_size(call.input(1));
  const Term window = call.optional(2);
  const Term length = call.optional(3) ? as_size(call.input(3)) : window ? shape(window) : dim(signal, 1);
  const Term starts = iota((dim(signal, 1) - length) / step + 1) * step;
  const Term frames = gather(signal, unsqueeze(starts, {1}) + iota(length), 1);
  return emit(op::Dft{.onesided = call.flag("onesided", true)},
              {window ? frames * unsqueeze(window, {1}) : frames});
}

/// Triangles whose corners lie evenly on the mel scale, rounded down to whole bins.
Term mel_weights(const Call& call) {
  const auto real = [](Term x) { return cast(x, DataType::Float64); };
  const Term corner_count = as_size(call.input(0)) + 2;
  const Term low = log(1 + real(call.input(3)) / 700);
  const Term step = (log(1 + real(call.input(4)) / 700) - low) / real(corner_count);
  const Term hertz = 700 * (exp(real(iota(corner_count)) * step + low) - 1);
  const Term corners = floor((real(call.input(1)) + 1) * hertz / real(call.input(2)));
  const Term left = slice(corners, 0, {0}, {-2});
  const Term peak = slice(corners, 0, {1}, {-1});
  const Term right = slice(corners, 0, {2}, {INT64_MAX});
  const Term bins = unsqueeze(real(iota(as_size(call.input(1)) / 2 + 1)), {1});
  const Term rising = 1 - (peak - bins) / maximum(peak - left, 1);
  const Term falling = 1 - (bins - peak) / maximum(right - peak, 1);
  return cast(maximum(minimum(rising, falling), 0), call.data_type("output_datatype", DataType::Float32));
}

/// `a0 - a1 cos(t) + a2 cos(2 t)` over one turn of t, whose end a periodic window leaves out.
Term cosine_window(const Call& call, double a0, double a1, double a2 = 0) {
  const Term size = as_size(call.input(0));
  const Term steps = cast(call.flag("periodic", true) ? size : size - 1, DataType::Float64);
  const Term angles = cast(iota(size), DataType::Float64) * (2 * std::numbers::pi) / steps;
  const Term y = a0 - elementwise(ScalarOp::Cos, angles) * a1 + elementwise(ScalarOp::Cos, angles * 2) * a2;
  return cast(y, call.data_type("output_datatype", DataType::Float32));
}

Term blackman_window(const Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); }
Term hann_window(const Call& call) { return cosine_window(call, 0.5, 0.5); }
Term hamming_window(const Call& call) {
  if (call.opset() < 29) return cosine_window(call, 25.0 / 46, 21.0 / 46);
  return cosine_window(call, call.real("alpha", 0.54), call.real("beta", 0.46));
}

constexpr ImportRule kSignalLowerings[] = {
    {"BlackmanWindow", blackman_window}, {"DFT", dft},
    {"HammingWindow", hamming_window},   {"HannWindow", hann_window},
    {"MelWeightMatrix", mel_weights},    {"STFT", stft},
};

}  // namespace

ImportRules signal_lowerings() { return kSignalLowerings; }

}  // namespace tickgraph::onnx_import
