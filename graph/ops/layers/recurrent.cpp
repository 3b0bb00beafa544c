#include <array>
#include <cmath>
#include <numeric>

#include <tickgraph/base/stop.h>
#include <tickgraph/graph/ops/layers/recurrent.h>
#include <tickgraph/graph/ops/math/scalar.h>
#include <tickgraph/graph/ops/shape_rules.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::op {
namespace {

enum Input : size_t { kX, kW, kR, kBias, kLengths, kHidden, kCellState, kPeepholes };

struct NamedActivation {
  std::string_view name;
  double (*function)(double x, double alpha, double beta);
};

constexpr std::array kActivations = std::to_array<NamedActivation>({
    {"Sigmoid", [](double x, double, double) { return scalar_info(ScalarOp::Sigmoid).real(x, 0); }},
    {"Tanh", [](double x, double, double) { return std::tanh(x); }},
    {"Relu", [](double x, double, double) { return std::max(x, 0.0); }},
    {"Affine", [](double x, double alpha, double beta) { return alpha * x + beta; }},
    {"LeakyRelu", [](double x, double alpha, double) { return x < 0 ? alpha * x : x; }},
    {"ThresholdedRelu", [](double x, double alpha, double) { return x > alpha ? x : 0; }},
    {"ScaledTanh", [](double x, double alpha, double beta) { return alpha * std::tanh(beta * x); }},
    {"HardSigmoid",
     [](double x, double alpha, double beta) { return std::clamp(alpha * x + beta, 0.0, 1.0); }},
    {"Elu", [](double x, double alpha, double) { return x < 0 ? alpha * std::expm1(x) : x; }},
    {"Softsign", [](double x, double, double) { return x / (1 + std::fabs(x)); }},
    {"Softplus", [](double x, double, double) { return scalar_info(ScalarOp::Softplus).real(x, 0); }},
});

struct Activation {
  Activation(std::string_view name, double first = 0, double second = 0) : alpha(first), beta(second) {
    const auto* found = std::ranges::find(kActivations, name, &NamedActivation::name);
    if (found == kActivations.end()) fail(ErrorCode::Unsupported, "the activation '", name, "' is not known");
    function = found->function;
  }
  double operator()(double x) const { return function(x, alpha, beta); }

  double (*function)(double, double, double) = nullptr;
  double alpha;
  double beta;
};

int64_t direction_count(Direction direction) { return direction == Direction::Both ? 2 : 1; }
int64_t activation_count(Cell cell) { return cell == Cell::Lstm ? 3 : cell == Cell::Gru ? 2 : 1; }
double bounded(double x, double bound) { return bound > 0 ? std::clamp(x, -bound, bound) : x; }

/// One direction's share of an input, or zeros if it is left out.
std::vector<double> share_of(const Evaluation& call, Input input, int64_t direction, int64_t count) {
  std::vector<double> values(count);
  if (call.has(input)) read_reals(call.input(input), direction * count, values);
  return values;
}

/// The weights of one direction, and the step that they define.
class Stepper {
 public:
  Stepper(const Recurrent& op, const Evaluation& call, int64_t direction)
      : op_(op),
        hidden_(call.input(kR).shape()[2]),
        rows_(gate_count(op.cell) * hidden_),
        w_(share_of(call, kW, direction, rows_ * call.input(kX).shape()[2])),
        r_(share_of(call, kR, direction, rows_ * hidden_)),
        bias_(share_of(call, kBias, direction, 2 * rows_)),
        peepholes_(share_of(call, kPeepholes, direction, 3 * hidden_)) {
    const int64_t count = activation_count(op.cell);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t at = direction * count + i;
      if (op.activations.empty()) {
        activations_.emplace_back(i == 0 && op.cell != Cell::Rnn ? "Sigmoid" : "Tanh");
      } else {
        activations_.emplace_back(op.activations[at], op.alphas[at], op.betas[at]);
      }
    }
  }

  void step(std::span<const double> x, std::span<double> h, std::span<double> c) const {
    const std::vector<double> last(h.begin(), h.end());
    if (op_.cell == Cell::Gru) return gru_step(x, last, h);
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      const auto gate = [&](int64_t index) {
        return from_input(x, index, unit) + from_state(last, index, unit);
      };
      if (op_.cell == Cell::Rnn) {
        h[unit] = activate(0, gate(0));
        continue;
      }
      const auto peep = [&](int64_t index) { return peepholes_[index * hidden_ + unit] * c[unit]; };
      const double input = activate(0, gate(0) + peep(0));
      const double forget = op_.input_forget ? 1 - input : activate(0, gate(2) + peep(2));
      c[unit] = bounded(forget * c[unit] + input * activate(1, gate(3)), op_.cell_clip);
      h[unit] = activate(0, gate(1) + peep(1)) * activations_[2](c[unit]);
    }
  }

 private:
  void gru_step(std::span<const double> x, std::span<const double> last, std::span<double> h) const {
    std::vector<double> reset(hidden_);
    std::vector<double> reset_state(hidden_);
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      reset[unit] = activate(0, from_input(x, 1, unit) + from_state(last, 1, unit));
      reset_state[unit] = reset[unit] * last[unit];
    }
    for (int64_t unit = 0; unit < hidden_; ++unit) {
      const double update = activate(0, from_input(x, 0, unit) + from_state(last, 0, unit));
      const double recalled = op_.linear_before_reset ? reset[unit] * from_state(last, 2, unit)
                                                      : from_state(reset_state, 2, unit);
      h[unit] = (1 - update) * activate(1, from_input(x, 2, unit) + recalled) + update * last[unit];
    }
  }

  double from_input(std::span<const double> x, int64_t gate, int64_t unit) const {
    const int64_t row = gate * hidden_ + unit;
    return std::inner_product(x.begin(), x.end(), w_.begin() + row * std::ssize(x), bias_[row]);
  }
  double from_state(std::span<const double> h, int64_t gate, int64_t unit) const {
    const int64_t row = gate * hidden_ + unit;
    return std::inner_product(h.begin(), h.end(), r_.begin() + row * hidden_, bias_[rows_ + row]);
  }
  double activate(size_t index, double x) const { return activations_[index](bounded(x, op_.clip)); }

  const Recurrent& op_;
  int64_t hidden_;
  int64_t rows_;
  std::vector<double> w_;
  std::vector<double> r_;
  std::vector<double> bias_;
  std::vector<double> peepholes_;
  std::vector<Activation> activations_;
};

