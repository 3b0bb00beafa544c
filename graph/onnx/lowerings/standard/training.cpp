#include <tickgraph/graph/onnx/lowerings/lowerings.h>

namespace tickgraph::onnx_import {
namespace {

/// One tensor that an optimiser updates.
struct Parameter {
  Term rate;
  /// The number of earlier updates.
  Term count;
  Term value;
  /// With the L2 penalty's share.
  Term gradient;
  Terms state;
};

/// The inputs are the rate, the count, and then all values, all gradients and all of each kind of state.
/// The outputs are grouped likewise.
template <size_t states, Terms (*update)(const Call&, const Parameter&)>
Terms optimizer(const Call& call) {
  const size_t tensors = call.output_count() / (states + 1);
  if (call.inputs().size() != 2 + tensors * (states + 2))
    fail(ErrorCode::InvalidModel, call.inputs().size(), " inputs do not fit ", call.output_count(),
         " outputs");
  Terms outputs(call.output_count());
  for (size_t i = 0; i < tensors; ++i) {
    const auto input = [&](size_t group) { return call.input(2 + group * tensors + i); };
    Parameter parameter{cast_like(call.input(0), input(0)), cast_like(call.input(1), input(0)), input(0),
                        input(0) * call.real("norm_coefficient", 0) + input(1)};
    for (size_t state = 0; state < states; ++state) parameter.state.push_back(input(2 + state));
    const Terms updated = update(call, parameter);
    for (size_t group = 0; group <= states; ++group) outputs[group * tensors + i] = updated[group];
  }
  return outputs;
}

Terms adagrad(const Call& call, const Parameter& x) {
  const Term rate = x.rate / (1 + x.count * call.real("decay_factor", 0));
  const Term squares = x.state[0] + x.gradient * x.gradient;
  return {x.value - rate * x.gradient / (sqrt(squares) + call.real("epsilon", 1e-6)), squares};
}

Terms momentum(const Call& call, const Parameter& x) {
  const double alpha = call.real("alpha", 0);
  const Term beta = select(less(0, x.count), literal(call.real("beta", 1), x.value), 1);
  const Term velocity = x.state[0] * alpha + x.gradient * beta;
  const bool nesterov = call.choice("mode", {"standard", "nesterov"}) == 1;
  return {x.value - x.rate * (nesterov ? x.gradient + velocity * alpha : velocity), velocity};
}

Terms adam(const Call& call, const Parameter& x) {
  const double alpha = call.real("alpha", 0.9);
  const double beta = call.real("beta", 0.999);
  const Term mean = x.state[0] * alpha + x.gradient * (1 - alpha);
  const Term squares = x.state[1] * beta + x.gradient * x.gradient * (1 - beta);
  const auto filled = [&](double decay) { return 1 - elementwise(ScalarOp::Pow, decay, x.count); };
  const Term rate = select(less(0, x.count), x.rate * sqrt(filled(beta)) / filled(alpha), x.rate);
  const Term value = x.value - rate * mean / (sqrt(squares) + call.real("epsilon", 1e-6));
  return {times(value, 1 - call.real("norm_coefficient_post", 0)), mean, squares};
}

constexpr ImportRule kTrainingLowerings[] = {
    {"ai.onnx.preview.training:Adagrad", optimizer<1, adagrad>},
    {"ai.onnx.preview.training:Adam", optimizer<2, adam>},
    {"ai.onnx.preview.training:Momentum", optimizer<1, momentum>},
};

}  // namespace

ImportRules training_lowerings() { return kTrainingLowerings; }

}  // namespace tickgraph::onnx_import
