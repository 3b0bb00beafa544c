#include <strings.h>

#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/layers/recurrent.h>

namespace tickgraph::onnx_import {
namespace {

struct Activation {
  const char* name;
  /// How many of alpha and beta it takes, and their defaults.
  int parameters = 0;
  double alpha = 0;
  double beta = 0;
};

constexpr Activation kActivations[] = {
    {"Relu"},
    {"Tanh"},
    {"Sigmoid"},
    {"Affine", 2, 1, 0},
    {"LeakyRelu", 1, 0.01},
    {"ThresholdedRelu", 1, 1},
    {"ScaledTanh", 2, 1, 1},
    {"HardSigmoid", 2, 0.2, 0.5},
    {"Elu", 1, 1},
    {"Softsign"},
    {"Softplus"},
};

const Activation& find_activation(const std::string& name) {
  for (const Activation& activation : kActivations) {
    if (strcasecmp(activation.name, name.c_str()) == 0) return activation;
  }
  fail(ErrorCode::InvalidModel, "'", name, "' is not an activation of ONNX");
}

/// ONNX lists alphas and betas only for the activations that take them. Spelling out the usual activations
/// changes nothing, so that such a cell still gets the fast kernels.
void read_activations(const Call& call, op::Recurrent& cell) {
  const size_t per_direction = cell.cell == op::Cell::Lstm ? 3 : cell.cell == op::Cell::Gru ? 2 : 1;
  std::vector<std::string> names = call.strings("activations");
  names.resize(std::min(names.size(), per_direction * (cell.direction == op::Direction::Both ? 2 : 1)));
  const std::vector<double> alphas = call.reals("activation_alpha");
  const std::vector<double> betas = call.reals("activation_beta");
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  op::Recurrent custom = cell;
  bool usual = true;
  for (size_t i = 0; i < names.size(); ++i) {
    const Activation& activation = find_activation(names[i]);
    custom.activations.emplace_back(activation.name);
    custom.alphas.push_back(activation.parameters > 0 && alpha != alphas.end() ? *alpha++ : activation.alpha);
    custom.betas.push_back(activation.parameters > 1 && beta != betas.end() ? *beta++ : activation.beta);
    usual = usual &&
            custom.activations.back() == (per_direction > 1 && i % per_direction == 0 ? "Sigmoid" : "Tanh");
  }
  if (!usual) cell = custom;
}

template <op::Cell kind>
Terms recurrent(const Call& call) {
  op::Recurrent cell{
      .cell = kind,
      .direction = call.choice<op::Direction>("direction", {"forward", "reverse", "bidirectional"}),
      .linear_before_reset = call.flag("linear_before_reset"),
      .input_forget = call.flag("input_forget"),
      .clip = call.real("clip", 0)};
  read_activations(call, cell);
  const bool batch_first = call.flag("layout");
  Terms inputs = call.inputs();
  for (const size_t i : {0, 5, 6}) {
    if (batch_first && call.optional(i)) inputs[i] = transpose(inputs[i], {1, 0, 2});
  }
  Terms outputs = emit(cell, inputs, std::max<size_t>(call.output_count(), 1));
  for (size_t i = 0; batch_first && i < outputs.size(); ++i) {
    outputs[i] = i == 0 ? transpose(outputs[i], {2, 0, 1, 3}) : transpose(outputs[i], {1, 0, 2});
  }
  return outputs;
}

constexpr ImportRule kRecurrentLowerings[] = {
    {"GRU", recurrent<op::Cell::Gru>},
    {"LSTM", recurrent<op::Cell::Lstm>},
    {"RNN", recurrent<op::Cell::Rnn>},
};

}  // namespace

ImportRules recurrent_lowerings() { return kRecurrentLowerings; }

}  // namespace tickgraph::onnx_import