int64_t sequence_length(const Evaluation& call, int64_t entry) {
  const int64_t steps = call.input(kX).shape()[0];
  const int64_t length = call.has(kLengths) ? read_integer(call.input(kLengths), entry) : steps;
  if (length < 0 || length > steps) {
    fail(ErrorCode::RunFailed, "expected a sequence length from 0 to ", steps, ", got ", length);
  }
  return length;
}

}  // namespace

void Recurrent::fields(FieldVisitor& visit) {
  visit("cell", cell, Cell::Lstm);
  visit("direction", direction, Direction::Both);
  visit("linear_before_reset", linear_before_reset);
  visit("input_forget", input_forget);
  visit("clip", clip);
  visit("cell_clip", cell_clip);
  visit("activations", activations);
  visit("alphas", alphas);
  visit("betas", betas);
}

void Recurrent::validate() const {
  if (!(clip >= 0 && cell_clip >= 0)) fail(ErrorCode::InvalidModel, "a clipping bound must not be negative");
  if (activations.empty()) return;
  const auto count = static_cast<size_t>(direction_count(direction) * activation_count(cell));
  if (activations.size() != count || alphas.size() != count || betas.size() != count) {
    fail(ErrorCode::InvalidModel, "expected ", count, " activations, alphas and betas, got ",
         activations.size(), ", ", alphas.size(), " and ", betas.size());
  }
  for (const std::string& name : activations) static_cast<void>(Activation(name));
}

TensorTypes Recurrent::infer(Operands inputs, size_t) const {
  const Operand& x = inputs[kX];
  expect_float(x, "the input");
  if (x.rank() != 3 || inputs[kR].rank() != 3) {
    fail(ErrorCode::RunFailed, "expected an input and recurrence weights of rank 3, got ", x, " and ",
         inputs[kR]);
  }
  const Dim directions = direction_count(direction);
  const Dim& batch = x.shape[1];
  const Dim& hidden = inputs[kR].shape[2];
  const Dim rows = hidden * gate_count(cell);
  const Dims state{directions, batch, hidden};
  const auto check = [&](Input input, const Dims& shape, std::string_view role) {
    if (!has(inputs, input)) return;
    input == kLengths ? expect_integer(inputs[input], role) : expect_type(inputs[input], x.type, role);
    expect_shape(inputs[input], shape, role);
  };
  check(kW, {directions, rows, x.shape[2]}, "the input weights");
  check(kR, {directions, rows, hidden}, "the recurrence weights");
  check(kBias, {directions, rows * 2}, "the bias");
  check(kLengths, {batch}, "the sequence lengths");
  check(kHidden, state, "the first hidden state");
  check(kCellState, state, "the first cell state");
  check(kPeepholes, {directions, hidden * 3}, "the peepholes");
  TensorTypes types{{x.type, {x.shape[0], directions, batch, hidden}}, {x.type, state}};
  if (cell == Cell::Lstm) types.push_back({x.type, state});
  return types;
}

void Recurrent::evaluate(Evaluation& call) const {
  const Tensor& y = call.output();
  const int64_t directions = y.shape()[1];
  const int64_t batch = y.shape()[2];
  const int64_t hidden = y.shape()[3];
  if (batch == 0 || hidden == 0) return;
  std::fill_n(y.data(), y.bytes(), std::byte{0});
  std::vector<double> x(call.input(kX).shape()[2]);
  for (int64_t pass = 0; pass < directions; ++pass) {
    const Stepper stepper(*this, call, pass);
    const bool backward = pass == 1 || direction == Direction::Reverse;
    for (int64_t entry = 0; entry < batch; ++entry) {
      const int64_t state = pass * batch + entry;
      std::vector<double> h = share_of(call, kHidden, state, hidden);
      std::vector<double> c = share_of(call, kCellState, state, hidden);
      const int64_t length = sequence_length(call, entry);
      for (int64_t i = 0; i < length; ++i) {
        poll_stop();
        const int64_t time = backward ? length - 1 - i : i;
        read_reals(call.input(kX), (time * batch + entry) * std::ssize(x), x);
        stepper.step(x, h, c);
        write_reals(y, (time * directions * batch + state) * hidden, h);
      }
      if (call.outputs.size() > 1) write_reals(call.output(1), state * hidden, h);
      if (call.outputs.size() > 2) write_reals(call.output(2), state * hidden, c);
    }
  }
}

}  // namespace tickgraph::op
